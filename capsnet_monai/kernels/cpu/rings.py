"""Move a row of matrix capsules into a ring, and its gradient out of one. ``packing`` explains the ring."""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.lanes import LANES, called, inlined, rows_of


class Ring(NamedTuple):
    rows: np.ndarray
    tensors: Any  # two of (batch · y, types, components, x), whose types follow each other in the ring
    height: int  # of those
    before: int  # the padding


@inlined
def _fill_line(line: np.ndarray, pixels: np.ndarray, step: int) -> None:
    whole = len(pixels) // LANES if step == 1 else 0
    for index in range(whole):
        rows_of(line, LANES)[index] = rows_of(pixels, LANES)[index]
    for index in range(whole * LANES, -(-len(pixels) // step)):
        line[np.uintp(index)] = pixels[np.uintp(index * step)]


@inlined
def _add_line(line: np.ndarray, pixels: np.ndarray, step: int) -> None:
    whole = len(pixels) // LANES if step == 1 else 0
    for index in range(whole):
        rows_of(pixels, LANES)[index] += rows_of(line, LANES)[index]
    for index in range(whole * LANES, -(-len(pixels) // step)):
        pixels[np.uintp(index * step)] += line[np.uintp(index)]


@called
def move_row(ring: Ring, image: int, row: int, back: bool) -> None:
    """Put that padded row in its place. With ``back``, add what is there to the tensors, and leave zeros."""
    phases = ring.rows[row % len(ring.rows)]
    step = len(phases)
    for phase_y in range(step):
        y = row * step + phase_y - ring.before
        is_inside = 0 <= y < ring.height
        for x in range(step if is_inside else 0):
            column, phase_x = divmod(x + ring.before, step)
            plane = 0
            for tensor in ring.tensors:
                for child in range(tensor.shape[1]):
                    for component in range(tensor.shape[2]):
                        line = phases[phase_y, phase_x, plane, column:]
                        pixels = tensor[image * ring.height + y, child, component, x:]
                        if back:
                            _add_line(line, pixels, step)
                        else:
                            _fill_line(line, pixels, step)
                        plane += 1
        if back or not is_inside:
            phases[phase_y].fill(0)
