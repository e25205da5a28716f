"""Signs that a mask may be wrong, and the verdict on them.

Inspecting transforms put each :class:`Sign` under the case's ``signs``. The ``limits`` give the least and the
greatest value that passes, or null for no bound. A sign of one structure is named ``kind.structure``, and takes the
limits of its kind unless it has its own.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.transforms import Transform
from monai.utils import convert_to_tensor

from capsnet_monai.models import ModelDescription
from capsnet_monai.models.quality import Limits

# One fault sets off many signs, and those of the scan itself come first.
MOST_REASONS = 4
EXPECTED_DICE = "expected_dice"


class Sign(NamedTuple):
    value: float
    doubt: str


def with_signs(data: Mapping[Hashable, Any], signs: Mapping[str, Sign]) -> dict[Hashable, Any]:
    return {**data, "signs": {**data.get("signs", {}), **signs}}


def beyond_limits(signs: Mapping[str, Sign], limits: Limits) -> dict[str, Sign]:
    beyond = {}
    for name, sign in signs.items():
        least, greatest = limits.get(name) or limits.get(name.partition(".")[0]) or (None, None)
        if not (-math.inf if least is None else least) <= sign.value <= (math.inf if greatest is None else greatest):
            beyond[name] = sign
    return beyond


def with_verdict(data: Mapping[Hashable, Any], limits: Limits, doubts: Sequence[str]) -> dict[Hashable, Any]:
    """Give the ``result`` a status, and as its message the header's warnings, signs beyond limits, and ``doubts``."""
    reasons = [*(sign.doubt for sign in beyond_limits(data.get("signs", {}), limits).values()), *doubts]
    if len(reasons) > MOST_REASONS + 1:
        reasons[MOST_REASONS:] = [f"and {len(reasons) - MOST_REASONS} more doubts"]
    message = "; ".join([*data["image"].meta.get("warnings", []), *reasons])
    return {**data, "result": {"status": "warning" if message else "ok", "message": message, **data["result"]}}


def expected_dice(signs: Mapping[str, Sign], factors: Mapping[str, float]) -> Sign:
    """A straight line through the quality metrics that have ``factors``, with an ``intercept``."""
    metrics = {"intercept": 1.0} | {name: sign.value for name, sign in signs.items()}
    estimate = sum(factor * metrics.get(name, 0) for name, factor in factors.items())
    return Sign(round(float(np.clip(np.nan_to_num(estimate), 0, 1)), 3), "the network is unsure of the structures")


def with_leading_reason(
    data: Mapping[Hashable, Any], reasons: Mapping[str, str], low_dice: Sign | None
) -> dict[Hashable, Any]:
    """Give the ``result`` a status, all the ``reasons``, and as its message the first of them with its advice."""
    message = ""
    if reasons:
        reason, advice = next(iter(reasons.items()))
        message = f"{reason}{f', and the expected Dice is only {low_dice.value:.2f}' if low_dice else ''}. {advice}"
    verdict = {"status": "warning" if reasons else "ok", "message": message, "reasons": list(reasons)}
    return {**data, "result": {**verdict, **data["result"]}}


def with_warning(data: Mapping[Hashable, Any], warning: str) -> dict[Hashable, Any]:
    """Add to the verdict that a case already has."""
    result = data.get("result", {})
    message = "; ".join(filter(None, [result.get("message"), warning]))
    reasons = {"reasons": [*result["reasons"], warning]} if "reasons" in result else {}
    return {**data, "result": {**result, "status": "warning", "message": message, **reasons}}


def in_words(structure: str) -> str:
    return structure.replace("_", " ")


class InspectScoresd(Transform):
    """Note the sign ``undecided`` of each structure: the voxels that it wins or loses narrowly, over all it wins.

    The scores of a capsule network are its capsules' lengths. They stay short where the parts do not agree on a whole.

    Args:
        margin: a lead over the next score, or over the threshold, that counts as narrow.
    """

    def __init__(self, model: ModelDescription, margin: float, threshold: float = 0.5) -> None:
        self.model, self.margin, self.threshold = model, margin, threshold

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        scores = convert_to_tensor(data["pred"], track_meta=False).cpu().flatten(1)
        if not self.model.scores_background:
            scores = scores[:, scores.amax(0) > self.threshold - self.margin]
            scores = torch.cat([torch.full_like(scores[:1], self.threshold), scores])
        best, second = scores.topk(2, 0).values
        signs = {}
        for name, score in zip(self.model.labels, scores[1:], strict=True):
            lead = score - torch.where(score == best, second, best)
            if won := int((lead > 0).sum()):
                share = int((lead.abs() < self.margin).sum()) / won
                signs[f"undecided.{name}"] = Sign(share, f"the network is unsure of the {in_words(name)}")
        return with_signs(data, signs)
