"""Turn a patch into the network's input, and a sample of its labels into the target."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform

from capsnet_monai.models.atlas_space import cells_to_label, with_coordinates
from capsnet_monai.networks.cells import take_cells

# Inference uses nothing from past the midline, so the loss needs little of it.
PAST_MIDLINE_MM = 4


class RandCellsd(RandomizableTransform):
    """Choose ``count`` cells of 2³ voxels that may hold brain, and keep only their ``label``.

    The network then classifies these ``cells`` alone, so the loss costs the same for any size of patch.
    """

    def __init__(self, count: int = 4096) -> None:
        super().__init__()
        self.count = count

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, corner = data["image"], data["corner"]
        useful = cells_to_label(image).numpy()
        useful[: max(0, round((-PAST_MIDLINE_MM - corner[0]) / 2))] = False
        candidates = np.flatnonzero(useful) if useful.any() else np.arange(useful.size)
        chosen = np.sort(np.resize(self.R.permutation(candidates), self.count))
        cells = torch.from_numpy(np.transpose(np.unravel_index(chosen, useful.shape)))
        labels = take_cells(data["label"][None], cells[None])[0]
        return {"image": with_coordinates(image, corner), "cells": cells, "label": labels}
