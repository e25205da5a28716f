"""Move volumes between voxel grids."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from monai.data import MetaTensor
from monai.networks.layers import AffineTransform
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from torch import Tensor
from torch.nn import functional as F


def centred_grid(frame: np.ndarray, spacing: float, shape: Sequence[int]) -> np.ndarray:
    """The affine of a grid along the axes of ``frame``, whose middle is the frame's origin."""
    return np.asarray(frame @ from_matvec(spacing * np.eye(3), -spacing * (np.array(shape) - 1) / 2))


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
    result = voxels.new_zeros(len(voxels), *new_shape)
    if (stop > first).all():
        theta = torch.as_tensor(np.linalg.solve(old_to_new, from_matvec(np.eye(3), first))).to(voxels)
        sample = AffineTransform((stop - first).tolist(), mode=mode, padding_mode="zeros", align_corners=False)
        x, y, z = map(slice, first, stop)
        result[:, x, y, z] = sample(voxels[None], theta)[0]
    return result


def shrink(voxels: Tensor, affine: np.ndarray, spacing: float) -> tuple[Tensor, np.ndarray]:
    """Average voxels that are much finer than ``spacing`` to about that size. Any voxel order gives the same volume."""
    shape, sizes = np.array(voxels.shape[1:]), voxel_sizes(affine)
    new_shape = np.where(sizes < 0.7 * spacing, np.ceil(shape * sizes / spacing - 1e-3).clip(1), shape).astype(int)
    if (new_shape == shape).all():
        return voxels, affine
    factors = shape / new_shape
    return F.adaptive_avg_pool3d(voxels, new_shape.tolist()), affine @ from_matvec(np.diag(factors), (factors - 1) / 2)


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


def positions(affine: np.ndarray, shape: Sequence[int]) -> Tensor:
    """Where the affine puts each voxel, as (3, X, Y, Z)."""
    matrix = torch.as_tensor(affine[:3, :, None, None, None], dtype=torch.float32)
    x, y, z = (torch.arange(side) for side in shape)
    return matrix[:, 0] * x[:, None, None] + matrix[:, 1] * y[:, None] + matrix[:, 3] + matrix[:, 2] * z


def with_voxels(source: MetaTensor, voxels: Tensor, affine: np.ndarray | None = None) -> MetaTensor:
    """New voxels with a copy of the source's metadata and history."""
    result = MetaTensor(voxels).copy_meta_from(source)
    result.applied_operations = list(source.applied_operations)
    if affine is not None:
        result.affine = torch.as_tensor(affine)
    return result


def voxel_mm3(volume: MetaTensor) -> float:
    return abs(float(torch.linalg.det(volume.affine[:3, :3])))
