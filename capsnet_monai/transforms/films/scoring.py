"""Validate on targets of any kind."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.transforms import Transform

from capsnet_monai.transforms.films.targets import BONES, FIELDS, ORGANS
from capsnet_monai.transforms.labels import to_channels


class KnownStructuresd(Transform):
    """Turn ``pred`` and ``label`` into a channel for each of the five structures, and one for the lung fields.

    What the label does not know is empty in it, and MONAI's Dice leaves that out. The fields lack the predicted heart.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        scores, target = data["pred"], data["label"]
        organs = to_channels(scores[:4].argmax(0, keepdim=True), (1, 2, 3))
        bones = to_channels(scores.argmax(0, keepdim=True), (4, 5))
        judged = (target[FIELDS].sum(0, keepdim=True) > 0.5) & ~organs[2]
        found = torch.cat([organs, bones, organs[:2].any(0) & judged])
        true = torch.cat([target[ORGANS][1:], target[BONES][1:], target[FIELDS][1:].sum(0) * judged]) > 0.5
        return {**data, "pred": found, "label": true}
