"""What the table and the report show of each task's cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from capsnet_monai.models import BrainModel, ChestModel
from capsnet_monai.reporting.overlays import draw_overlay
from capsnet_monai.reporting.slices import draw_slices
from capsnet_monai.transforms.brain.measuring import volume_columns
from capsnet_monai.transforms.chest.measuring import RATIO, area_columns


class View(ABC):
    title: str
    overlay_description: str
    labels: Mapping[str, int]
    columns: list[str]

    @abstractmethod
    def draw(self, case: Mapping[str, Any]) -> Image.Image: ...

    @abstractmethod
    def figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        """A row's measurements as text, each under the name of its structure or quantity."""


class BrainView(View):
    title = "Brain segmentation report"
    overlay_description = "Axial, coronal and sagittal slices with the structures outlined"

    def __init__(self, model: BrainModel) -> None:
        self.labels, self.columns = model.labels, volume_columns(model)

    def draw(self, case: Mapping[str, Any]) -> Image.Image:
        return draw_slices(case["image"], case["pred"])

    def figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        return {column.removesuffix("_mm3"): f"{row[column]:,.0f} mm³" for column in self.columns}


class ChestView(View):
    """It draws on the case's ``radiograph``, a copy of the image as it was loaded."""

    title = "Chest segmentation report"
    overlay_description = "The radiograph with the structures outlined"

    def __init__(self, model: ChestModel) -> None:
        self.labels, self.columns = model.labels, [RATIO, *area_columns(model)]

    def draw(self, case: Mapping[str, Any]) -> Image.Image:
        step = 1 + min(case["pred"].shape) // 1024
        pixels, mask = (image.numpy()[::step, ::step].T for image in (case["radiograph"][0], case["pred"]))
        grey = np.interp(pixels, np.percentile(pixels, [1, 99]), [0, 235]).astype(np.uint8)
        return draw_overlay(grey, mask, "RL", height=384, opacity=0.1)

    def figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        areas = {
            name: f"{row[f'{name}_px']:,} px" if row[f"{name}_mm2"] is None else f"{row[f'{name}_mm2']:,.0f} mm²"
            for name in self.labels
        }
        return areas if row[RATIO] is None else {**areas, RATIO: f"{row[RATIO]:.3f}"}
