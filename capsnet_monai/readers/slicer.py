"""What 3D Slicer adds to an NRRD file of segments, which it names NAME.seg.nrrd."""

import itertools
import re
from collections.abc import Mapping

import numpy as np

from capsnet_monai.readers.checks import Refusal, check_picture_size

Fields = Mapping[str, str]  # of a TextHeader
KEYS = ("id", "name", "labelvalue")
FREESURFER_WORDS = {"3rd": "third", "4th": "fourth", "proper": ""}


def has_segments(fields: Fields) -> bool:
    return any(f"segment0_{key}" in fields for key in KEYS)


def merge_layers(layers: np.ndarray, fields: Fields) -> tuple[np.ndarray, dict[str, int]]:
    """One label map from (X, Y, Z, layers), and each segment's value by its name. A later one lies on top."""
    numbers = list(itertools.takewhile(lambda n: any(f"segment{n}_{key}" in fields for key in KEYS), itertools.count()))
    # Before version 4.11, each segment had a layer of its own, with the value 1.
    places = [(int(_field(fields, n, "layer") or n), int(_field(fields, n, "labelvalue") or 1)) for n in numbers]
    values = [value for _, value in places]
    if len(set(values)) < len(values):  # as Slicer numbers them in an export
        values = [number + 1 for number in numbers]
    merged = np.zeros(layers.shape[:3], np.float32)
    for (layer, stored), value in zip(places, values, strict=True):
        merged[layers[..., layer] == stored] = value
    return merged, {_field(fields, n, "name") or str(n): value for n, value in zip(numbers, values, strict=True)}


def uncropped(labels: np.ndarray, fields: Fields) -> np.ndarray:
    """Slicer may save only the box around the segments. This gives the extent of the image that they were drawn on."""
    geometry = re.search(r"Reference image geometry\|([^|]+);\|", fields.get("segmentation_conversionparameters", ""))
    offset = np.array(fields.get("segmentation_referenceimageextentoffset", "").lstrip("=").split(), int)
    if not geometry or len(offset) != 3:
        return labels
    first, last = np.array(geometry[1].split(";")[16:], int).reshape(3, 2).T
    margins = np.transpose([offset - first, last + 1 - offset - labels.shape])
    check_picture_size(*sorted((last + 1 - first).tolist())[1:])
    if min(last - first) > 0:
        raise Refusal("its segments were drawn on a volume, not on one slice")
    inside = tuple(slice(max(0, -before), min(0, after) or None) for before, after in margins)
    return np.pad(labels[inside], margins.clip(0))


def values_by_name(segments: Mapping[str, int], file_values: Mapping[str, int]) -> dict[int, int] | None:
    """Each segment's new value if its name is a structure's, or None if the values may stay as they are."""
    wanted = {_plain(name): value for name, value in file_values.items()}
    named = {value: wanted[_plain(name)] for name, value in segments.items() if _plain(name) in wanted}
    return named if any(old != new for old, new in named.items()) else None


def _field(fields: Fields, number: int, key: str) -> str:
    return fields.get(f"segment{number}_{key}", "").removeprefix("=")


def _plain(name: str) -> str:
    words = re.findall(r"[^\W_]+", name.casefold())
    return " ".join(FREESURFER_WORDS.get(word, word) for word in words).strip()
