"""Bring radiographs of any size to the network's square, and its scores back."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys
from torch import Tensor
from torch.nn import functional as F

from capsnet_monai.errors import InputError
from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.models import ChestModel
from capsnet_monai.transforms.labels import to_channels

LEAST_SIDE = 16
# A line is blank if this share of it, which leaves room for text, is within this share of the picture's contrast.
BLANK_SHARE = 0.9
BLANK_TOLERANCE = 0.01
# Grain is judged in stretches of this many pixels, and may be this many times that tolerance.
STRETCH = 8
MOST_GRAIN = 10
# Beyond a blank gap, a band under this share of the widest one is a block of text or a scale, not the chest.
LEAST_BAND = 1 / 3


class FitRadiographd(MapTransform, InvertibleTransform):
    """Cut off blank borders, and squeeze the rest to the model's square. The inverse gives the borders scores of 0.

    Args:
        label_key: a label map of the image's size. It becomes the network's target, with a channel for each output.
        soft_labels: give each pixel of the target the share of it that each class covers, not the class at its middle.
    """

    def __init__(
        self, keys: KeysCollection, model: ChestModel, label_key: str | None = None, soft_labels: bool = True
    ) -> None:
        super().__init__(keys)
        self.model, self.label_key, self.soft_labels = model, label_key, soft_labels
        self.size = (model.image_size, model.image_size)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        first = case[self.keys[0]]
        x, y = find_content(first.as_tensor()[0].cpu().numpy())
        if min(x.stop - x.start, y.stop - y.start) < LEAST_SIDE:
            source = first.meta.get("filename_or_obj", "the image")
            raise InputError(f"{source}: the image is blank, or under {LEAST_SIDE} pixels a side")
        for key in self.key_iterator(case):
            image = case[key]
            case[key] = with_voxels(image, _resize(image.as_tensor()[:, x, y], self.size))
            case[key].meta["content_size"] = [x.stop - x.start, y.stop - y.start]
            case[key].meta["grey_levels"] = len(np.unique(_middle(image.as_tensor()[0, x, y].cpu().numpy())))
            box = [[x.start, x.stop], [y.start, y.stop]]
            self.push_transform(case[key], orig_size=image.shape[1:], extra_info={"box": box})
        if self.label_key:
            case[self.label_key] = self._target(case[self.label_key].as_tensor()[:, x, y])
        return case

    def _target(self, labels: Tensor) -> Tensor:
        values = [0] * self.model.scores_background + list(self.model.labels.values())
        mode = "area" if self.soft_labels else "nearest-exact"
        return F.interpolate(to_channels(labels, values)[None].float(), self.size, mode=mode)[0]

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            scores = case[key]
            record = self.pop_transform(scores)
            x, y = (slice(*ends) for ends in record[TraceKeys.EXTRA_INFO]["box"])
            restored = torch.zeros(len(scores), *record[TraceKeys.ORIG_SIZE], device=scores.device)
            restored[:, x, y] = _resize(scores.as_tensor(), restored[:, x, y].shape[1:])
            case[key] = with_voxels(scores, restored)
        return case


def find_content(pixels: np.ndarray) -> tuple[slice, slice]:
    """The box that is left when blank lines are peeled from all sides, whatever their grey."""
    x, y = (slice(0, side) for side in pixels.shape)
    while pixels[x, y].size:
        inside = pixels[x, y]
        tolerance = BLANK_TOLERANCE * float(np.ptp(np.percentile(_middle(inside), [1, 99])))
        new_x = _filled_lines(inside, x, tolerance)
        new_y = _filled_lines(pixels[new_x, y].T, y, tolerance)
        if (new_x, new_y) == (x, y):
            break
        x, y = new_x, new_y
    return x, y


def _middle(pixels: np.ndarray) -> np.ndarray:
    return pixels[tuple(slice(side // 4, side - side // 4, 1 + side // 256) for side in pixels.shape)]


def _filled_lines(lines: np.ndarray, place: slice, tolerance: float) -> slice:
    if not lines.size:
        return place
    samples = lines[:, :: 1 + lines.shape[1] // 256]
    even = np.abs(samples - np.median(samples, 1, keepdims=True)) <= tolerance
    filled = (even.mean(1) < BLANK_SHARE) & ~_only_grain(samples, tolerance)
    if not filled.any():
        return slice(0, 0)
    bands = place.start + np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2)
    widths = bands[:, 1] - bands[:, 0]
    wide = bands[widths >= LEAST_BAND * widths.max()]
    return slice(int(wide[0, 0]), int(wide[-1, 1]))


def _only_grain(lines: np.ndarray, tolerance: float) -> np.ndarray:
    """The lines that are even but for faint noise, as on film or behind a collimator."""
    stretches = lines[:, : lines.shape[1] // STRETCH * STRETCH].reshape(len(lines), -1, STRETCH)
    if stretches.shape[1] < 8:
        return np.zeros(len(lines), bool)
    grain = np.median(stretches.std(2), 1)
    means = stretches.mean(2)
    even = np.abs(means - np.median(means, 1, keepdims=True)) <= 3 * grain[:, None] / np.sqrt(STRETCH)
    return np.asarray((even.mean(1) >= BLANK_SHARE) & (grain < MOST_GRAIN * tolerance))


def _resize(channels: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(channels[None], tuple(size), mode="bilinear", antialias=True)[0]
