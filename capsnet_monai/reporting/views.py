"""What the table and the report show of each task's cases."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from capsnet_monai.models import BrainModel, ChestModel, WholeBrainModel
from capsnet_monai.reporting.cohort import Measure
from capsnet_monai.reporting.overlays import draw_overlay
from capsnet_monai.reporting.slices import HEIGHT, draw_slices
from capsnet_monai.transforms.brain.measuring import volume_columns
from capsnet_monai.transforms.chest.measuring import RATIO, area_columns
from capsnet_monai.transforms.whole_brain.judging import EXPECTED_DICE
from capsnet_monai.transforms.whole_brain.measuring import INTRACRANIAL


class View(ABC):
    title: str
    overlay_description: str
    overlay_height: int
    labels: Mapping[str, int]
    columns: list[str]
    measures: list[Measure]
    # They follow the version and the weights' checksum.
    last_columns: Sequence[str] = ()

    @property
    def listed(self) -> list[Measure]:
        """The measures in the report's list of cases, by which a case counts as an outlier."""
        return self.measures

    @abstractmethod
    def draw(self, case: Mapping[str, Any]) -> Image.Image: ...

    def figures(self, row: Mapping[str, Any]) -> dict[Measure, float]:
        """The measurements that the report shows of a row: for each name, the first that is known."""
        known: dict[str, Measure] = {}
        for measure in self.measures:
            if row.get(measure.column) is not None and math.isfinite(row[measure.column]):
                known.setdefault(measure.name, measure)
        return {measure: row[measure.column] for measure in known.values()}


class BrainView(View):
    title = "Brain segmentation report"
    overlay_description = "Axial, coronal and sagittal slices with the structures outlined"
    overlay_height = HEIGHT

    def __init__(self, model: BrainModel) -> None:
        self.labels, self.columns = model.labels, volume_columns(model)
        self.measures = [Measure(column, column.removesuffix("_mm3"), "mm³") for column in self.columns]

    def draw(self, case: Mapping[str, Any]) -> Image.Image:
        return draw_slices(case["image"], case["pred"])


class WholeBrainView(View):
    title = "Whole-brain segmentation report"
    overlay_description = "Axial, coronal and sagittal slices with each structure in its colour"
    overlay_height = HEIGHT
    last_columns = (EXPECTED_DICE, INTRACRANIAL)
    # Among all the structures, nearly every case would have an outlier.
    headlines = ("brain_tissue", "cortex", "white_matter", "ventricles", "left_hippocampus", "right_hippocampus")

    def __init__(self, model: WholeBrainModel) -> None:
        names = [*model.labels, *model.sums]
        self.labels, self.columns = model.labels, [f"{name}_mm3" for name in names]
        leading = [name for name in self.headlines if name in names] if model.covers_brain else names[:6]
        in_order = dict.fromkeys(["intracranial", *leading, *model.sums, *model.labels])
        self.measures = [Measure(EXPECTED_DICE, "expected_Dice", decimals=2)]
        self.measures += [Measure(f"{name}_mm3", name, "mm³") for name in in_order]
        self.listed_count = 2 + len(leading)
        self.focus = model.values_of("hippocampus", "thalamus", "putamen")

    @property
    def listed(self) -> list[Measure]:
        return self.measures[: self.listed_count]

    def draw(self, case: Mapping[str, Any]) -> Image.Image:
        # So many outlines would hide the scan.
        return draw_slices(case["image"], case["pred"], outline=False, focus=self.focus)


class ChestView(View):
    """It draws on the case's ``radiograph``, a copy of the image as it was loaded."""

    title = "Chest segmentation report"
    overlay_description = "The radiograph with the structures outlined"
    overlay_height = 384

    def __init__(self, model: ChestModel) -> None:
        self.labels, self.columns = model.labels, [RATIO, *area_columns(model)]
        self.measures = [Measure(RATIO, RATIO, decimals=3)]
        for ending, unit in (("mm2", "mm²"), ("px", "px")):
            self.measures += [Measure(f"{name}_{ending}", name, unit) for name in model.labels]

    def draw(self, case: Mapping[str, Any]) -> Image.Image:
        step = 1 + min(case["pred"].shape) // 1024
        pixels, mask = (image.numpy()[::step, ::step].T for image in (case["radiograph"][0], case["pred"]))
        grey = np.interp(pixels, np.percentile(pixels, [1, 99]), [0, 235]).astype(np.uint8)
        return draw_overlay(grey, mask, "RL", self.overlay_height, opacity=0.1)
