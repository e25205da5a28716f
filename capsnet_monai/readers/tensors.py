"""Volumes and radiographs as MONAI's ``MetaTensor``."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor

from capsnet_monai.readers.choice import load_radiograph, load_volume
from capsnet_monai.readers.content import Radiograph, Volume
from capsnet_monai.readers.slicer import values_by_name

logger = logging.getLogger(__name__)


def read_volume(path: Path, files: Sequence[str | Path] = ()) -> MetaTensor:
    return volume_tensor(load_volume(path, [Path(file) for file in files]), str(path))


def read_volume_labels(path: Path, file_values: Mapping[str, int]) -> MetaTensor:
    """One file holds all structures, whatever their values."""
    return with_named_segments(read_volume(path), file_values)


def with_named_segments(labels: MetaTensor, file_values: Mapping[str, int]) -> MetaTensor:
    """3D Slicer numbers segments as they are drawn, so those that are named after a structure get its value."""
    new_values = values_by_name(labels.meta.get("segments", {}), file_values)
    if new_values is None:
        return labels
    if others := [name for name, value in labels.meta["segments"].items() if value not in new_values]:
        source = labels.meta["filename_or_obj"]
        logger.warning("%s: these segments name no structure, and are background: %s", source, ", ".join(others))
    given, renumbered = labels.as_tensor(), torch.zeros(labels.shape)
    for old, new in new_values.items():
        renumbered[given == old] = new
    return MetaTensor(renumbered, meta={**labels.meta, "segments": {}})


def volume_tensor(volume: Volume, name: str) -> MetaTensor:
    meta = {
        "filename_or_obj": name,
        "spatial_shape": np.array(volume.voxels.shape),
        "original_affine": volume.affine,
        "space_code": volume.space_code,
        "spatial_unit": volume.unit,
        "dicom_files": volume.dicom_files,
        "warnings": volume.warnings,
        "forms": volume.forms,
        "segments": volume.segments,
    }
    return MetaTensor(torch.from_numpy(volume.voxels)[None], affine=torch.as_tensor(volume.affine), meta=meta)


def read_radiograph(path: Path) -> MetaTensor:
    return radiograph_tensor(load_radiograph(path), path)


def radiograph_tensor(radiograph: Radiograph, source: Path | str) -> MetaTensor:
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
