"""What 3D Slicer adds to an NRRD file of segments, which it names NAME.seg.nrrd."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from capsnet_monai.readers.checks import Refusal, check_picture_size

Fields = Mapping[str, str]  # of a TextHeader
KEYS = ("id", "name", "labelvalue")
FREESURFER_WORDS = {"3rd": "third", "4th": "fourth", "proper": ""}
SIDES = {"left", "right"}


def has_segments(fields: Fields) -> bool:
    return any(f"segment0_{key}" in fields for key in KEYS)


def segment_names(fields: Fields) -> list[str]:
    numbers = itertools.takewhile(lambda n: any(f"segment{n}_{key}" in fields for key in KEYS), itertools.count())
    return [_field(fields, n, "name") or f"Segment_{n + 1}" for n in numbers]


def merge_layers(layers: np.ndarray, fields: Fields, file_values: Mapping[str, int]) -> tuple[np.ndarray, list[str]]:
    """One label map from (X, Y, Z, layers), and the names of the segments that became background.

    A later structure lies on top, and any structure lies on top of other segments.
    """
    names = segment_names(fields)
    numbers = range(len(names))
    # Before version 4.11, each segment had a layer of its own, with the value 1.
    places = [(int(_field(fields, n, "layer") or n), int(_field(fields, n, "labelvalue") or 1)) for n in numbers]
    values = [value for _, value in places]
    if len(set(values)) < len(values):  # as Slicer numbers them in an export
        values = [number + 1 for number in numbers]
    values = _by_name(names, values, file_values)
    merged = np.zeros(layers.shape[:3], np.float32)
    for n in sorted(numbers, key=lambda n: values[n] in file_values.values()):
        merged[layers[..., places[n][0]] == places[n][1]] = values[n]
    return merged, [name for name, value in zip(names, values, strict=True) if not value]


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


def _by_name(names: Sequence[str], values: Sequence[int], file_values: Mapping[str, int]) -> list[int]:
    """Slicer numbers segments as they are drawn, so once any is named after a structure, the names decide."""
    wanted = {_words(name): value for name, value in file_values.items()}
    named = [wanted.get(_words(name), 0) for name in names]
    if not any(named):
        return list(values)
    if any(new not in (0, old) for new, old in zip(named, values, strict=True)):
        return named
    # The values are the right ones, so another segment keeps its own, unless its name speaks of something else.
    structures = {value: words - SIDES for words, value in wanted.items()}
    return [
        value * (value not in structures or not _words(name).isdisjoint({*structures[value], "segment"}))
        for name, value in zip(names, values, strict=True)
    ]


def _field(fields: Fields, number: int, key: str) -> str:
    return fields.get(f"segment{number}_{key}", "").removeprefix("=")


def _words(name: str) -> frozenset[str]:
    return frozenset(FREESURFER_WORDS.get(word, word) for word in re.findall(r"[^\W_]+", name.casefold())) - {""}
