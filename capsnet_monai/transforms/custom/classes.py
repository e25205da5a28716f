"""Conversions between a data set's label values, the network's classes, and its candidates."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.models.custom import CustomModel
from capsnet_monai.transforms.labels import KEPT_SCORES, relabel


class LabelsToClassesd(Transform):
    """Number the structures of ``label`` from 1, as the network's outputs are. Other values become background.

    Args:
        ignore_value: marks voxels that were not labelled. They get the number after the last structure's.
    """

    def __init__(self, model: CustomModel, file_values: Mapping[str, int], ignore_value: int | None = None) -> None:
        values = [file_values[name] for name in model.labels] + [ignore_value] * (ignore_value is not None)
        self.classes: dict[Any, int] = {value: number for number, value in enumerate(values, 1)}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        labels = data["label"]
        return {**data, "label": with_voxels(labels, relabel(labels.as_tensor(), self.classes).to(torch.uint8))}


class BestClassd(Transform):
    """For validation, leave only the best class in ``pred``. Voxels that are ignored become background in both."""

    def __init__(self, model: CustomModel) -> None:
        self.ignored = len(model.channels)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        counts = (data["label"] != self.ignored).cpu()
        return {**data, "pred": data["pred"][:1] * counts, "label": data["label"].cpu() * counts}


class CandidatesToMaskd(Transform):
    """Turn the candidates ``pred`` into a mask in the model's values. A picture's has no channel, as Label needs.

    Args:
        keep_scores: leave the candidates under ``kept_scores``.
    """

    def __init__(self, model: CustomModel, keep_scores: bool = False) -> None:
        self.values, self.keep_scores = [0, *model.labels.values()], keep_scores

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        candidates = data["pred"].numpy()
        mask = np.empty(candidates.shape[1:], np.uint8)
        for best, out in zip(candidates[0], mask, strict=True):  # numpy indexes with eight bytes a voxel
            np.array(self.values, np.uint8).take(best, out=out)
        case = {**data, "pred": with_voxels(data["pred"], torch.from_numpy(mask if mask.ndim == 2 else mask[None]))}
        return case | ({KEPT_SCORES: candidates} if self.keep_scores else {})
