"""Score a mask against its reference, in the scan's own space."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai.metrics import compute_dice, compute_hausdorff_distance
from monai.transforms import Transform
from monai.transforms.utils import generate_spatial_bounding_box
from torch import Tensor

from capsnet_monai.errors import InputError
from capsnet_monai.model import ModelDescription
from capsnet_monai.transforms.alignment import resample

METRICS = ("dice", "hd95_mm", "volume_error_percent", "absolute_volume_error_percent")


class ScoreStructuresd(Transform):
    """Compare ``pred`` with ``label``, both in the model's values, and put each structure's metrics under ``scores``.

    A label on another grid is resampled to the mask's. A structure that the reference lacks gets NaN throughout; one
    that the mask lacks gets Dice 0 and no distance.
    """

    def __init__(self, model: ModelDescription) -> None:
        self.labels = model.labels

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask, label = data["pred"], data["label"]
        reference = resample(label.as_tensor(), label.affine.numpy(), mask.affine.numpy(), mask.shape[1:], "nearest")
        if not reference.any():
            raise InputError(f"{label.meta['filename_or_obj']}: none of the structures lies within the scan")
        first, stop = generate_spatial_bounding_box(reference + mask.as_tensor(), margin=1, allow_smaller=True)
        x, y, z = map(slice, first, stop)
        found, true = mask.as_tensor()[:, x, y, z], reference[:, x, y, z]
        spacing = mask.pixdim.tolist()
        scores = {name: _compare(found == value, true == value, spacing) for name, value in self.labels.items()}
        return {**data, "scores": scores}


def _compare(found: Tensor, true: Tensor, spacing: Sequence[float]) -> dict[str, float]:
    if not true.any():
        return dict.fromkeys(METRICS, math.nan)
    distance = math.nan
    if found.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # MONAI calls its own deprecated argument
            distance = float(compute_hausdorff_distance(found[None], true[None], True, percentile=95, spacing=spacing))
    error = 100 * (int(found.sum()) / int(true.sum()) - 1)
    return dict(zip(METRICS, (float(compute_dice(found[None], true[None])), distance, error, abs(error)), strict=True))
