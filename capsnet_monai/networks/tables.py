"""Tables of layers, from which every network is built."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

Table = Sequence[Sequence[Any]]
LayerBuilder = Callable[[str, Sequence[int], Sequence[int], int, int], nn.Module]


def build_layers(table: Table, first_sizes: Mapping[str, int], build: LayerBuilder) -> nn.ModuleList:
    """One layer for each row of (kind, *sizes, kernel, iterations), with the types that an "up" row's join adds.

    Args:
        first_sizes: the names of the sizes, ``types`` first, and their values for the capsules that enter the table.
        build: takes the kind, the children's sizes, the parents' sizes, the kernel and the iterations.
    """
    layers = nn.ModuleList()
    children = list(first_sizes.values())
    skips: list[list[int]] = []
    for index, row in enumerate(table):
        try:
            if len(row) != len(children) + 3 or row[0] not in ("same", "down", "up"):
                raise ValueError(f'a row is ("same", "down" or "up", {", ".join(first_sizes)}, kernel, iterations).')
            kind, *parents, kernel, iterations = row
            layers.append(build(kind, children, parents, kernel, iterations))
            if kind == "down":
                skips.append(children)
            elif kind == "up":
                if not skips:
                    raise ValueError('it has no "down" row to be joined with.')
                skip = skips.pop()
                if skip[1:] != parents[1:]:
                    raise ValueError(f"it is joined with capsules of {skip[1]} components, so it needs that many.")
                parents[0] += skip[0]
        except ValueError as error:
            raise ValueError(f"layers[{index}] is {row!r}, but {error}") from None
        children = parents
    if skips:
        raise ValueError(f'layers needs {len(skips)} more "up" row(s) to return to the size of the input.')
    return layers


def crop_like(upsampled: Tensor, skip: Tensor) -> Tensor:
    """An odd side was rounded up on the way down, and comes back one voxel too long."""
    for axis in range(3, skip.dim()):
        if (
            torch.jit.is_tracing() or upsampled.shape[axis] != skip.shape[axis]
        ):  # a needless crop costs a copy backwards
            upsampled = upsampled.narrow(axis, 0, skip.shape[axis])
    return upsampled
