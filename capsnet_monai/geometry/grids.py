"""Where a grid's voxels lie, and which of them hold anything."""

from collections.abc import Sequence

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from torch import Tensor


def centred_grid(frame: np.ndarray, spacing: float, shape: Sequence[int]) -> np.ndarray:
    """The affine of a grid along the axes of ``frame``, whose middle is the frame's origin."""
    return np.asarray(frame @ from_matvec(spacing * np.eye(3), -spacing * (np.array(shape) - 1) / 2))


def positions(affine: np.ndarray, shape: Sequence[int]) -> Tensor:
    """Where the affine puts each voxel, as (3, X, Y, Z)."""
    matrix = torch.as_tensor(affine[:3, :, None, None, None], dtype=torch.float32)
    x, y, z = (torch.arange(side) for side in shape)
    return matrix[:, 0] * x[:, None, None] + matrix[:, 1] * y[:, None] + matrix[:, 3] + matrix[:, 2] * z


def occupied(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all but the zeros. It is a small part of a head, and the rest needs no work."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        used = np.flatnonzero(mask[tuple(box)].any(tuple(other for other in range(mask.ndim) if other != axis)))
        box.append(slice(used[0], used[-1] + 1) if used.size else slice(0, 0))
    return tuple(box)


def with_voxels(source: MetaTensor, voxels: Tensor, affine: np.ndarray | None = None) -> MetaTensor:
    """New voxels with a copy of the source's metadata and history."""
    result = MetaTensor(voxels).copy_meta_from(source)
    result.applied_operations = list(source.applied_operations)
    if affine is not None:
        result.affine = torch.as_tensor(affine)
    return result


def voxel_mm3(volume: MetaTensor) -> float:
    return abs(float(torch.linalg.det(volume.affine[:3, :3])))
