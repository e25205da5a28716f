"""Turn a patch into the network's input, and a sample of its labels into the target."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from scipy import ndimage

from capsnet_monai.models.atlas_space import cells_to_label, with_coordinates
from capsnet_monai.networks.cells import take_cells

# Inference uses nothing from past the midline, so the loss needs little of it.
PAST_MIDLINE_MM = 4


class RandCellsd(RandomizableTransform):
    """Choose ``count`` cells of 2³ voxels that may hold brain, and keep only their ``label``.

    The network then classifies these ``cells`` alone, so the loss costs the same for any size of patch.

    Args:
        favoured: labels in and around which a cell is ``favour`` times as likely to be drawn.
    """

    def __init__(self, count: int = 4096, favoured: Sequence[int] = (), favour: float = 6.0) -> None:
        super().__init__()
        self.count, self.favoured, self.favour = count, list(favoured), favour

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, corner = data["image"], data["corner"]
        useful = cells_to_label(image).numpy()
        useful[: max(0, round((-PAST_MIDLINE_MM - corner[0]) / 2))] = False
        candidates = np.flatnonzero(useful) if useful.any() else np.arange(useful.size)
        # Their surroundings too, or the network would learn to draw these structures too large.
        near = ndimage.maximum_filter(np.isin(data["label"][0, ::2, ::2, ::2], self.favoured), 5).ravel()[candidates]
        waits = self.R.exponential(np.where(near, 1 / self.favour, 1))
        chosen = np.sort(np.resize(candidates[waits.argsort()], self.count))
        cells = torch.from_numpy(np.transpose(np.unravel_index(chosen, useful.shape)))
        labels = take_cells(data["label"][None], cells[None])[0]
        return {"image": with_coordinates(image, corner), "cells": cells, "label": labels}
