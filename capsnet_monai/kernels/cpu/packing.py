"""Lay out matrix capsules so that a plain, strided or transposed filter is one list of offsets.

A thread holds the few rows that the filter reaches in a *ring*, as (rows, phases, phases, planes, pitch) with zeros
around them; a plane is one component of one type. A strided filter reads stride² phases, each holding every stride-th
pixel. A transposed one writes stride² phases of its output, each with taps of its own. Either way, neighbouring pixels
of a phase read neighbouring numbers.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.memory import aligned_empty


class Packing:
    """Where the rows of children of that shape lie in the ring, and where the filter reads them.

    Attributes:
        kernel_index: (phases, taps), each tap's entry in the flattened kernel.
        offsets: (rows, phases, taps), what each tap reads while the output's first row lies at that place of the ring.
    """

    def __init__(self, shape: Sequence[int], kernel_size: int, stride: int, transposed: bool, lanes: int) -> None:
        self.batch, self.types, self.components, height, width = shape
        self.down, self.up = (1, stride) if transposed else (stride, 1)
        self.height, self.width = -(-height // self.down), -(-width // self.down)

        # Along one axis, for each phase of the output: each tap's place in the kernel, and the pixel that it reads.
        margin = (kernel_size - stride) // 2
        if transposed:
            taps = [
                [(k, (phase + margin - k) // stride) for k in range(kernel_size) if (phase + margin - k) % stride == 0]
                for phase in range(stride)
            ]
        else:
            taps = [[(k, k - margin) for k in range(kernel_size)]]
        shifts = [shift for phase in taps for _, shift in phase]
        self.before = -min(shifts)
        self.halo = (max(shifts) + self.before) // self.down

        # An odd number of vectors a line, or the lines would compete for a few sets of the cache.
        self.pitch = lanes * (-(-(self.width + self.halo) // lanes) | 1)
        if self.pitch < lanes * -(-self.width // lanes) + self.halo:
            self.pitch += 2 * lanes
        self.ring_shape = self.halo + 1, self.down, self.down, self.types * self.components, self.pitch

        pairs = np.array([list(itertools.product(*both)) for both in itertools.product(taps, repeat=2)])
        self.kernel_index = pairs[..., 0, 0] * kernel_size + pairs[..., 1, 0]
        (row, phase_y), (column, phase_x) = (np.divmod(pairs[..., axis, 1] + self.before, self.down) for axis in (0, 1))
        rows = (np.arange(self.halo + 1)[:, None, None] + row) % (self.halo + 1)
        self.offsets = ((rows * self.down + phase_y) * self.down + phase_x) * math.prod(self.ring_shape[3:]) + column


def new_by_rows(shape: Sequence[int], like: Tensor | None = None) -> Tensor:
    """Empty capsules of that shape, stored as the kernels write them: (batch, y, types, components, x)."""
    stored = [shape[axis] for axis in (0, 3, 1, 2, 4)]
    return (torch.from_numpy(aligned_empty(*stored)) if like is None else like.new_empty(stored)).permute(0, 2, 3, 1, 4)


def by_rows(capsules: Tensor) -> np.ndarray:
    """As (batch · y, types, components, x). Those of :func:`new_by_rows` are not copied."""
    return capsules.detach().permute(0, 3, 1, 2, 4).contiguous().flatten(0, 1).numpy()
