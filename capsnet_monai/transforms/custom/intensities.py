"""Scale an image's intensities as its model was planned to."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from capsnet_monai.errors import InputError
from capsnet_monai.geometry.grids import with_voxels
from capsnet_monai.models.custom import NEVER, WINDOW_END, Z_SCORE, CustomModel

# A few very bright voxels must neither set the scale nor swamp the network.
USUAL_PERCENTILES, MOST_DEVIATIONS = (0.05, 99.95), 20
SAMPLE = 500_000


class ScaleChannelsd(Transform):
    """Scale each channel of ``image`` by its window or its z-score. Voxels that are not finite become its darkest.

    A picture's colours share one mean and deviation, so that its hues stay. MONAI's ``NormalizeIntensityd`` would be
    undone by ``Invertd``.
    """

    def __init__(self, model: CustomModel) -> None:
        self.channel_names = model.channel_names
        self.intensities, self.together = model.intensities, model.colour != NEVER

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data["image"]
        voxels = image.as_tensor()
        samples = [finite_sample(channel) for channel in voxels]
        if not any(sample.size for sample in samples):
            raise InputError(f"{image.meta['filename_or_obj']}: none of its values is a number")
        shared = _moments(np.concatenate(samples)) if self.together else None
        scaled = torch.empty(voxels.shape)
        for channel, sample, scaling, out in zip(voxels, samples, self.intensities, scaled, strict=True):
            darkest = float(sample.min()) if sample.size else 0
            torch.nan_to_num(channel, darkest, darkest, darkest, out=out)
            if scaling == Z_SCORE:
                mean, deviation = shared or _moments(sample)
                out.sub_(mean).div_(deviation).clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            else:
                low, high = scaling
                out.clamp_(low, high).sub_((low + high) / 2).mul_(2 * WINDOW_END / (high - low))
        result = with_voxels(image, scaled)
        apart = zip(self.channel_names, scaled, strict=True) if len(voxels) > 1 and not self.together else ()
        if blank := [name for name, channel in apart if channel.min() == channel.max()]:
            result.meta["warnings"] = [*image.meta["warnings"], f"the channel {' and '.join(blank)} is blank"]
        return {**data, "image": result}


def finite_sample(voxels: Tensor) -> np.ndarray:
    """Of a large image, an even lattice of its voxels."""
    step = math.ceil((voxels.numel() / SAMPLE) ** (1 / voxels.dim()))
    values = voxels[(slice(None, None, max(1, step)),) * voxels.dim()].numpy().ravel()
    return np.asarray(values[np.isfinite(values)], np.float64)


def _moments(sample: np.ndarray) -> tuple[float, float]:
    if not sample.size:
        return 0, 1
    usual = sample.clip(*np.percentile(sample, USUAL_PERCENTILES))
    return float(usual.mean()), float(usual.std() or sample.std() or 1)
