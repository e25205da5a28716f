"""Imitate a scan with thick slices."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from torch import Tensor


class RandThickSlicesd(RandomizableTransform, MapTransform):
    """Average the image into thicker slices along one random axis, and interpolate it back to its own grid.

    Args:
        thickness: the range of the slices' thickness, in voxels.
        prob: how often it is applied.
    """

    def __init__(self, keys: KeysCollection, thickness: Sequence[float] = (1.5, 4.0), prob: float = 0.1) -> None:
        if len(thickness) != 2 or not 1 <= thickness[0] <= thickness[1]:
            raise ValueError(f"thickness must be (low, high) with 1 <= low <= high, got {thickness}.")
        MapTransform.__init__(self, keys)
        RandomizableTransform.__init__(self, prob)
        self.thickness = thickness[0], thickness[1]

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        self.randomize(None)
        if self._do_transform:
            axis = self.R.randint(1, case[self.keys[0]].ndim)
            thickness, phase = self.R.uniform(*self.thickness), self.R.uniform()
            for key in self.key_iterator(case):
                image = case[key].movedim(axis, -1)
                case[key] = (image @ _slicing(image.shape[-1], thickness, phase).to(image)).movedim(-1, axis)
        return case


def _slicing(side: int, thickness: float, phase: float) -> Tensor:
    """The (side, side) matrix that takes a line of voxels to thick slices and back."""
    centres = np.arange(-phase * thickness, side + thickness, thickness)
    distance = np.abs(np.arange(side)[:, None] - centres)
    overlap = ((thickness + 1) / 2 - distance).clip(0, 1)
    interpolation = (1 - distance / thickness).clip(0) * overlap.any(0)
    weights = (overlap / overlap.sum(0).clip(1e-9)) @ interpolation.T
    return torch.from_numpy(weights / weights.sum(0))
