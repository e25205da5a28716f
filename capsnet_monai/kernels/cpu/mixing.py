"""Multiply lines of vectors by a small sparse matrix, as Winograd's method does with inputs, weights and products."""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.algebra import weighted_sum
from capsnet_monai.kernels.cpu.lanes import LANES, called, compiled, inlined, moved, rows_of
from capsnet_monai.kernels.cpu.memory import aligned_zeros
from capsnet_monai.kernels.cpu.pairs import pair_up

# The vectors of each line that are mixed at once. They stay in the first cache.
STRETCH = 32


class Mixing(NamedTuple):
    """A matrix by rows, for lines that follow each other in memory."""

    starts: np.ndarray  # (rows + 1): where each row's terms begin
    offsets: np.ndarray  # (terms): of the source's lines, in numbers
    weights: np.ndarray  # (terms)
    vectors: int  # in a line


def mixing_of(matrix: np.ndarray, vectors: int) -> Mixing:
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return Mixing(starts, columns * vectors * LANES, matrix[rows, columns].astype(np.float32), vectors)


@inlined
def _mix_line(out: Any, source: Any, mixing: Mixing, row: int, vectors: int) -> None:
    start, stop = mixing.starts[row], mixing.starts[row + 1]
    weighted_sum(out, vectors, source, mixing.offsets[start:], mixing.weights[start:], stop - start, False)


@called
def mix(out: Any, source: Any, mixing: Mixing) -> None:
    for first in range(0, mixing.vectors, STRETCH):
        vectors = min(STRETCH, mixing.vectors - first)
        for row in range(len(mixing.starts) - 1):
            _mix_line(out + (row * mixing.vectors + first), source + first, mixing, row, vectors)


@compiled
def mix_each(out: np.ndarray, source: np.ndarray, mixing: Mixing, paired: bool, first: int, stop: int) -> None:
    """Mix each item of ``source`` into that of ``out``, for those of all the items' lines."""
    for line in range(first, stop):
        item, row = divmod(line, len(mixing.starts) - 1)
        written = rows_of(out, LANES) + line * mixing.vectors
        _mix_line(written, rows_of(source[item], LANES), mixing, row, mixing.vectors)
        if paired:
            pair_up(written, written, mixing.vectors, np.intp(LANES))


class Stage(NamedTuple):
    """Mixes a grid of lines along y, one plane at a time, and then along x; or only along x; or not at all."""

    along_y: Mixing  # without rows if the lines stay as they are
    along_x: Mixing
    back_along_y: Mixing  # the transposes, for gradients
    back_along_x: Mixing
    planes: int  # before mixing
    lines: int  # of a plane, before mixing
    size: int  # of the mixed grid, in numbers


class StageMemory(NamedTuple):
    lines: np.ndarray  # one plane before it is mixed along y
    planes: np.ndarray  # the grid before it is mixed along x


def stage_of(along_x: np.ndarray, along_y: np.ndarray, mixed_axes: int, vectors: int) -> Stage:
    x, y = (matrix if mixed_axes > axis else matrix[:0, :0] for axis, matrix in enumerate((along_x, along_y)))
    plane = len(along_y) * vectors
    mixings = mixing_of(y, vectors), mixing_of(x, plane), mixing_of(y.T, vectors), mixing_of(x.T, plane)
    return Stage(*mixings, along_x.shape[1], along_y.shape[1], len(along_x) * plane * LANES)


def memory_for(stage: Stage) -> StageMemory:
    sizes = ((len(back.starts) - 1) * back.vectors * LANES for back in (stage.back_along_y, stage.back_along_x))
    return StageMemory(*map(aligned_zeros, sizes))


@inlined
def unmixed_plane(stage: Stage, memory: StageMemory, grid: Any, plane: int) -> Any:
    """Where that plane lies before it is mixed into ``grid``, or after it is unmixed from there."""
    if memory.lines.size:
        return rows_of(memory.lines, LANES)
    return (rows_of(memory.planes, LANES) if memory.planes.size else grid) + plane * stage.along_x.vectors


@inlined
def mix_plane(stage: Stage, memory: StageMemory, plane: int) -> None:
    mixed = moved(rows_of(memory.planes, LANES), plane * stage.along_x.vectors * LANES)
    mix(mixed, rows_of(memory.lines, LANES), stage.along_y)


@inlined
def mix_grid(stage: Stage, memory: StageMemory, grid: Any) -> None:
    mix(grid, rows_of(memory.planes, LANES), stage.along_x)


@inlined
def unmix_grid(stage: Stage, memory: StageMemory, grid: Any) -> None:
    mix(rows_of(memory.planes, LANES), grid, stage.back_along_x)


@inlined
def unmix_plane(stage: Stage, memory: StageMemory, plane: int) -> None:
    mixed = moved(rows_of(memory.planes, LANES), plane * stage.along_x.vectors * LANES)
    mix(rows_of(memory.lines, LANES), mixed, stage.back_along_y)
