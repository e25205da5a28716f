"""A layer of vector capsules, one tile at a time: vote, and route while the votes are in the cache.

``networks.layers`` is the definition. Votes are computed with their components in the lanes, and routed with voxels in
the lanes.
"""

from typing import NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.convolution_tiles import (
    Gradients,
    Layer,
    Scratch,
    convolve,
    convolve_backwards,
    pack,
)
from capsnet_monai.kernels.cpu.dynamic_routing import Routing, route, route_backwards
from capsnet_monai.kernels.cpu.lanes import (
    LANES,
    called,
    compiled,
    inlined,
    moved,
    rows_of,
    square,
    square_at,
    store_square_at,
    transposed,
    zero,
)


class Memory(NamedTuple):
    """What one thread works in."""

    scratch: Scratch
    votes: np.ndarray
    routing: Routing
    parents: np.ndarray  # (LANES, size), with their components in the lanes


@called
def _turn_votes(votes: np.ndarray, voxels: np.ndarray, columns: np.ndarray, routed: np.ndarray, back: bool) -> None:
    """Move the votes at the first ``LANES`` of those voxels into the routing's lanes, or back."""
    for index, column in enumerate(columns):
        for child in range(len(routed)):
            by_voxel = moved(rows_of(votes, LANES), column) + child
            by_component = rows_of(routed[child], LANES) + index * LANES
            if back:
                store_square_at(by_voxel, voxels, transposed(square(by_component, 0)))
            else:
                by_component[0] = transposed(square_at(by_voxel, voxels))


@called
def _store(out: np.ndarray, targets: np.ndarray, parents: np.ndarray, voxels: np.ndarray, size: int) -> None:
    for first in range(0, size, LANES):
        moved(rows_of(voxels, voxels.shape[1]), first)[0] = transposed(square(rows_of(parents, LANES), first))
    for lane in range(LANES):
        if targets[lane] >= 0:
            _copy(out[targets[lane] * size :], voxels[lane], size)


@called
def _fetch(source: np.ndarray, targets: np.ndarray, parents: np.ndarray, voxels: np.ndarray, size: int) -> None:
    for lane in range(LANES):
        if targets[lane] >= 0:
            _copy(voxels[lane], source[targets[lane] * size :], size)
        else:
            for index in range(voxels.shape[1] // LANES):
                rows_of(voxels[lane], LANES)[index] = zero()
    for first in range(0, size, LANES):
        rows_of(parents, LANES)[first] = transposed(square(moved(rows_of(voxels, voxels.shape[1]), first), 0))


@inlined
def _copy(out: np.ndarray, source: np.ndarray, size: int) -> None:
    for index in range(size // LANES):
        rows_of(out, LANES)[index] = rows_of(source, LANES)[index]
    for index in range(size - size % LANES, size):
        out[np.uintp(index)] = source[np.uintp(index)]


@compiled
def forward_tiles(out: np.ndarray, kept: np.ndarray, layer: Layer, memory: Memory, first: int, stop: int) -> None:
    """Write those tiles' parents to ``out``, and their votes to ``kept`` unless that is empty."""
    convolution, scratch, routing = layer.convolution, memory.scratch, memory.routing
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else memory.votes
        pack(layer.tensors, convolution.windows, convolution.packing, scratch.packing, scratch.packed, tile)
        convolve(votes, layer.weights, convolution.products, convolution.mixing, scratch)
        for voxel in range(0, len(layer.voxels), LANES):
            _turn_votes(votes, layer.voxels[voxel:], layer.columns, routing.votes, np.False_)
            route(routing, layer.bias)
            _store(out, layer.targets[tile, voxel:], routing.terms[-1, 1], memory.parents, len(layer.bias))


@compiled
def backward_tiles(
    gradients: Gradients,
    of_bias: np.ndarray,
    of_out: np.ndarray,
    kept: np.ndarray,
    layer: Layer,
    transposed_weights: np.ndarray,
    memory: Memory,
    detach_coupling: bool,
    first: int,
    stop: int,
) -> None:
    """Add to the gradients what those tiles contribute. Votes that were not kept are computed again."""
    convolution, scratch, routing = layer.convolution, memory.scratch, memory.routing
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else memory.votes
        pack(layer.tensors, convolution.windows, convolution.packing, scratch.packing, scratch.packed, tile)
        if not kept.size:
            convolve(votes, layer.weights, convolution.products, convolution.mixing, scratch)
        for voxel in range(0, len(layer.voxels), LANES):
            _turn_votes(votes, layer.voxels[voxel:], layer.columns, routing.votes, np.False_)
            route(routing, layer.bias)
            _fetch(of_out, layer.targets[tile, voxel:], routing.terms[-1, 0], memory.parents, len(layer.bias))
            route_backwards(routing, of_bias, detach_coupling)
            _turn_votes(memory.votes, layer.voxels[voxel:], layer.columns, routing.votes, np.True_)
        convolve_backwards(gradients, memory.votes, transposed_weights, convolution, scratch, tile, tile == first)
