"""The Matwo layer on tiles of ``LANES`` pixels: filter, vote and route in the cache, and never store the votes.

The backward pass computes a tile's votes again. ``networks.matrix_layers`` is the definition.
"""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.algebra import (
    add_dots,
    add_transposed_product,
    dot,
    scale,
    times_matrix,
    two_weighted_sums,
    weighted_sum,
)
from capsnet_monai.kernels.cpu.dual_routing import Routing, parent_of, route, route_backwards
from capsnet_monai.kernels.cpu.lanes import LANES, compiled, inlined, moved, rows_of, with_step, zero
from capsnet_monai.kernels.cpu.rings import Ring, move_row


class Parameters(NamedTuple):
    """The layer's parameters; or their gradients, with a last axis of ``LANES`` that is summed afterwards."""

    kernel: np.ndarray  # (phases, children, parents, taps)
    pose: np.ndarray  # (children, parents, columns²), with columns of unit length
    appearance: np.ndarray  # (children, parents, columns²)
    bias: np.ndarray  # (children, parents)


class Layout(NamedTuple):
    # Each shape is two tuples whose lengths are the rows and the columns. A length is part of a tuple's type, so
    # numba compiles and caches the kernel for each size of matrix, with the loops over it unrolled.
    pose_shape: Any
    appearance_shape: Any
    starts: np.ndarray  # (parents, 2): where a parent's pose and appearance begin among a child's filtered planes
    taps: np.ndarray  # the packing's offsets into the ring
    capsules: np.ndarray  # offsets of capsules that follow each other in scratch memory
    x_positions: np.ndarray  # (up, padded width): x / width of the output
    iterations: int
    up: int
    height: int
    width: int
    pitch: int


class Scratch(NamedTuple):
    planes: np.ndarray  # (children, parents · components, LANES)
    tile: np.ndarray  # (components, LANES)
    routing: np.ndarray


def routing_rows(children: int, components: int, iterations: int) -> int:
    """An upper bound on the rows that ``_routing_in`` lays out."""
    return (children + 3 * iterations) * components + (3 * iterations + 1) * children + 7 * iterations


@inlined
def _sizes(layout: Layout) -> tuple[int, int]:
    pose_size = len(layout.pose_shape[0]) * len(layout.pose_shape[1])
    return pose_size, pose_size + len(layout.appearance_shape[0]) * len(layout.appearance_shape[1])


@inlined
def _routing_in(memory: np.ndarray, layout: Layout, children: int) -> Routing:
    size, iterations = _sizes(layout)[1], layout.iterations
    votes = rows_of(memory, LANES)
    weights = votes + children * size
    matches = weights + iterations * children
    logits = matches + 2 * iterations * children
    sums = logits + children
    squashing = sums + iterations * size
    terms = squashing + 3 * iterations
    factors = terms + 2 * iterations * size
    return Routing(
        votes, weights, matches, logits, sums, squashing, terms, factors, layout.capsules, children, iterations
    )


@inlined
def _filter(planes: Any, source: Any, kernel: np.ndarray, taps: np.ndarray, size: int) -> None:
    children, parents, count = kernel.shape
    for child in range(children):
        out, own = planes + child * parents * size, source + child * size
        for parent in range(0, parents - 1, 2):
            two_weighted_sums(out + parent * size, size, own, taps, kernel[child, parent:], count)
        if parents % 2:
            weighted_sum(out + (parents - 1) * size, size, own, taps, kernel[child, -1], count, False)


@inlined
def _vote(votes: Any, planes: Any, parameters: Parameters, layout: Layout, parent: int, x: Any, y: Any) -> None:
    """All children's votes for a parent. It adds the bias to their filtered appearances in place."""
    children, parents = parameters.bias.shape
    pose_size, size = _sizes(layout)
    columns = len(layout.pose_shape[1])
    for child in range(children):
        own, vote = planes + child * parents * size, votes + child * size
        pose, appearance = own + layout.starts[parent, 0], own + layout.starts[parent, 1]
        times_matrix(vote, pose, parameters.pose[child, parent], layout.pose_shape, False)
        for row in range(0, pose_size, columns):
            vote[row] += pose[row + columns - 1] * x
            vote[row + 1] += pose[row + columns - 1] * y
        bias = parameters.bias[child, parent]
        for m in range(size - pose_size):
            appearance[m] += bias
        times_matrix(vote + pose_size, appearance, parameters.appearance[child, parent], layout.appearance_shape, False)


