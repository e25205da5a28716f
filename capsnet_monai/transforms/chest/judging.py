"""The verdict on a radiograph whose model has a limit for ``expected_dice``."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from capsnet_monai.models.quality import Limits
from capsnet_monai.transforms.quality import EXPECTED_DICE, Sign, beyond_limits, with_leading_reason

LOOK = "Look at the overlay before you use the measurements"
OTHER_FILM = "Use another film of this person if there is one"
CUT_OFF = "Leave out its area, and check the ratio"
TOUCHING_PERCENT = 9
# These only explain a low expected Dice. Any other metric warns whenever it is beyond its limits.
CAUSES = {
    "mediastinum": "Check that it is a frontal radiograph of the chest",
    "lung_ratio": LOOK,
    "heart_depth": LOOK,
    "ragged_percent": LOOK,
}
ADVICE = {
    "grey_levels": "Export the film again with all its greys",
    "noise": OTHER_FILM,
    "echo": OTHER_FILM,
    "sharpness": OTHER_FILM,
    "mirrored": "Check the side marker, since the film may be mirrored or the patient's organs reversed",
    "tilt_degrees": "The ratio's widths run along the image's rows, so check them",
    "edge_percent": CUT_OFF,
    "side_edge_percent": CUT_OFF,
    "end_edge_percent": CUT_OFF,
}


def with_judgement(data: Mapping[Hashable, Any], limits: Limits, faults: Sequence[str]) -> dict[Hashable, Any]:
    """Warn of the header, of metrics beyond their limits, of the ``faults`` of the mask, and of a low expected Dice."""
    beyond = beyond_limits(data["signs"], limits)
    low = beyond.pop(EXPECTED_DICE, None)
    kinds = {name: name.partition(".")[0] for name in beyond}
    reasons = {beyond[name].doubt: ADVICE.get(kind, LOOK) for name, kind in kinds.items() if kind not in CAUSES}
    reasons |= dict.fromkeys(faults, LOOK)
    if low:
        reasons |= {beyond[name].doubt: CAUSES[kind] for name, kind in kinds.items() if kind in CAUSES}
        reasons[low.doubt] = LOOK
    case = with_leading_reason(data, reasons, low)
    # Every film of a ward may be marked AP, which must not hide what is wrong with one of them.
    header, result = data["image"].meta.get("warnings", []), case["result"]
    message = "; ".join(filter(None, [*header, result["message"] or _note_on_flanks(data["signs"])]))
    status = "warning" if header else result["status"]
    return {**case, "result": {**result, "status": status, "message": message, "reasons": [*header, *reasons]}}


def _note_on_flanks(signs: Mapping[str, Sign]) -> str:
    """The mask of what the film shows is good, so this is no warning."""
    if beyond_limits(signs, {"side_edge_percent": (None, TOUCHING_PERCENT)}):
        return "a lung reaches the side of the film, so its area may be too small and the ratio too high"
    return ""
