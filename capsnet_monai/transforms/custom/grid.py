"""Bring an image to the planned grid, and the network's candidates back."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.utils import TraceKeys
from nibabel.affines import from_matvec, voxel_sizes
from nibabel.orientations import inv_ornt_aff, io_orientation
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.errors import InputError
from capsnet_monai.geometry.candidates import resize_candidates
from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.models.custom import CustomModel, grid_shape
from capsnet_monai.readers.checks import MAX_VOXELS
from capsnet_monai.transforms.brain.alignment import Alignment


class Axes:
    """The order and the directions in which a grid's axes come nearest to right, anterior and superior."""

    def __init__(self, affine: np.ndarray, shape: Sequence[int]) -> None:
        self.orientation = io_orientation(affine)[: len(shape)]  # a picture's affine only turns it
        self.order = np.argsort(self.orientation[:, 0]).tolist()
        self.flipped = [1 + axis for axis, sign in enumerate(self.orientation[:, 1]) if sign < 0]
        self.shape, self.spacing = [shape[axis] for axis in self.order], voxel_sizes(affine)[self.order]

    def sorted(self, voxels: Tensor) -> Tensor:
        """Of (channels, *space)."""
        return self._flip(voxels).permute(0, *(1 + axis for axis in self.order))

    def as_stored(self, voxels: Tensor) -> Tensor:
        return self._flip(voxels.permute(0, *(1 + self.orientation[:, 0].astype(int))))

    def _flip(self, voxels: Tensor) -> Tensor:
        return voxels.flip(self.flipped) if self.flipped else voxels


class ToPlannedGridd(Alignment):
    """Sort the axes, and resize to the model's spacing. The key ``label`` takes the nearest value.

    The inverse takes the candidates of ``WindowInferer``, and gives those of the input's own voxels. MONAI's
    ``Spacingd`` would hold a position in float64 for each voxel, which is 2 GB for a CT.
    """

    def __init__(self, keys: KeysCollection, model: CustomModel) -> None:
        super().__init__(keys)
        self.spacing, self.picture_side = model.spacing, model.picture_side

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case, image = dict(data), data[self.keys[0]]
        affine, axes = image.affine.numpy(), Axes(image.affine.numpy(), image.shape[1:])
        shape = grid_shape((axes.spacing * axes.shape).tolist(), self.spacing, self.picture_side)
        if math.prod(shape) > MAX_VOXELS:
            raise InputError(
                f"{image.meta['filename_or_obj']}: at the model's spacing it would have the shape {tuple(shape)}, "
                "above the limit of 1024³ voxels; check its voxel size"
            )
        if len(shape) == 3:
            factors = np.divide(axes.shape, shape)
            resizing = from_matvec(np.diag(factors), (factors - 1) / 2)
            affine = affine @ inv_ornt_aff(axes.orientation, image.shape[1:]) @ resizing
        for key in self.key_iterator(case):
            resize = _nearest if key == "label" else _linear
            case[key] = with_voxels(data[key], resize(axes.sorted(data[key].as_tensor()), shape), affine)
            self._remember_grid(case[key], data[key])
        return case

    def _restore(self, aligned: MetaTensor, affine: np.ndarray, shape: Sequence[int]) -> Tensor:
        axes = Axes(affine, shape)
        return axes.as_stored(resize_candidates(aligned.as_tensor().cpu(), axes.shape))

    def to_input_grid(self, aligned: MetaTensor) -> Tensor:
        record = self.get_most_recent_transform(aligned)
        axes = Axes(np.array(record[TraceKeys.EXTRA_INFO]["affine"]), record[TraceKeys.ORIG_SIZE])
        return axes.as_stored(_nearest(aligned.as_tensor(), axes.shape))


def _nearest(voxels: Tensor, shape: Sequence[int]) -> Tensor:
    return F.interpolate(voxels[None], list(shape), mode="nearest-exact")[0]


def _linear(voxels: Tensor, shape: Sequence[int]) -> Tensor:
    """Finer voxels are averaged. PyTorch does that only in 2D, so a volume's first axis takes a second pass."""
    if list(voxels.shape[-2:]) != list(shape[-2:]):
        planes = voxels.reshape(-1, 1, *voxels.shape[-2:])
        voxels = F.interpolate(planes, shape[-2:], mode="bilinear", antialias=True).view(
            *voxels.shape[:-2], *shape[-2:]
        )
    if voxels.shape[1] != shape[0]:
        rows = voxels.flatten(2)[:, None]
        voxels = F.interpolate(rows, (shape[0], rows.shape[-1]), mode="bilinear", antialias=True).reshape(-1, *shape)
    return voxels.contiguous()