@inlined
def _vote_backwards(
    votes: Any, planes: Any, parameters: Parameters, gradients: Parameters, layout: Layout, parent: int, x: Any, y: Any
) -> None:
    """From the votes' gradient, add to that of the matrices and the bias, and replace the parent's planes by theirs."""
    children, parents = parameters.bias.shape
    pose_size, size = _sizes(layout)
    columns = len(layout.pose_shape[1])
    for child in range(children):
        own, vote = planes + child * parents * size, votes + child * size
        pose, appearance = own + layout.starts[parent, 0], own + layout.starts[parent, 1]
        add_transposed_product(rows_of(gradients.pose[child, parent], LANES), pose, vote, layout.pose_shape)
        times_matrix(pose, vote, parameters.pose[child, parent], layout.pose_shape, True)
        for row in range(0, pose_size, columns):
            pose[row + columns - 1] += vote[row] * x + vote[row + 1] * y

        of_matrix = rows_of(gradients.appearance[child, parent], LANES)
        add_transposed_product(of_matrix, appearance, vote + pose_size, layout.appearance_shape)
        times_matrix(appearance, vote + pose_size, parameters.appearance[child, parent], layout.appearance_shape, True)
        of_bias = zero()
        for m in range(size - pose_size):
            of_bias += appearance[m]
        rows_of(gradients.bias[child, parent], LANES)[0] += of_bias


@inlined
def _filter_backwards(
    planes: Any,
    source: Any,
    of_source: Any,
    kernel: np.ndarray,
    of_kernel: np.ndarray,
    taps: np.ndarray,
    layout: Layout,
) -> None:
    children, parents, count = kernel.shape
    size = _sizes(layout)[1]
    for child in range(children):
        own, paired, blocked = planes + child * parents * size, parents - parents % 2, count - count % 4
        for parent in range(0, paired, 2):
            of_taps = rows_of(of_kernel[child, parent], count * LANES)
            both = with_step(own + parent * size, size * LANES)
            for tap in range(0, blocked, 4):
                add_dots(moved(of_taps, tap * LANES), both, source + child * size, taps[tap:], size)
        for tap in range(count):
            read = moved(source + child * size, taps[tap])
            for parent in range(paired if tap < blocked else 0, parents):
                rows_of(of_kernel[child, parent], LANES)[tap] += dot(own + parent * size, read, size)
            out = moved(of_source + child * size, taps[tap])
            weighted_sum(out, size, own, layout.capsules, kernel[child, :, tap], parents, True)


@inlined
def _place(layout: Layout, row: int, phase: int, column: int) -> tuple[int, int, Any, Any]:
    """A tile's row and first column in the output, and its coordinates."""
    phase_y, phase_x = divmod(phase, layout.up)
    x_position = moved(rows_of(layout.x_positions[phase_x], LANES), column)[0]
    y_position = zero() + (row % layout.height * layout.up + phase_y) / (layout.height * layout.up)
    return row * layout.up + phase_y, column * layout.up + phase_x, x_position, y_position


@inlined
def _advance(ring: Ring, layout: Layout, row: int, first: int) -> int:
    """Bring in what the filter reads for that row, and return where that starts in the ring."""
    (image, y), halo = divmod(row, layout.height), len(layout.taps) - 1
    for ahead in range(halo if y and row > first else 0, halo + 1):
        move_row(ring, image, y + ahead, np.False_)
    return y % (halo + 1)


