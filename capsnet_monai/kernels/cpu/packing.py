"""Lay out capsules so that a plain, strided or transposed filter is one list of offsets.

Children are packed as (batch · rows, phases, types, components, pitch) with zeros around them. A strided filter reads
stride² phases, each holding every stride-th pixel. A transposed one writes stride² phases of its output, each with
taps of its own. Either way, neighbouring pixels of a phase read neighbouring numbers.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from capsnet_monai.kernels.cpu.memory import aligned_empty, aligned_zeros


class Packing:
    def __init__(self, shape: Sequence[int], kernel_size: int, stride: int, transposed: bool, lanes: int) -> None:
        self.shape = tuple(shape)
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
        self.rows = self.height + self.halo
        self.phase_size = self.types * self.components * self.pitch
        self.row_size = self.down**2 * self.phase_size

        pairs = [list(itertools.product(in_y, in_x)) for in_y, in_x in itertools.product(taps, repeat=2)]
        self.kernel_index = torch.tensor([[ky * kernel_size + kx for (ky, _), (kx, _) in phase] for phase in pairs])
        self.offsets = torch.tensor([[self._offset(dy, dx) for (_, dy), (_, dx) in phase] for phase in pairs])

    def _offset(self, dy: int, dx: int) -> int:
        (row, phase_y), (column, phase_x) = divmod(dy + self.before, self.down), divmod(dx + self.before, self.down)
        return row * self.row_size + (phase_y * self.down + phase_x) * self.phase_size + column

    def zeros(self) -> Tensor:
        sizes = self.batch, self.rows, self.down, self.down, self.types, self.components, self.pitch
        return torch.from_numpy(aligned_zeros(*sizes))

    def pack(self, capsules: Tensor) -> Tensor:
        packed = self.zeros()
        for place, part in self._places(packed, capsules):
            place.copy_(part)
        return packed

    def unpack(self, packed: Tensor) -> Tensor:
        capsules = new_by_rows(self.shape)
        for place, part in self._places(packed, capsules):
            part.copy_(place)
        return capsules

    def _places(self, packed: Tensor, capsules: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for y, x in itertools.product(range(self.down), repeat=2):
            part = capsules[..., y :: self.down, x :: self.down].permute(0, 3, 1, 2, 4)
            (row, phase_y), (column, phase_x) = divmod(y + self.before, self.down), divmod(x + self.before, self.down)
            yield packed[:, row : row + part.shape[1], phase_y, phase_x, :, :, column : column + part.shape[4]], part


def new_by_rows(shape: Sequence[int], like: Tensor | None = None) -> Tensor:
    """Empty capsules of that shape, stored as the kernels write them: (batch, y, types, components, x)."""
    stored = [shape[axis] for axis in (0, 3, 1, 2, 4)]
    return (torch.from_numpy(aligned_empty(*stored)) if like is None else like.new_empty(stored)).permute(0, 2, 3, 1, 4)
