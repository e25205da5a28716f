"""Segment from Python, with a bundle's own pipeline."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose

from capsnet_monai.errors import InputError, find_cause
from capsnet_monai.geometry.grids import occupied, with_voxels
from capsnet_monai.inspection import CapsuleMaps
from capsnet_monai.models.ensembles import load_members
from capsnet_monai.runs.engine import with_scores, without_writers
from capsnet_monai.runs.inspecting import inspect_case
from capsnet_monai.runs.setting_types import misfits
from capsnet_monai.runs.workflows import load_workflow, mark_as_set, require_id
from capsnet_monai.tasks import find_task
from capsnet_monai.transforms.chest.measuring import TURNS
from capsnet_monai.transforms.labels import in_file_values
from capsnet_monai.transforms.probabilities import PROBABILITIES, STEP, Probabilities
from capsnet_monai.transforms.whole_brain.judging import CONTRAST
from capsnet_monai.utils.weights_files import Weights, given_files

GEOMETRIES = {"affine": "a brain that is an array", "pixel_mm": "a radiograph in memory"}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result for one image.

    Args:
        mask: uint8, with the input's spatial axes in the input's order. A radiograph's file gives (rows, columns).
        affine: of a brain's mask, to RAS in mm.
        labels: each structure's value in the mask.
        measurements: as the columns of measurements.csv. One that is not known is None.
        status: ``"ok"``, or ``"warning"`` with a ``message``. A film that was put right has a message in either case.
        reasons: for the warning. The message may give only the first of them.
        contrast: of a scan that ``whole-brain`` has segmented: ``"T1"``, ``"T2"``, ``"FLAIR"`` or ``"PD"``.
        probabilities: if they were asked for, as float32. They have a channel for each of the ``labels``, in their
            order, before the mask's axes. For the whole brain they have the mask's shape, and are those of its labels.
    """

    mask: np.ndarray
    affine: np.ndarray | None
    labels: dict[str, int]
    measurements: dict[str, float | None]
    status: str
    message: str
    reasons: tuple[str, ...] = ()
    contrast: str | None = None
    probabilities: np.ndarray | None = None


class Segmenter:
    """Load a model once, and segment any number of images as the command does, without writing a file.

    Use one in each thread.

    Args:
        task: ``"whole-brain"``, ``"brain"``, ``"chest"``, or with ``weights``, ``"custom"``.
        weights: a model.pt with its model.json beside it, or a run's folder, in place of the shipped weights. A list
            of them is an ensemble.
        device: by default, a CUDA GPU if there is one.
        settings: other ids of the bundle's inference.json, such as ``n4=True`` or ``probabilities=True``.

    Example::

        result = Segmenter("brain")("t1.nii.gz")
        result.measurements["left_hippocampus_mm3"]
    """

    def __init__(
        self, task: str, weights: Weights | None = None, device: str | torch.device | None = None, **settings: Any
    ) -> None:
        self.task, self._record = task, find_task(task)
        files = [] if weights is None else given_files(weights)
        given = {"weights": files[0] if len(files) == 1 else files or None, "device": device}
        parser = load_workflow(task, "inference", given).parser
        for name in settings:
            require_id(parser, name)
            for misfit in misfits(parser, name, settings[name]):
                if misfit.is_certain:
                    raise InputError(str(misfit))
        parser.update(settings)
        mark_as_set(parser, settings)
        try:
            ids = "model", "device", "preprocessing", "network", "inferer", "postprocessing"
            self.model, self.device, self.preprocessing, self.network, self.inferer, postprocessing = map(
                parser.get_parsed_content, ids
            )
            self.labels = parser.get_parsed_content("mask_values") if "mask_values" in parser else self.model.labels
            self._left_values = parser.get_parsed_content("left_mask_values") if "left_mask_values" in parser else None
        except RuntimeError as error:  # the parser's wrapper
            raise find_cause(error) from None
        self._record = self._record.for_model(self.model)
        load_members(self.network, parser.get_parsed_content("weights"))
        self.postprocessing = Compose(without_writers(postprocessing.transforms))

    def __call__(self, image: Any, affine: Any = None, pixel_mm: float | None = None) -> Segmentation:
        """Segment one image, or raise an :class:`InputError` that says why it cannot be done.

        Args:
            image: a path, as the command takes it, to one image. Or a brain as a nibabel image, a ``MetaTensor`` or an
                array; or a radiograph as a pillow image, a ``MetaTensor`` or an array of (rows, columns). The
                same goes for the volumes and pictures of ``custom``, whose channels are the last axis of a nibabel
                image or a picture's array, and otherwise the first.
            affine: of a brain that is an array, to RAS in mm.
            pixel_mm: of a radiograph in memory, for areas in mm².
        """
        source = self._source(image, affine=affine, pixel_mm=pixel_mm)
        try:
            case = self.preprocessing({"image": source})
            case = self.postprocessing(with_scores(case, self.network, self.inferer, self.device))
        except RuntimeError as error:  # the wrapper of MONAI's Compose
            raise find_cause(error) from None
        result = dict(case["result"])
        status, message = result.pop("status"), result.pop("message")
        reasons = tuple(result.pop("reasons", [message] if status != "ok" else []))
        result.pop(TURNS, None)
        contrast = result.pop(CONTRAST, None) or None
        values = {value: self.labels[name] for name, value in self.model.labels.items()}
        left_values = {self.model.labels[name]: value for name, value in (self._left_values or {}).items()}
        relabelled = with_voxels(case["pred"], in_file_values(case["pred"], values, left_values))
        mask, affine = self._record.return_mask(relabelled, image)
        probabilities = self._like_mask(case[PROBABILITIES], case["pred"], image) if PROBABILITIES in case else None
        return Segmentation(mask, affine, dict(self.labels), result, status, message, reasons, contrast, probabilities)

    def _like_mask(self, found: Probabilities, mask: MetaTensor, image: Any) -> np.ndarray:
        """The values that the command writes, with their axes in the order of the returned mask's."""
        channels = [
            self._record.return_mask(with_voxels(mask, torch.from_numpy(steps).reshape(mask.shape)), image)[0]
            for steps in found.steps
        ]
        values = np.zeros((len(channels), *channels[0].shape), np.float32)  # most of a head stays without memory
        for steps, out in zip(channels, values, strict=True):
            box = occupied(steps)
            out[box] = steps[box] * STEP
        return values if found.structures else values[0]

    def inspect(self, image: Any, affine: Any = None, pixel_mm: float | None = None) -> CapsuleMaps:
        """Each capsule layer's lengths, poses and couplings, on the grid of the mask that the same call would give."""
        source = self._source(image, affine=affine, pixel_mm=pixel_mm)
        parts = self.preprocessing, self.network, self.inferer
        try:
            return inspect_case(source, *parts, lambda values: self._record.return_mask(values, image))
        except RuntimeError as error:
            raise find_cause(error) from None

    def _source(self, image: Any, **geometries: Any) -> Any:
        is_file = isinstance(image, str | os.PathLike)
        for name, value in geometries.items():
            if value is not None and (is_file or name != self._record.geometry):
                raise InputError(f"{name} is for {GEOMETRIES[name]}")
        return Path(image) if is_file else self._record.read_memory(image, geometries[self._record.geometry])
