"""Score the mask of a user's own structures against its reference."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.data import MetaTensor
from torch import Tensor

from capsnet_monai.models.custom import CustomModel
from capsnet_monai.transforms.brain.scoring import ScoreVolumesd
from capsnet_monai.transforms.chest.scoring import ScoreAreasd
from capsnet_monai.transforms.labels import relabel
from capsnet_monai.transforms.quality import with_warning
from capsnet_monai.transforms.scoring import ScoreStructuresd


class ScoreMaskd(ScoreStructuresd):
    """For a ``label`` in its file's values, on the mask's grid. It may be empty, as that of a healthy subject is.

    Args:
        ignore_value: marks voxels that were not labelled, and count for nothing.
    """

    def __init__(self, model: CustomModel, file_values: Mapping[str, int], ignore_value: int | None = None) -> None:
        super().__init__(model)
        self.metrics = (ScoreAreasd if model.spatial_dims == 2 else ScoreVolumesd).metrics
        self.values = {file_values[name]: value for name, value in model.labels.items()}
        self.ignore_value = ignore_value

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case, label = super().__call__(data), data["label"]
        is_unscored = all(math.isnan(scores["dice"]) for scores in case["scores"].values())
        if is_unscored and (others := label.as_tensor()[~self._ignored(label)].unique()).any():
            return with_warning(case, f"its label has none of the structures' values, but has {others.abs().max():g}")
        return case

    def reference(self, mask: MetaTensor, label: MetaTensor) -> Tensor:
        """Where the label is ignored, it agrees with the mask."""
        reference = relabel(label.as_tensor(), self.values).to(torch.uint8)
        return torch.where(self._ignored(label), mask.as_tensor().reshape(label.shape), reference)

    def score(self, mask: MetaTensor, label: MetaTensor) -> dict[str, dict[str, float]]:
        counts = ~self._ignored(label)
        found, true = mask.as_tensor().reshape(label.shape) * counts, self.reference(mask, label) * counts
        if not true.any():
            return {name: dict.fromkeys(self.metrics, math.nan) for name in self.labels}
        return self._compare_all(found, true, (1, 1) if mask.ndim == 2 else mask.pixdim.tolist(), label.meta)

    def _ignored(self, label: MetaTensor) -> Tensor:
        return label.as_tensor() == (math.nan if self.ignore_value is None else self.ignore_value)
