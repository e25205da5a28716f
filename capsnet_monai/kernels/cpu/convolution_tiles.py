"""A convolution on one tile, and its derivative. ``axes`` explains packing, groups and outputs.

A *row* of a matrix product is one child at one place of the tile. The result's columns are computed a *panel* of a few
vectors at a time, so that their products stay in the cache until they are mixed.
"""

from typing import Any, NamedTuple

import numpy as np

from capsnet_monai.kernels.cpu.lanes import LANES, called, inlined, moved, rows_of, zero
from capsnet_monai.kernels.cpu.mixing import (
    Stage,
    StageMemory,
    mix_grid,
    mix_plane,
    unmix_grid,
    unmix_plane,
    unmixed_plane,
)
from capsnet_monai.kernels.cpu.pairs import pair_up
from capsnet_monai.kernels.cpu.products import multiply
from capsnet_monai.kernels.cpu.windows import ChildGradients, Windows, gather_line, scatter_line


class Products(NamedTuple):
    """Offsets, in numbers."""

    rows: np.ndarray  # (rows): into the packed children
    taps: np.ndarray  # (groups, depth): from there to the numbers that a group multiplies
    tap_vectors: np.ndarray  # every LANES-th of those
    groups: np.ndarray  # (groups of a plane): into that plane of products
    columns: np.ndarray  # (columns of a panel): from there to each column
    vectors: np.ndarray  # every LANES-th of those
    steps: np.ndarray  # multiples of LANES: from there to each row, and from a group's weights to each tap's
    weights: np.ndarray  # (vectors of all columns): into the weights
    transposed_weights: np.ndarray  # (vectors of the depth): from a group's transposed weights
    paired: bool  # whether the factors are rounded to bfloat16
    row_pairs: int  # the distance of two packed rows that form a pair, or 0 if the rows stay float32


class Convolution(NamedTuple):
    windows: Windows
    packing: Stage
    products: Products
    mixing: Stage


class Layer(NamedTuple):
    tensors: Any  # the two that hold the children
    weights: np.ndarray
    bias: np.ndarray
    convolution: Convolution
    voxels: np.ndarray  # these three are the plan's
    columns: np.ndarray
    targets: np.ndarray


class Scratch(NamedTuple):
    packing: StageMemory
    packed: np.ndarray
    mixing: StageMemory
    paired_children: np.ndarray
    paired_products: np.ndarray


class Gradients(NamedTuple):
    children: ChildGradients
    packed: np.ndarray  # empty if that of the children is not needed
    weights: np.ndarray  # laid out as the weights are


@called
def pack(tensors: Any, windows: Windows, stage: Stage, memory: StageMemory, packed: np.ndarray, tile: int) -> None:
    for x in range(stage.planes):
        plane = unmixed_plane(stage, memory, rows_of(packed, LANES), x)
        for y in range(stage.lines):
            gather_line(plane + y * stage.along_y.vectors, tensors, windows, tile, x, y)
        mix_plane(stage, memory, x)
    mix_grid(stage, memory, rows_of(packed, LANES))


@called
def _unpack(gradients: Gradients, windows: Windows, stage: Stage, memory: StageMemory, tile: int) -> None:
    packed = rows_of(gradients.packed, LANES)
    unmix_grid(stage, memory, packed)
    for x in range(stage.planes):
        unmix_plane(stage, memory, x)
        plane = unmixed_plane(stage, memory, packed, x)
        for y in range(stage.lines):
            scatter_line(plane + y * stage.along_y.vectors, gradients.children, windows, tile, x, y)
    for index in range(gradients.packed.size // LANES):
        packed[index] = zero()


@inlined
def _as_factor(values: Any, vectors: int, distance: int, spare: np.ndarray) -> Any:
    if not distance:
        return values
    pair_up(rows_of(spare, LANES), values, vectors, distance)
    return rows_of(spare, LANES)


@called
def convolve(result: np.ndarray, weights: np.ndarray, products: Products, stage: Stage, scratch: Scratch) -> None:
    """From the packed children to ``result``, whose layout the plan's ``voxels`` and ``columns`` give."""
    rows, depth, width = products.steps[: len(products.rows)], products.taps.shape[1], len(products.vectors)
    packed, vectors = rows_of(scratch.packed, LANES), scratch.packed.size // LANES
    left = _as_factor(packed, vectors, np.intp(products.paired), scratch.paired_children)
    for first in range(0, len(products.weights), width):
        grid, columns = moved(rows_of(result, LANES), first // width * stage.size), products.weights[first:][:width]
        group = 0
        for x in range(stage.planes):
            for offset in products.groups:
                out = moved(unmixed_plane(stage, scratch.mixing, grid, x), offset)
                tables = rows, products.vectors[: len(columns)], products.rows, products.taps[group], columns
                multiply(out, left, rows_of(weights, LANES) + group * depth, tables, np.False_, products.paired)
                group += 1
            mix_plane(stage, scratch.mixing, x)
        mix_grid(stage, scratch.mixing, grid)


@called
def convolve_backwards(
    gradients: Gradients,
    of_result: np.ndarray,
    transposed_weights: np.ndarray,
    convolution: Convolution,
    scratch: Scratch,
    tile: int,
    is_first: bool,
) -> None:
    """Add a packed tile's share to the gradients. A thread's first tile overwrites that of the weights."""
    products, stage = convolution.products, convolution.mixing
    rows, taps = products.steps[: len(products.rows)], products.steps[: products.taps.shape[1]]
    width, plane_vectors = len(products.vectors), stage.lines * stage.along_y.vectors
    packed, vectors = rows_of(scratch.packed, LANES), scratch.packed.size // LANES
    children = _as_factor(packed, vectors, products.row_pairs, scratch.paired_children)
    for first in range(0, len(products.weights), width):
        grid, columns = moved(rows_of(of_result, LANES), first // width * stage.size), products.weights[first:][:width]
        unmix_grid(stage, scratch.mixing, grid)
        for x in range(stage.planes):
            unmix_plane(stage, scratch.mixing, x)
            plane = unmixed_plane(stage, scratch.mixing, grid, x)

            right = _as_factor(plane, plane_vectors, LANES * (products.row_pairs > 0), scratch.paired_products)
            for index, offset in enumerate(products.groups):
                group = x * len(products.groups) + index
                out = rows_of(gradients.weights, LANES) + group * len(taps)
                tables = taps, columns, products.taps[group], products.rows, products.vectors
                multiply(out, children, moved(right, offset), tables, not is_first, products.row_pairs > 0)
            if not gradients.packed.size:
                continue

            left = _as_factor(plane, plane_vectors, np.intp(products.paired), scratch.paired_products)
            depth = products.columns[: len(columns) * LANES]
            for index, offset in enumerate(products.groups):
                group = x * len(products.groups) + index
                right = rows_of(transposed_weights[group], LANES) + first * LANES
                tables = products.rows, products.tap_vectors[group], rows, depth, products.transposed_weights
                multiply(
                    rows_of(gradients.packed, LANES), moved(left, offset), right, tables, np.True_, products.paired
                )
    if gradients.packed.size:
        _unpack(gradients, convolution.windows, convolution.packing, scratch.packing, tile)
