"""The sizes of one call of a layer of vector capsules. A plain convolution has one child and one parent."""

from typing import NamedTuple

from torch import Tensor


class Sizes(NamedTuple):
    batch: int
    children: int  # that vote: one, if the types are summed first
    size: int  # of a child
    space: tuple[int, ...]
    parents: int
    components: int  # of a parent
    kernel: int
    stride: int
    transposed: bool
    types: tuple[int, int]  # in each of the two tensors that hold the children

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
    def of(
        cls,
        children: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: int,
        transposed: bool,
        iterations: int = 3,
        skipped: Tensor | None = None,
    ) -> "Sizes":
        batch, own, size, *space = children.shape
        types = 0 if skipped is None else int(skipped.shape[1]), int(own)
        # One iteration couples all children alike, and the convolution is linear, so one pass serves their sum.
        voting = 1 if iterations == 1 else sum(types)
        parents, components, kernel = int(bias.shape[0]), int(bias.shape[1]), int(weight.shape[-1])
        return cls(batch, voting, int(size), tuple(space), parents, components, kernel, stride, transposed, types)
