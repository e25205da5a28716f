"""The rules for a spacing, a patch, and a table of layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from capsnet_monai.models.custom import THICK

# A coarser grid must leave the thinnest structure this many voxels across.
LEAST_THICKNESS = 12
# A grid that would be hardly coarser is not worth the blur.
LEAST_COARSENING = 1.25
# Without labels, the grid is made at most this much coarser, until an image is this many patches long.
BLIND_COARSENING, BLIND_PATCHES = 4, 1.5
MOST_HALVINGS, LEAST_SIDE = 5, 4
# The features double with each halving until this level, from which on they are capsules of this many types.
CAPSULE_LEVEL, TYPES = 3, 4


def plan_spacing(own: np.ndarray, sides: np.ndarray, thickness: float | None, patch_voxels: int) -> np.ndarray:
    """The images' ``own`` spacing, or as much coarser as it takes for a patch to hold an image with those ``sides``.

    Args:
        thickness: of the thinnest structure, which limits that. It is None if there are no labels yet.
    """
    coarsest = BLIND_COARSENING * own.min() if thickness is None else thickness / LEAST_THICKNESS
    room = patch_voxels * (BLIND_PATCHES ** len(own) if thickness is None else 1)
    side = own.min()
    while np.prod(sides / np.maximum(own, side)) > room and side * 1.01 <= coarsest:
        side *= 1.01
    return np.maximum(own, side) if side >= LEAST_COARSENING * own.min() else own


def plan_patch(shape: Sequence[int], spacing: Sequence[float], patch_voxels: int) -> list[int]:
    """The whole ``shape`` if it fits, and otherwise the part of it whose sides are about equally long."""
    sides = list(shape)
    while math.prod(sides) > patch_voxels:
        longest = max(range(len(sides)), key=lambda axis: sides[axis] * spacing[axis] * (sides[axis] > LEAST_SIDE))
        sides[longest] -= 1
    # A side that is cut is rounded to the nearest multiple, and a whole one up.
    steps = [8 if side > 16 else 2 for side in sides]
    return [
        step * (math.ceil if side == whole else round)(side / step)
        for side, whole, step in zip(sides, shape, steps, strict=True)
    ]


def plan_layers(patch_size: Sequence[int], spacing: Sequence[float], features: int, iterations: int) -> list[list[Any]]:
    """The rows of a :class:`CapsUNet`, which has no capsules with 0 ``iterations``.

    An axis of thick slices has kernels of one voxel, and is not halved, until the others have caught up with it.
    """
    sides, steps = np.array(patch_size), np.array(spacing, float)
    kernels, strides = [np.where(steps < THICK * steps.min(), 3, 1)], list[np.ndarray]()
    while len(strides) < MOST_HALVINGS:
        is_long = sides >= 2 * LEAST_SIDE
        if strides and not is_long.any():
            break
        is_long |= ~is_long.any()  # the network needs one halving
        strides.append(np.where(is_long & (steps < THICK * steps[is_long].min()), 2, 1))
        sides, steps = np.ceil(sides / strides[-1]), steps * strides[-1]
        kernels.append(np.where(steps < THICK * steps.min(), 3, 1))
    depth = len(strides)
    first_capsules = min(CAPSULE_LEVEL, depth)

    def row(kind: str, level: int, kernel: np.ndarray) -> list[Any]:
        types = TYPES if level >= first_capsules - 1 else 1  # the level above gives the first capsules their children
        sizes = types, features * 2 ** min(level, CAPSULE_LEVEL) // types
        return [
            kind,
            *sizes,
            kernel.tolist() if np.ptp(kernel) else int(kernel[0]),
            iterations * (level >= first_capsules),
        ]

    rows = [row("same", 0, kernels[0])]
    for level in range(1, depth + 1):
        rows += [row("down", level, 2 * strides[level - 1] - 1), row("same", level, kernels[level])]
    for level in reversed(range(depth)):
        rows += [row("up", level, strides[level]), row("same", level, kernels[level])]
    return rows
