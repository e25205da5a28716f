"""Turn a plain, strided or transposed convolution, in 2D or 3D, into tables of offsets.

Capsules are stored as (batch, x, y, z, types, components). The children are *packed*: padded with zeros and, for
Winograd's method, transformed along x. At each *place* of the packed children, several *groups* of weights are applied,
each to its own taps, which yields the votes of several *output* voxels:

| Convolution | Groups | Outputs |
|---|---|---|
| Transposed | One for each phase of the stride | The same |
| Stride 1, kernel 3 or 5 | One for each of Winograd's points | Four along x, each a mix of the groups |
| Any other | One | One |
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.products import PANEL, ROWS
from capsnet_monai.kernels.cpu.vector_tiles import Layout, Planes
from capsnet_monai.kernels.cpu.winograd import OUTPUTS, POINTS, winograd
from capsnet_monai.kernels.vector_sizes import Sizes

# Votes are kept for the backward pass, unless they are so many and each takes so few products to compute again.
LARGE_VOTES = 2**23
CHEAP_PRODUCTS = 256


class Axis(NamedTuple):
    """The convolution along one axis."""

    packing: sparse.csr_array  # (packed side, side)
    before: int  # the padding, if that is all that packing does
    places: np.ndarray  # in the packed children
    taps: np.ndarray  # (groups, taps): from a place
    kernels: np.ndarray  # (groups, taps, kernel): each tap's weight, as a mix of the kernel's
    outputs: int  # for each place


def _padded(side: int, before: int, places: np.ndarray, taps: np.ndarray, kernels: np.ndarray) -> Axis:
    packed_side = max(before + side, places[-1] + taps.max() + 1)
    return Axis(sparse.eye_array(packed_side, side, k=-before, format="csr"), before, places, taps, kernels, len(taps))


def _plain(side: int, kernel: int, stride: int) -> Axis:
    return _padded(side, kernel // 2, np.arange(0, side, stride), np.arange(kernel)[None], np.eye(kernel)[None])


def _transposed(side: int, kernel: int, stride: int) -> Axis:
    """Output n · stride + phase reads child n + shift with the kernel's entry phase + margin - shift · stride."""
    margin, phases = (kernel - stride) // 2, np.arange(stride)[:, None]
    shifts = (phases + margin) // stride - np.arange(-(-kernel // stride))
    entries = phases + margin - shifts * stride
    return _padded(side, -shifts.min(), np.arange(side), shifts - shifts.min(), entries[..., None] == np.arange(kernel))


