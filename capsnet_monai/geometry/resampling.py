"""Move volumes between voxel grids."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.geometry.grids import positions

# In voxels: what is worth a thread, and what is resampled at once, so that its grid stays in the cache.
LEAST_PART = 50_000
SLAB = 400_000


def resample(
    voxels: Tensor, affine: np.ndarray, new_affine: np.ndarray, new_shape: Sequence[int], mode: str = "bilinear"
) -> Tensor:
    """Move (channels, X, Y, Z) to another grid, with 0 where it has no data.

    Only the part of the new grid that the old one reaches is computed: the boxes are a twentieth of a typical scan.
    """
    old_to_new = np.linalg.solve(new_affine, affine)
    corners = apply_affine(old_to_new, list(itertools.product(*((-1, side) for side in voxels.shape[1:]))))
    first = np.floor(corners.min(0)).clip(0, new_shape).astype(int)
    stop = np.ceil(corners.max(0) + 1).clip(0, new_shape).astype(int)
    shape = len(voxels), *new_shape
    # numpy's zeros take neither time nor memory until they are written to.
    result = torch.from_numpy(np.zeros(shape, voxels.numpy().dtype)) if voxels.is_cpu else voxels.new_zeros(shape)
    if (stop > first).all():
        x, y, z = map(slice, first, stop)
        for slab in result[:, x, y, z].split(math.ceil(SLAB / np.prod((stop - first)[1:])), 1):
            _sample(slab, voxels, np.linalg.solve(old_to_new, from_matvec(np.eye(3), first)), mode)
            first[0] += slab.shape[1]
    return result


def _sample(out: Tensor, voxels: Tensor, out_to_voxels: np.ndarray, mode: str) -> None:
    """MONAI's resamplers first copy the whole scan, and PyTorch's uses one thread for each item of a batch."""
    sides = np.array(voxels.shape[1:])
    to_unit_cube = from_matvec(np.diag(2 / sides), 1 / sides - 1) @ out_to_voxels
    parts = min(torch.get_num_threads(), 1 + out[0].numel() // LEAST_PART)
    shape = parts * math.ceil(out.shape[1] / parts), *out.shape[2:]
    grid = positions(to_unit_cube[[2, 1, 0]], shape).to(voxels).movedim(0, -1).unflatten(0, (parts, -1))
    sampled = F.grid_sample(voxels.expand(parts, *voxels.shape), grid, mode, "zeros", align_corners=False)
    for place, part in zip(out.split(sampled.shape[2], 1), sampled, strict=False):
        place.copy_(part[:, : place.shape[1]])


def shrink(voxels: Tensor, affine: np.ndarray, spacing: float) -> tuple[Tensor, np.ndarray]:
    """Average voxels that are much finer than ``spacing`` to about that size. Any voxel order gives the same volume."""
    shape, sizes = np.array(voxels.shape[1:]), voxel_sizes(affine)
    new_shape = np.where(sizes < 0.7 * spacing, np.ceil(shape * sizes / spacing - 1e-3).clip(1), shape).astype(int)
    if (new_shape == shape).all():
        return voxels, affine
    factors = shape / new_shape
    # With the axis that is last in memory as channels, pooling the other two is vectorised.
    order = sorted((1, 2, 3), key=voxels.stride, reverse=True)
    first, second, last = new_shape[np.array(order) - 1].tolist()
    stored = voxels.permute(0, *order)
    stored = stored.flatten().view(stored.shape)  # PyTorch goes by all strides, even that of a single channel
    pooled = F.adaptive_avg_pool2d(stored.movedim(3, 1), (first, second)).movedim(1, 3)
    pooled = F.adaptive_avg_pool1d(pooled.flatten(0, 2), last).view(-1, first, second, last)
    return pooled.movedim((1, 2, 3), order).contiguous(), affine @ from_matvec(np.diag(factors), (factors - 1) / 2)


def soften(voxels: Tensor, affine: np.ndarray, spacing: float) -> Tensor:
    """Blur as voxels of ``spacing`` would, so that sampling at that spacing does not alias. For factors up to 3."""
    voxels = voxels.clone()
    for axis, size in enumerate(voxel_sizes(affine), 1):
        neighbour = min((1 - size / spacing) / 2, 1 / 3)
        if neighbour > 0 and (side := voxels.shape[axis]) > 1:
            flow = neighbour * voxels.diff(dim=axis)
            voxels.narrow(axis, 0, side - 1).add_(flow)
            voxels.narrow(axis, 1, side - 1).sub_(flow)
    return voxels
