"""Bring scans of any voxel order and size to one grid around the brain's centre, and back."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.networks.layers import AffineTransform
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys, ensure_tuple_rep
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import io_orientation
from torch import Tensor

from capsnet_monai.models import BrainModel, aligned_shape


class AlignBraind(MapTransform, InvertibleTransform):
    """Resample to an RAS grid that holds the model's boxes, at its spacing, with the brain's centre in the middle.

    The centre is ``meta["brain_centre"]`` of the first key, moved to the nearest voxel of that scan, so that a scan
    which already has the right spacing is not blurred. Each key is placed by its own affine.

    Args:
        model: gives the boxes and the spacing.
        mode: ``"bilinear"`` or ``"nearest"``, for all keys or for each. The inverse is always bilinear, for scores.
        margin: further room around the boxes, in mm.
    """

    def __init__(
        self, keys: KeysCollection, model: BrainModel, mode: str | Sequence[str] = "bilinear", margin: float = 0
    ) -> None:
        super().__init__(keys)
        self.spacing = model.spacing
        self.shape = aligned_shape(model.boxes, model.spacing, margin)
        self.mode = ensure_tuple_rep(mode, len(self.keys))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        origin = _snapped_centre(case[self.keys[0]]) - self.spacing * (np.array(self.shape) // 2)
        affine = from_matvec(self.spacing * np.eye(3), origin)
        for key, mode in self.key_iterator(case, self.mode):
            source = case[key]
            voxels = resample(source.as_tensor(), source.affine.numpy(), affine, self.shape, mode)
            case[key] = _moved(source, voxels, affine)
            self.push_transform(case[key], orig_size=source.shape[1:], extra_info={"affine": source.affine.tolist()})
        return case

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            aligned = case[key]
            record = self.pop_transform(aligned)
            affine, shape = np.array(record[TraceKeys.EXTRA_INFO]["affine"]), record[TraceKeys.ORIG_SIZE]
            case[key] = _moved(aligned, resample(aligned.as_tensor(), aligned.affine.numpy(), affine, shape), affine)
        return case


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


def _snapped_centre(image: MetaTensor) -> np.ndarray:
    affine = image.affine.numpy()
    # A tie rounds to the right, front or top, so that every voxel order gives the same place.
    direction = io_orientation(affine)[:, 1]
    voxel = direction * np.floor(direction * np.array(image.meta["brain_centre"]) + 0.5 + 1e-6)
    return np.asarray(apply_affine(affine, voxel))


def _moved(source: MetaTensor, voxels: Tensor, affine: np.ndarray) -> MetaTensor:
    moved = MetaTensor(voxels).copy_meta_from(source)
    moved.affine = torch.as_tensor(affine)
    moved.applied_operations = list(source.applied_operations)
    return moved
