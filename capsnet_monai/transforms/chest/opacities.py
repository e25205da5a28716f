"""Imitate diseased lungs, which the labelled sets have too few of."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from scipy import ndimage

from capsnet_monai.models import ChestModel
from capsnet_monai.models.chest import BOTH_LUNGS, SINGLE_LUNGS


class RandLungOpacitiesd(RandomizableTransform):
    """Brighten random patches of the lungs in ``image`` towards the grey of soft tissue, and leave ``label`` as it is.

    Without them a network takes a lung to be whatever is dark, and goes around every consolidation.

    Args:
        model: says which channels of the target ``label`` are lungs.
        opacity: the greatest share of the way to soft tissue, which is the image's 75th percentile.
    """

    def __init__(self, model: ChestModel, prob: float = 0.5, opacity: float = 0.9) -> None:
        super().__init__(prob)
        names = [None] * model.scores_background + list(model.labels)
        self.lungs = [channel for channel, name in enumerate(names) if name in (BOTH_LUNGS, *SINGLE_LUNGS)]
        self.opacity = opacity

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize(None)
        if not self._do_transform:
            return dict(data)
        pixels, lungs = data["image"][0].numpy(), data["label"][self.lungs].sum(0).numpy()
        side = len(pixels)
        patches = self._clouds(side, self.R.uniform(0.02, 0.09)) + self.R.uniform(0, 0.7) * self._clouds(side, 0.008)
        density = (self.R.uniform(0.3, 1) * patches + self.R.uniform(-0.4, 0.6)).clip(0, 1)
        density *= self.R.uniform(0.4, 1) * self.opacity * ndimage.gaussian_filter(lungs, side / 100)
        veiled = pixels + density * (np.percentile(pixels, 75) - pixels).clip(0)
        return {**data, "image": torch.from_numpy(veiled).float()[None]}

    def _clouds(self, side: int, grain: float) -> np.ndarray:
        field = ndimage.gaussian_filter(self.R.normal(size=(side, side)), grain * side, mode="wrap")
        return np.asarray(field / field.std())
