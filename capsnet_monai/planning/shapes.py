"""How thick the structures are, and whether they have sides."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from capsnet_monai.models.placement import names_a_side

# The parts into which an image is cut along each axis, to see where a structure lies.
BINS = 16
# An axis has sides if the labels of this share of the cases tell which way it runs. Chance is one half.
TELLING_SHARE = 0.8
LEAST_CASES = 4
OTHER_SIDES = {
    "lt",
    "rt",
    "sin",
    "dx",
    "sinister",
    "dexter",
    "li",
    "re",
    "links",
    "rechts",
    "gauche",
    "droit",
    "droite",
}


class Shape(NamedTuple):
    """One structure in one case.

    Args:
        thickness: the mean length of a run of its voxels, along the axis where that is least.
        profiles: for each axis, the share of its voxels in each of the ``BINS``.
    """

    thickness: float
    profiles: np.ndarray


def shapes_in(labels: np.ndarray, spacing: np.ndarray) -> dict[int, Shape]:
    """By the label map's values."""
    shapes = {}
    for value, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            inside, axes = labels[box] == value, range(labels.ndim)
            runs = [np.count_nonzero(np.diff(inside, axis=axis, prepend=False) & inside) for axis in axes]
            profiles = [_profile(inside, axis, box[axis].start, labels.shape[axis]) for axis in axes]
            shapes[value] = Shape(float((inside.sum() * spacing / runs).min()), np.array(profiles))
    return shapes


def _profile(inside: np.ndarray, axis: int, start: int, side: int) -> np.ndarray:
    counts = inside.sum(tuple(other for other in range(inside.ndim) if other != axis))
    ends, below = start + np.arange(len(counts) + 1), np.concatenate([[0], counts.cumsum() / counts.sum()])
    return np.diff(np.interp(np.linspace(0, side, BINS + 1), ends, below))


def thinnest(cases: Sequence[Mapping[int, Shape]]) -> float:
    """The thickness of the thinnest structure, in the quarter of its cases where it is thinner."""
    values = {value for shapes in cases for value in shapes}
    return min(float(np.percentile([one[value].thickness for one in cases if value in one], 25)) for value in values)


def axes_to_mirror(cases: Sequence[Mapping[int, Shape]], names: Iterable[str], spatial_dims: int) -> list[int]:
    """Those along which a mirrored label looks like any other. There are none if a name has a side."""
    # As in LeftKidney and kidneyL.
    if any(names_a_side(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) or _spells_a_side(name) for name in names):
        return []
    return [axis for axis in range(spatial_dims) if any(cases) and not _has_sides(cases, axis)]


def _spells_a_side(name: str) -> bool:
    has_word = not OTHER_SIDES.isdisjoint(re.split(r"[_.-]", name.casefold()))
    return has_word or bool(re.search(r"^(left|right)|((?<!c)left|(?<!b)right)$", name, re.IGNORECASE))


def _has_sides(cases: Sequence[Mapping[int, Shape]], axis: int) -> bool:
    """Whether any structure keeps to one side of the image, or of the other structures, or points one way."""
    centres = [{value: one.profiles[axis] @ np.arange(BINS) for value, one in shapes.items()} for shapes in cases]
    for value in {value for shapes in cases for value in shapes}:
        profiles = np.array([shapes[value].profiles[axis] for shapes in cases if value in shapes])
        offsets = [[own[value] - np.mean([*own.values()])] for own in centres if value in own and len(own) > 1]
        if len(profiles) < LEAST_CASES or _agree(profiles - profiles[:, ::-1]) or _agree(np.array(offsets)):
            return True
    return False


def _agree(leanings: np.ndarray) -> bool:
    """Whether most cases lean as the others do together. Mirroring would turn a case's row into its negative."""
    if not len(leanings):
        return False
    return bool(np.mean((leanings * (leanings.sum(0) - leanings)).sum(1) > 1e-9) >= TELLING_SHARE)