@inlined
def _retire(of_ring: Ring, layout: Layout, row: int, stop: int) -> None:
    """Pass on the gradient of what the filter does not read after that row."""
    image, y = divmod(row, layout.height)
    for ahead in range(1 if y + 1 < layout.height and row + 1 < stop else len(layout.taps)):
        move_row(of_ring, image, y + ahead, np.True_)


@compiled
def forward_rows(
    ring: Ring, out: np.ndarray, parameters: Parameters, layout: Layout, scratch: Scratch, first: int, stop: int
) -> None:
    """Fill ``out``, (batch · height, parents, components, width), for those rows of each phase."""
    children, parents = parameters.bias.shape
    pose_size, size = _sizes(layout)
    planes, routing = rows_of(scratch.planes, LANES), _routing_in(scratch.routing, layout, children)
    result = parent_of(routing, layout.iterations - 1, size)
    for row in range(first, stop):
        phase_taps = layout.taps[_advance(ring, layout, row, first)]
        for column in range(0, layout.width, LANES):
            lanes = min(LANES, layout.width - column)
            for phase in range(layout.up**2):
                out_row, out_column, x, y = _place(layout, row, phase, column)
                source = moved(rows_of(ring.rows, layout.pitch), column)
                _filter(planes, source, parameters.kernel[phase], phase_taps[phase], size)
                for parent in range(parents):
                    _vote(routing.votes, planes, parameters, layout, parent, x, y)
                    route(routing, pose_size, size)
                    target = out[out_row, parent]
                    if layout.up == 1 and lanes == LANES:
                        scale(moved(rows_of(target, layout.width), column), result, 1, size)
                    else:
                        scale(rows_of(scratch.tile, LANES), result, 1, size)
                        for m in range(size):
                            for lane in range(lanes):
                                target[m, np.uintp(out_column + lane * layout.up)] = scratch.tile[m, lane]


@compiled
def backward_rows(
    ring: Ring,
    of_ring: Ring,
    of_out: np.ndarray,
    parameters: Parameters,
    gradients: Parameters,
    layout: Layout,
    scratch: Scratch,
    first: int,
    stop: int,
) -> None:
    """Add to the tensors of ``of_ring`` and ``gradients`` what those rows of the output's gradient contribute."""
    children, parents = parameters.bias.shape
    pose_size, size = _sizes(layout)
    planes, routing = rows_of(scratch.planes, LANES), _routing_in(scratch.routing, layout, children)
    of_result = routing.terms + 2 * (layout.iterations - 1) * size
    for row in range(first, stop):
        phase_taps = layout.taps[_advance(ring, layout, row, first)]
        for column in range(0, layout.width, LANES):
            lanes = min(LANES, layout.width - column)
            for phase in range(layout.up**2):
                out_row, out_column, x, y = _place(layout, row, phase, column)
                source = moved(rows_of(ring.rows, layout.pitch), column)
                kernel, taps = parameters.kernel[phase], phase_taps[phase]
                _filter(planes, source, kernel, taps, size)
                for parent in range(parents):
                    _vote(routing.votes, planes, parameters, layout, parent, x, y)
                    route(routing, pose_size, size)
                    given = of_out[out_row, parent]
                    if layout.up == 1 and lanes == LANES:
                        scale(of_result, moved(rows_of(given, layout.width), column), 1, size)
                    else:
                        for m in range(size):
                            rows_of(scratch.tile, LANES)[m] = zero()  # lanes beyond the image contribute nothing
                            for lane in range(lanes):
                                scratch.tile[m, lane] = given[m, np.uintp(out_column + lane * layout.up)]
                        scale(of_result, rows_of(scratch.tile, LANES), 1, size)
                    route_backwards(routing, pose_size, size)
                    _vote_backwards(routing.votes, planes, parameters, gradients, layout, parent, x, y)
                of_source = moved(rows_of(of_ring.rows, layout.pitch), column)
                _filter_backwards(planes, source, of_source, kernel, gradients.kernel[phase], taps, layout)
        _retire(of_ring, layout, row, stop)
