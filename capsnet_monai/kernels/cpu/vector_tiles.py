"""A layer of vector capsules, one tile at a time: vote, and route while the votes are in the cache.

``networks.layers`` is the definition. Votes are computed with their components in the lanes, and routed with voxels in
the lanes.
"""

from typing import Any, NamedTuple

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
    copy_lanes,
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
    square: np.ndarray  # (LANES, LANES)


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
def _store(out: Any, targets: np.ndarray, parents: Any, voxels: Any, size: int) -> None:
    """Write the parents of the first ``LANES`` targets. ``out`` steps from voxel to voxel."""
    for first in range(0, size, LANES):
        voxels[0] = transposed(square(parents, first))
        for lane in range(LANES):
            if targets[lane] >= 0:
                _copy(moved(out + targets[lane], first), voxels + lane, size - first)


@called
def _fetch(source: Any, targets: np.ndarray, parents: Any, voxels: Any, size: int) -> None:
    for first in range(0, size, LANES):
        for lane in range(LANES):
            voxels[lane] = zero()
            if targets[lane] >= 0:
                _copy(voxels + lane, moved(source + targets[lane], first), size - first)
        parents[first] = transposed(square(voxels, 0))


@inlined
def _copy(out: Any, source: Any, count: int) -> None:
    if count >= LANES:
        out[0] = source[0]
    else:
        copy_lanes(out, source, count)


@compiled
def forward_tiles(out: np.ndarray, kept: np.ndarray, layer: Layer, memory: Memory, first: int, stop: int) -> None:
    """Write those tiles' parents to ``out``, and their votes to ``kept`` unless that is empty."""
    convolution, scratch, routing = layer.convolution, memory.scratch, memory.routing
    parents, size = rows_of(routing.terms[-1, 1], LANES), len(layer.bias)
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else memory.votes
        for column in layer.columns:  # the last voxel may be the spare one, which gets no products
            for child in range(len(routing.votes)):
                moved(rows_of(votes, LANES), column + layer.voxels[-1])[child] = zero()
        pack(layer.tensors, convolution.windows, convolution.packing, scratch.packing, scratch.packed, tile)
        convolve(votes, layer.weights, convolution.products, convolution.mixing, scratch)
        for voxel in range(0, len(layer.voxels), LANES):
            _turn_votes(votes, layer.voxels[voxel:], layer.columns, routing.votes, np.False_)
            route(routing, layer.bias)
            _store(rows_of(out, size), layer.targets[tile, voxel:], parents, rows_of(memory.square, LANES), size)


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
    of_parents, size = rows_of(routing.terms[-1, 0], LANES), len(layer.bias)
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else memory.votes
        pack(layer.tensors, convolution.windows, convolution.packing, scratch.packing, scratch.packed, tile)
        if not kept.size:
            convolve(votes, layer.weights, convolution.products, convolution.mixing, scratch)
        for voxel in range(0, len(layer.voxels), LANES):
            _turn_votes(votes, layer.voxels[voxel:], layer.columns, routing.votes, np.False_)
            route(routing, layer.bias)
            _fetch(rows_of(of_out, size), layer.targets[tile, voxel:], of_parents, rows_of(memory.square, LANES), size)
            route_backwards(routing, of_bias, detach_coupling)
            _turn_votes(memory.votes, layer.voxels[voxel:], layer.columns, routing.votes, np.True_)
        convolve_backwards(gradients, memory.votes, transposed_weights, convolution, scratch, tile, tile == first)
