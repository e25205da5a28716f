"""A layer of vector capsules on tiles of a few dozen places: vote and route while the votes are in the cache.

``networks.layers`` is the definition, and ``vector_plan`` explains places, groups and outputs. Votes are computed with
their components in the lanes, and routed with voxels in the lanes.
"""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.algebra import weighted_sum
from capsnet_monai.kernels.cpu.dynamic_routing import Routing, route, route_backwards
from capsnet_monai.kernels.cpu.lanes import LANES, called, compiled, inlined, moved, rows_of, square, transposed, zero
from capsnet_monai.kernels.cpu.pairs import pair_up
from capsnet_monai.kernels.cpu.products import PANEL, multiply


class Layout(NamedTuple):
    """Offsets, in numbers. A row is one child at one place of a tile."""

    sources: np.ndarray  # (tiles, places): into the packed children
    targets: np.ndarray  # (tiles, outputs, places): into the parents; negative beyond their edge
    taps: np.ndarray  # (groups, taps · components): from a source to the numbers that its votes are made of
    children: np.ndarray  # (children): from a source to each child
    vote_rows: np.ndarray  # (rows): into a group's products
    vote_columns: np.ndarray  # (parents · components): from there to each component
    vote_vectors: np.ndarray  # every LANES-th of those
    tap_vectors: np.ndarray  # (groups, ...): every LANES-th of the taps
    padded_taps: np.ndarray  # (groups, ...): the taps, repeated to a multiple of ROWS
    weight_rows: np.ndarray  # for each of those, into the weights' gradient
    weight_vectors: np.ndarray  # from there to each vector of columns
    groups: np.ndarray  # (groups): of each group's products, or of each output's votes
    mixing: np.ndarray  # (outputs, groups): Winograd's; empty if each group's products are an output's votes
    unmixing: np.ndarray  # its transpose


class Scratch(NamedTuple):
    rows: np.ndarray  # (rows): offsets into the packed children
    products: np.ndarray  # (groups, panels · rows · PANEL)
    votes: np.ndarray  # (outputs, panels · rows · PANEL)
    voxels: np.ndarray  # (LANES, size): parents with their components in the lanes
    pairs: np.ndarray  # (panels · rows · PANEL): a group's gradient in bfloat16
    routing: Routing


class Factors(NamedTuple):
    """What the votes are made of, or in the backward pass, what the votes' gradient is multiplied by."""

    children: np.ndarray  # packed
    weights: np.ndarray  # (groups, panels, depth, PANEL); transposed for the backward pass
    paired_children: bool  # along their components for the votes, and along their types for the backward pass
    paired_weights: bool


class Planes(NamedTuple):
    """A sparse matrix that makes each plane from planes of the source, line by line."""

    starts: np.ndarray  # (planes + 1): where each plane's terms begin
    offsets: np.ndarray  # (terms): into the source
    weights: np.ndarray  # (terms)
    places: np.ndarray  # (planes): offsets into the result
    vectors: int  # in a line
    source_step: int
    step: int


@compiled
def combine_planes(out: np.ndarray, source: np.ndarray, planes: Planes, first: int, stop: int) -> None:
    for line in range(first, stop):
        read = moved(rows_of(source, LANES), line * planes.source_step)
        for plane, place in enumerate(planes.places):
            start, terms = planes.starts[plane], planes.starts[plane + 1] - planes.starts[plane]
            written = moved(rows_of(out, LANES), place + line * planes.step)
            weighted_sum(written, planes.vectors, read, planes.offsets[start:], planes.weights[start:], terms, False)


@inlined
def _find_rows(rows: np.ndarray, layout: Layout, tile: int) -> None:
    row = 0
    for source in layout.sources[tile]:
        for child in layout.children:
            rows[row] = source + child
            row += 1


