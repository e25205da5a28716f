"""Small models of the whole brain, and candidates made by hand."""

from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec

from capsnet_monai.geometry.grids import centred_grid, positions
from capsnet_monai.models import WholeBrainModel
from capsnet_monai.models.atlas import numbered_structures
from capsnet_monai.models.atlas_space import SHAPE, SPANS_MM, with_coordinates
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
STILL = {"degrees": 0, "zoom": 0, "shift": 0, "elastic": (0, 0)}
PARTS = {  # centre, radii and grey
    "cuneus": ((0, 0, 0), (40, 30, 30), 0.65),
    "cerebral_white_matter": ((0, 0, 0), (36, 26, 26), 1.0),
    "lateral_ventricle": ((8, 0, 8), (4, 10, 4), 0.25),
    "hippocampus": ((20, 0, -10), (6, 12, 5), 0.62),
    "inferior_lateral_ventricle": ((27, 0, -8), (1.5, 8, 2), 0.3),
}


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


def toy_brain():
    """It lies in the atlas space itself. The left side is a little darker."""
    affine = centred_grid(np.eye(4), 1.0, (84, 64, 64))
    places = positions(affine, (84, 64, 64)).movedim(0, -1)
    image, labels = torch.zeros(84, 64, 64), torch.zeros(84, 64, 64)
    for part, (centre, radii, grey) in PARTS.items():
        for sign, side in zip((1, -1), ("right", "left"), strict=True):
            scaled = (places * torch.tensor([sign, 1, 1]) - torch.tensor(centre)) / torch.tensor(radii)
            inside = (scaled.norm(dim=-1) < 1) & (sign * places[..., 0] > 0)
            image[inside], labels[inside] = grey - 0.01 * (sign < 0), LABELS[f"{side}_{part}"]
    brain = MetaTensor(torch.zeros(2, 1, 1, 1), torch.from_numpy(from_matvec(np.diag(SPANS_MM.astype(float)))))
    return {"image": MetaTensor(image[None], affine), "label": MetaTensor(labels[None], affine), "brain": brain}
