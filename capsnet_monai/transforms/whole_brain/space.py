"""The atlas space: a grid of about 1 mm that is stretched to fit each brain, with the midline in its middle."""

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from torch import Tensor

from capsnet_monai.geometry.grids import centred_grid, positions

# The finder's standard grid spans about this many mm on the average brain.
SHAPE = (160, 200, 160)
SPANS_MM = np.array([160, 200, 148])
# The network sees one half of the brain, and this far past the midline.
OVERLAP_MM = 16
# A voxel's coordinates are its place in mm over this.
COORDINATE_MM = 100
GRID = centred_grid(np.eye(4), 1.0, SHAPE)


def atlas_to_world(brain: MetaTensor) -> np.ndarray:
    """The affine from the atlas's mm to the scanner's, for the ``brain`` of ``FindBraind``."""
    sides = np.array(brain.shape[1:])
    return np.asarray(brain.affine.numpy() @ from_matvec(np.diag(sides / SPANS_MM), (sides - 1) / 2))


def with_coordinates(image: Tensor, first_mm: np.ndarray) -> Tensor:
    """The network's input: (1, X, Y, Z) with white matter at 1, whose first voxel is at that place, and its places."""
    places = positions(from_matvec(np.eye(3), first_mm) / COORDINATE_MM, image.shape[1:])
    return torch.cat([3 * image - 2, places.to(image)])
