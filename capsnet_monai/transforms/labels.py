"""Conversions between label files, label maps, and one channel for each structure."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapLabelValue, MapTransform
from monai.utils import convert_to_tensor
from torch import Tensor

from capsnet_monai.geometry.grids import occupied
from capsnet_monai.models import ModelDescription


class MapLabelsd(MapTransform):
    """Give each structure the model's value for it, and make everything else background.

    Args:
        file_values: each structure's value in the label files.
    """

    def __init__(self, keys: KeysCollection, model: ModelDescription, file_values: Mapping[str, int]) -> None:
        super().__init__(keys)
        self.values = {value: model.mask_value(name) for name, value in file_values.items()}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            # Label files that were saved with a scale factor hold values such as 59.0004.
            case[key] = MetaTensor(relabel(case[key].as_tensor().round(), self.values)).copy_meta_from(case[key])
        return case


class LabelsToChannelsd(MapTransform):
    """Turn a label map into one channel of 0 and 1 for each of the model's structures."""

    def __init__(self, keys: KeysCollection, model: ModelDescription) -> None:
        super().__init__(keys)
        self.values = list(model.labels.values())

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            case[key] = to_channels(case[key], self.values).to(torch.uint8)
        return case


class ScoresToLabelsd(MapTransform):
    """Give each voxel the class that scores highest. If the background has no score, ``threshold`` is its score."""

    def __init__(self, keys: KeysCollection, model: ModelDescription, threshold: float = 0.5) -> None:
        super().__init__(keys)
        self.values, self.threshold = list(model.labels.values()), threshold
        self.scores_background = model.scores_background

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            given = convert_to_tensor(case[key], track_meta=True)
            case[key] = MetaTensor(self._label(given.as_tensor())[None]).copy_meta_from(given)
        return case

    def _label(self, scores: Tensor) -> Tensor:
        mask = torch.zeros(scores.shape[1:], dtype=torch.uint8, device=scores.device)
        box: tuple[slice, ...] = (slice(None),)
        if self.scores_background:
            best, scores = scores[0], scores[1:]
        else:
            best = scores.new_tensor(self.threshold)
            box = (slice(None), *occupied((scores.amax(0) > best).cpu().numpy()))
        for value, score in zip(self.values, scores[box], strict=True):
            mask[box[1:]].masked_fill_(score > best, value)
            best = torch.maximum(best, score)
        return mask


def relabel(labels: Tensor, new_values: Mapping[int, int]) -> Tensor:
    """Replace each listed value by its new one, and all others by 0."""
    old, new = list(new_values), list(new_values.values())
    mapped = MapLabelValue(old, new, labels.dtype)(labels)  # type: ignore[arg-type]
    return mapped * torch.isin(labels.double(), torch.tensor(old, device=labels.device))  # isin takes no booleans


def to_channels(labels: Tensor, values: Iterable[int]) -> Tensor:
    return torch.cat([labels == value for value in values])
