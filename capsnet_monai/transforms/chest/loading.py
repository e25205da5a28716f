"""Load radiographs of any format."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from capsnet_monai.readers.choice import load_radiograph
from capsnet_monai.readers.content import Radiograph
from capsnet_monai.readers.memory import NAME


class LoadRadiographd(MapTransform):
    """Replace each path by its radiograph as a viewer shows it, with bones bright.

    It is a float32 ``MetaTensor`` of shape (1, width, height), which is MONAI's order. ``meta["pixel_mm"]`` is the
    pixel's side, or 0 if it is not known. Doubts about the header go to the list ``meta["warnings"]``. A
    ``Radiograph`` may stand in for a path.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            given = case[key]
            case[key] = _with_header(given, NAME) if isinstance(given, Radiograph) else read_radiograph(Path(given))
        return case


def read_radiograph(path: Path) -> MetaTensor:
    return _with_header(load_radiograph(path), path)


def _with_header(radiograph: Radiograph, source: Path | str) -> MetaTensor:
    image = as_meta_tensor(radiograph.rows, source, radiograph.pixel_mm)
    image.meta.update(warnings=radiograph.warnings, dicom_files=radiograph.dicom_files)
    return image


def as_meta_tensor(rows: np.ndarray, path: Path | str, pixel_mm: float = 0) -> MetaTensor:
    """Pixels that are not finite become black."""
    pixels = np.array(rows.T, np.float32, order="C")
    if not (finite := np.isfinite(pixels)).all():
        pixels[~finite] = pixels[finite].min() if finite.any() else 0
    meta = {"filename_or_obj": str(path), "spatial_shape": np.array(pixels.shape), "pixel_mm": pixel_mm, "warnings": []}
    return MetaTensor(torch.from_numpy(pixels)[None], meta=meta)