@called
def _mix(out: np.ndarray, source: np.ndarray, matrix: np.ndarray, offsets: np.ndarray) -> None:
    for first in range(0, out.shape[1], 32 * LANES):  # in stretches that stay in the cache
        count = min(32, (out.shape[1] - first) // LANES)
        for index in range(len(matrix)):
            written, read = moved(rows_of(out[index], LANES), first), moved(rows_of(source, LANES), first)
            weighted_sum(written, count, read, offsets, matrix[index], matrix.shape[1], False)


@called
def _vote(votes: np.ndarray, voting: Factors, layout: Layout, scratch: Scratch) -> None:
    products = scratch.products if layout.mixing.size else votes
    for group in range(len(layout.groups)):
        out, right = rows_of(products[group], LANES), rows_of(voting.weights[group], LANES)
        tables = layout.vote_rows, layout.vote_vectors, scratch.rows, layout.taps[group]
        multiply(out, rows_of(voting.children, LANES), right, tables, np.False_, voting.paired_weights)
    if layout.mixing.size:
        _mix(votes, products, layout.mixing, layout.groups)


@called
def _turn_votes(votes: np.ndarray, first: int, layout: Layout, routing: Routing, back: bool) -> None:
    """Move the votes at ``LANES`` places from ``first`` on into the routing's lanes, or back."""
    children = len(layout.children)
    for child in range(children):
        by_place = moved(rows_of(votes, children * PANEL), (first * children + child) * PANEL)
        by_component = rows_of(routing.votes[child], LANES)
        for index, column in enumerate(layout.vote_vectors):
            stored, routed = moved(by_place, column), by_component + index * LANES
            out, source = (stored, routed) if back else (routed, stored)
            out[0] = transposed(square(source, 0))


@called
def _store(out: np.ndarray, targets: np.ndarray, parents: np.ndarray, voxels: np.ndarray, size: int) -> None:
    for first in range(0, size, LANES):
        moved(rows_of(voxels, voxels.shape[1]), first)[0] = transposed(square(rows_of(parents, LANES), first))
    for lane in range(LANES):
        if targets[lane] >= 0:
            _copy(out[targets[lane] :], voxels[lane], size)


@called
def _fetch(source: np.ndarray, targets: np.ndarray, parents: np.ndarray, voxels: np.ndarray, size: int) -> None:
    for lane in range(LANES):
        if targets[lane] >= 0:
            _copy(voxels[lane], source[targets[lane] :], size)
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
def forward_tiles(
    out: np.ndarray,
    kept: np.ndarray,
    voting: Factors,
    bias: np.ndarray,
    layout: Layout,
    scratch: Scratch,
    first: int,
    stop: int,
) -> None:
    """Write those tiles' parents to ``out``, and their votes to ``kept`` unless that is empty."""
    routing, (_, outputs, places) = scratch.routing, layout.targets.shape
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else scratch.votes
        _find_rows(scratch.rows, layout, tile)
        _vote(votes, voting, layout, scratch)
        for output in range(outputs):
            for place in range(0, places, LANES):
                _turn_votes(votes[output], place, layout, routing, np.False_)
                route(routing, bias)
                _store(out, layout.targets[tile, output, place:], routing.terms[-1, 1], scratch.voxels, len(bias))


class Gradients(NamedTuple):
    packed: np.ndarray  # of the packed children from ``origin`` on; empty if it is not needed
    origin: int
    weights: np.ndarray  # (groups, panels, padded taps, PANEL)
    bias: np.ndarray  # (parents · components, LANES), summed afterwards


@inlined
def _as_factor(values: np.ndarray, paired: bool, distance: int, spare: np.ndarray) -> Any:
    if paired:
        pair_up(spare, values, distance, distance > 1)
    return rows_of(spare if paired else values, LANES)


@called
def _vote_backwards(
    gradients: Gradients, of_products: np.ndarray, group: int, back: Factors, layout: Layout, scratch: Scratch
) -> None:
    out, left = rows_of(gradients.weights[group], LANES), rows_of(back.children, LANES)
    right = _as_factor(of_products, back.paired_children, np.intp(PANEL), scratch.pairs)
    tables = layout.weight_rows, layout.weight_vectors, layout.padded_taps[group], scratch.rows
    multiply(out, left, right, tables, np.True_, back.paired_children)
    if gradients.packed.size:
        out, right = moved(rows_of(gradients.packed, LANES), -gradients.origin), rows_of(back.weights[group], LANES)
        left = _as_factor(of_products, back.paired_weights, np.intp(1), scratch.pairs)
        tables = scratch.rows, layout.tap_vectors[group], layout.vote_rows, layout.vote_columns
        multiply(out, left, right, tables, np.True_, back.paired_weights)


@compiled
def backward_tiles(
    gradients: Gradients,
    of_out: np.ndarray,
    kept: np.ndarray,
    voting: Factors,
    back: Factors,
    bias: np.ndarray,
    layout: Layout,
    scratch: Scratch,
    detach_coupling: bool,
    first: int,
    stop: int,
) -> None:
    """Add to the gradients what those tiles contribute. Votes that were not kept are computed again."""
    routing, (_, outputs, places) = scratch.routing, layout.targets.shape
    of_products = scratch.products if layout.mixing.size else scratch.votes
    for tile in range(first, stop):
        votes = kept[tile] if kept.size else scratch.votes
        _find_rows(scratch.rows, layout, tile)
        if not kept.size:
            _vote(votes, voting, layout, scratch)
        for output in range(outputs):
            for place in range(0, places, LANES):
                _turn_votes(votes[output], place, layout, routing, np.False_)
                route(routing, bias)
                _fetch(of_out, layout.targets[tile, output, place:], routing.terms[-1, 0], scratch.voxels, len(bias))
                route_backwards(routing, gradients.bias, detach_coupling)
                _turn_votes(scratch.votes[output], place, layout, routing, np.True_)
        if layout.mixing.size:
            _mix(of_products, scratch.votes, layout.unmixing, layout.groups)
        for group in range(len(layout.groups)):
            _vote_backwards(gradients, of_products[group], group, back, layout, scratch)
