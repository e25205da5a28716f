"""Small models of the whole brain, and candidates made by hand."""

from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor

from capsnet_monai.models import WholeBrainModel
from capsnet_monai.models.atlas import numbered_structures
from capsnet_monai.models.atlas_space import SHAPE, with_coordinates
from capsnet_monai.models.whole_brain import INPUT, count_outputs
from capsnet_monai.runs.workflows import load_workflow

DEMO = Path(__file__).parents[1] / "demo/icbm152_t1.nii.gz"
LABELS = numbered_structures()
TINY_LAYERS = [
    ["same", 1, 2, 3, 0],
    ["down", 1, 4, 2, 0],
    ["down", 2, 4, 2, 0],
    ["down", 2, 4, 3, 3],
    ["up", 2, 4, 2, 3],
    ["up", 1, 4, 2, 0],
    ["up", 1, 8, 2, 0],
]


def tiny_model(labels=LABELS, **quality):
    arguments = {**INPUT, "out_channels": count_outputs(labels), "layers": TINY_LAYERS}
    return WholeBrainModel({"name": "CapsUNet", "arguments": arguments}, labels, **quality)


def candidates(first, second=0, certainty=1.0):
    """Each voxel's two likeliest labels, and the probability of the first."""
    layers = np.broadcast_arrays(first, second, certainty, 1 - np.asarray(certainty))
    return MetaTensor(torch.from_numpy(np.stack(layers)).float())


def demo_patch():
    """The network's input for a cube of 64 mm in the right half of the demo's scan."""
    prepare = load_workflow("whole-brain", "inference", {}).parser.get_parsed_content("preprocessing")
    first = np.array([80, 70, 50])
    cube = prepare({"image": DEMO})["image"].as_tensor()[(..., *(slice(start, start + 64) for start in first))]
    return with_coordinates(cube, first + 0.5 - np.divide(SHAPE, 2))[None]