def _by_winograd(side: int, kernel: int) -> Axis:
    of_line, of_kernel, _ = winograd(kernel)
    blocks, points = -(-side // OUTPUTS), len(of_line)
    windows = [sparse.eye_array(points, OUTPUTS * blocks + kernel, k=OUTPUTS * block) for block in range(blocks)]
    packing = sparse.vstack([sparse.csr_array(of_line) @ window for window in windows], "csr")
    packing = packing[:, kernel // 2 : kernel // 2 + side]
    return Axis(packing, 0, points * np.arange(blocks), np.arange(points)[:, None], of_kernel[:, None], OUTPUTS)


class Plan:
    """All that depends on the sizes of a layer and its input, but not on their values."""

    def __init__(self, sizes: Sizes) -> None:
        sizes = self.sizes = sizes._replace(size=LANES * math.ceil(sizes.size / LANES))
        kernel, stride = sizes.kernel, sizes.stride
        along = _transposed if sizes.transposed else _plain
        self.axes = [along(side, kernel, stride) for side in sizes.space]
        mixing = np.zeros((0, 0), np.float32)
        if not sizes.transposed and stride == 1 and kernel in POINTS:
            self.axes[0], mixing = _by_winograd(sizes.space[0], kernel), winograd(kernel).of_products.astype(np.float32)
        # (groups · taps, entries): each tap's weight as a mix of the kernel's entries.
        kernels = reduce(np.kron, (axis.kernels.astype(np.float32) for axis in self.axes))
        self.kernels = sparse.csr_array(kernels.reshape(-1, kernels.shape[2]))
        self.packed_shape = (sizes.batch, *(axis.packing.shape[0] for axis in self.axes), sizes.children, sizes.size)
        self.layout = self._lay_out(mixing)
        self.packing, self.unpacking, self.margin = self._planes()
        self.tiles, outputs, _ = self.layout.targets.shape
        self.votes_shape = outputs, math.ceil(sizes.out_size / PANEL) * len(self.layout.vote_rows) * PANEL
        small = self.tiles * math.prod(self.votes_shape) < LARGE_VOTES
        self.kept_tiles = self.tiles if small or self.layout.taps.size / outputs > CHEAP_PRODUCTS else 0

    def _lay_out(self, mixing: np.ndarray) -> Layout:
        sizes, axes, steps = self.sizes, self.axes, _steps(self.packed_shape)
        sources = _grid([np.arange(sizes.batch), *(axis.places for axis in axes)], steps)
        phases = itertools.product(*(axis.taps for axis in axes))
        taps = np.stack([_grid([*phase, [0], np.arange(sizes.size)], steps[1:]) for phase in phases])

        # Enough rows that a tile is worth a pass over the weights, and few enough for the cache.
        least = math.lcm(ROWS, LANES)
        places = least * max(1, 96 // (least * sizes.children))
        spare, rows = -len(sources) % places, places * sizes.children
        targets = np.pad(self._voxels() * sizes.out_size, ((0, 0), (0, spare)), constant_values=-1)
        columns, padded_taps = np.arange(sizes.out_size), np.pad(taps, ((0, 0), (0, -taps.shape[1] % ROWS)), "edge")

        def in_panels(depth: int) -> np.ndarray:
            return np.asarray(columns // PANEL * depth * PANEL + columns % PANEL)

        tables = Layout(
            sources=np.pad(sources, (0, spare), "edge").reshape(-1, places),
            targets=targets.reshape(len(targets), -1, places).swapaxes(0, 1),
            taps=taps,
            children=np.arange(sizes.children) * sizes.size,
            vote_rows=np.arange(rows) * PANEL,
            vote_columns=in_panels(rows),
            vote_vectors=in_panels(rows)[::LANES],
            tap_vectors=taps[:, ::LANES],
            padded_taps=padded_taps,
            weight_rows=np.arange(padded_taps.shape[1]) * PANEL,
            weight_vectors=in_panels(padded_taps.shape[1])[::LANES],
            groups=np.arange(len(taps)) * -(-sizes.out_size // PANEL) * rows * PANEL,
            mixing=mixing,
            unmixing=mixing.T,
        )
        return Layout(*map(np.ascontiguousarray, tables))

    def _voxels(self) -> np.ndarray:
        """The number of the parents' voxel for each output and place, or -1 beyond their edge."""
        sizes, sides = self.sizes, [(len(axis.places), axis.outputs) for axis in self.axes]
        voxels = np.arange(sizes.batch * math.prod(sizes.out_space)).reshape(-1, *sizes.out_space)
        beyond = [(0, math.prod(side) - size) for side, size in zip(sides, sizes.out_space, strict=True)]
        voxels = np.pad(voxels, [(0, 0), *beyond], constant_values=-1).reshape(-1, *itertools.chain(*sides))
        voxels = voxels.transpose(*range(2, voxels.ndim, 2), 0, *range(1, voxels.ndim, 2))
        return voxels.reshape(math.prod(axis.outputs for axis in self.axes), -1)

    def _planes(self) -> tuple[Planes, Planes, int]:
        """What packs the children, its transpose, and the offset of the first voxel in a packed plane."""
        sizes, packed = self.sizes, _steps(self.packed_shape)
        plain = _steps((sizes.batch, *sizes.space, sizes.children, sizes.size))
        vectors = sizes.space[-1] * sizes.children * sizes.size // LANES
        matrix = sparse.kron(sparse.eye_array(sizes.batch), self.axes[0].packing)

        def planes(matrix: sparse.csr_array, source: Sequence[int], result: Sequence[int]) -> Planes:
            matrix.eliminate_zeros()
            starts, offsets = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64) * source[1]
            places = np.arange(matrix.shape[0]) * result[1]
            return Planes(starts, offsets, matrix.data.astype(np.float32), places, vectors, source[2], result[2])

        margin = sum(axis.before * step for axis, step in zip(self.axes[1:], packed[2:], strict=False))
        return (
            planes(sparse.csr_array(matrix), plain, packed),
            planes(sparse.csr_array(matrix.T), packed, plain),
            margin,
        )


plan_for = lru_cache(maxsize=64)(Plan)


def _steps(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _grid(indices: Sequence[np.ndarray | list[int]], steps: Sequence[int]) -> np.ndarray:
    """The offset of every combination of the indices, the last one changing fastest."""
    return np.ravel(reduce(np.add.outer, (np.multiply(*pair) for pair in zip(indices, steps, strict=False))))
