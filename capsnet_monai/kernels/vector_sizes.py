"""The sizes of one call of a layer of vector capsules."""

from typing import NamedTuple

from torch import Tensor


class Sizes(NamedTuple):
    batch: int
    children: int
    size: int  # of a child
    space: tuple[int, ...]
    parents: int
    components: int  # of a parent
    kernel: int
    stride: int
    transposed: bool

    @property
    def out_space(self) -> tuple[int, ...]:
        return tuple(side * self.stride if self.transposed else -(-side // self.stride) for side in self.space)

    @property
    def out_size(self) -> int:
        return self.parents * self.components

    @property
    def weight_shape(self) -> tuple[int, ...]:
        channels = (self.size, self.out_size) if self.transposed else (self.out_size, self.size)
        return *channels, *[self.kernel] * len(self.space)

    @classmethod
    def of(cls, children: Tensor, weight: Tensor, bias: Tensor, stride: int, transposed: bool) -> "Sizes":
        batch, types, size, *space = children.shape
        parents, components, kernel = int(bias.shape[0]), int(bias.shape[1]), int(weight.shape[-1])
        return cls(batch, int(types), int(size), tuple(space), parents, components, kernel, stride, transposed)
