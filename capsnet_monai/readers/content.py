"""What the readers give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
MM_PER_UNIT = {"mm": 1.0, "meter": 1000.0, "micron": 0.001}  # NIfTI's units
LUMA = np.array([0.299, 0.587, 0.114])


@dataclass
class Volume:
    """``affine`` maps the indices of ``voxels`` to RAS in mm. A fourth axis of channels has to be asked for.

    ``space_code``, ``unit`` and a NIfTI's ``forms`` are for the mask's header. ``has_segments`` marks a file from
    3D Slicer, whose values may depend on its segments' names.
    """

    voxels: np.ndarray
    affine: np.ndarray
    warnings: list[str] = field(default_factory=list)
    space_code: int = 1  # the scanner's
    unit: str = "mm"
    dicom_files: list[str] = field(default_factory=list)
    forms: dict[str, Any] = field(default_factory=dict)
    has_segments: bool = False


@dataclass
class Radiograph:
    """``rows`` are as a viewer shows them, with a last axis of colours if those were asked for and the file has any.

    ``pixel_mm`` is 0 if it is not known.

    A NIfTI's ``plane`` has three columns in RAS: a pixel's steps to the right and down, and the first pixel's place.
    If its affine says nothing, ``no_plane`` says why. ``is_turned`` if the file stores the pixels in another order.
    With ``to_view``, the ``rows`` are in the file's order, and that affine takes their axes to a viewer's.
    """

    rows: np.ndarray
    pixel_mm: float = 0
    warnings: list[str] = field(default_factory=list)
    dicom_files: list[str] = field(default_factory=list)
    plane: np.ndarray | None = None
    no_plane: str = ""
    is_turned: bool = False
    to_view: np.ndarray | None = None


def split_volume(volume: Volume) -> list[Volume]:
    """One for each channel."""
    channels = np.moveaxis(volume.voxels, 3, 0) if volume.voxels.ndim == 4 else [volume.voxels]
    return [replace(volume, voxels=voxels) for voxels in channels]


def split_picture(picture: Radiograph) -> list[Radiograph]:
    """One for each colour."""
    return [replace(picture, rows=rows) for rows in np.moveaxis(np.atleast_3d(picture.rows), 2, 0)]


def square_side(sides: Sequence[float]) -> float:
    """The side of a square with the pixel's area, or 0 unless both sides are lengths."""
    return math.sqrt(math.prod(sides)) if len(sides) == 2 and all(0 < side < math.inf for side in sides) else 0


def to_grey(channels: np.ndarray) -> np.ndarray:
    """The brightness of (rows, columns, channels). Alpha is ignored."""
    return np.asarray(channels[..., :3] @ LUMA.astype(np.float32) if channels.shape[2] > 2 else channels[..., 0])


def inverted(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.asarray(float(finite.min()) + float(finite.max()) - values.astype(np.float32))
