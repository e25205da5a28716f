"""Copy the children that a tile reads into its scratch memory, and add their gradient back.

The copy pads them with zeros, joins the two tensors that hold them, and may sum their types. A tile consists of
*segments*, which run along z. One *line* holds, for one x and y of their windows, all its segments' voxels.
"""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.lanes import LANES, called, inlined, moved, rows_of, with_step, zero


class Windows(NamedTuple):
    origins: np.ndarray  # (tiles, segments, 4): the image, and the x, y and z of each window's first voxel
    moves: np.ndarray  # (vectors of a voxel in both tensors, 3): the tensor, the offset there, and that in the line
    sides: tuple[int, int, int]
    steps: tuple[int, int]  # the numbers of a voxel in each tensor
    step: int  # those in a line
    length: int  # a segment's voxels


class ChildGradients(NamedTuple):
    """Where one thread adds to. Planes of x are counted through the batch."""

    shared: tuple[np.ndarray, np.ndarray]
    own: tuple[np.ndarray, np.ndarray]  # for the planes that an earlier thread adds to as well
    first_own: int
    stop_own: int


@inlined
def _inside(windows: Windows, tile: int, segment: int, x: int, y: int) -> tuple[int, int, int, int]:
    """Which of a segment's voxels are not padding, the plane that they lie in, and the number of the first there."""
    origin, (planes, lines, voxels) = windows.origins[tile, segment], windows.sides
    x, y, z = x + origin[1], y + origin[2], origin[3]
    first = max(0, -z)
    count = min(windows.length, voxels - z) - first if 0 <= x < planes and 0 <= y < lines else 0
    return first, max(0, count), origin[0] * planes + x, y * voxels + z + first


@called
def gather_line(line: Any, tensors: Any, windows: Windows, tile: int, x: int, y: int) -> None:
    vectors, area = windows.step // LANES, windows.sides[1] * windows.sides[2]
    for segment in range(windows.origins.shape[1]):
        first, count, plane, voxel = _inside(windows, tile, segment, x, y)
        out = line + segment * windows.length * vectors
        for index in range(first * vectors):
            out[index] = zero()
        for index in range((first + count) * vectors, windows.length * vectors):
            out[index] = zero()
        for move in range(len(windows.moves)):
            tensor = windows.moves[move, 0]
            step = windows.steps[tensor]
            source = moved(rows_of(tensors[tensor], step), windows.moves[move, 1]) + (plane * area + voxel)
            target = moved(with_step(out, windows.step), windows.moves[move, 2]) + first
            if move < vectors:
                for index in range(count):
                    target[index] = source[index]
            else:
                for index in range(count):
                    target[index] += source[index]


@called
def scatter_line(line: Any, gradients: ChildGradients, windows: Windows, tile: int, x: int, y: int) -> None:
    area = windows.sides[1] * windows.sides[2]
    for segment in range(windows.origins.shape[1]):
        first, count, plane, voxel = _inside(windows, tile, segment, x, y)
        tensors = gradients.shared
        if plane < gradients.stop_own:
            tensors, plane = gradients.own, plane - gradients.first_own
        for move in range(len(windows.moves)):
            tensor = windows.moves[move, 0]
            step = windows.steps[tensor]
            target = moved(rows_of(tensors[tensor], step), windows.moves[move, 1]) + (plane * area + voxel)
            source = moved(with_step(line, windows.step), windows.moves[move, 2]) + (segment * windows.length + first)
            for index in range(count):
                target[index] += source[index]
