"""What the chest finder learns from."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform

from capsnet_monai.networks.chest_finder import shown
from capsnet_monai.transforms.films.targets import as_bytes, chest_extent


class RandLied(Randomizable, Transform):
    """Mirror, turn and invert a view at random, and make its ``label`` what the finder should answer.

    That is the way, 1 if it is mirrored, and the four edges of the chest before it was turned.

    Args:
        upright_prob: of a view that is left upright, from which alone the last two are learned.
    """

    def __init__(self, upright_prob: float = 0.6) -> None:
        self.upright_prob = upright_prob

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        is_mirrored = self.R.random() < 0.5
        way = 0 if self.R.random() < self.upright_prob else self.R.randint(1, 8)
        image, target = (data[key].flip(1) if is_mirrored else data[key] for key in ("image", "label"))
        answer = np.array([way, is_mirrored, *chest_extent(as_bytes(target)).ravel()], np.float32)
        return {"image": shown(image, way), "label": torch.from_numpy(answer)}
