"""Cut a convolution, in 2D or 3D, into tiles, and turn it into tables of offsets.

Capsules are stored as (batch, x, y, z, types, components), and a 2D image has one voxel along y. Along x, or along x
and y, the plan may use Winograd's method; see ``axes``. A tile holds a few segments, each of which is one block along
x and y and a run of *places*, or blocks, along z.
"""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from capsnet_monai.kernels.cpu.axes import Axis, by_winograd, direct
from capsnet_monai.kernels.cpu.convolution_tiles import Convolution, Products
from capsnet_monai.kernels.cpu.lanes import LANES
from capsnet_monai.kernels.cpu.mixing import Stage, stage_of
from capsnet_monai.kernels.cpu.products import WIDEST
from capsnet_monai.kernels.cpu.windows import Windows
from capsnet_monai.kernels.vector_sizes import Sizes

# Votes are kept for the backward pass, unless they are so many and each takes so few products to compute again.
# With very few products, that is quicker than reading them, however few they are.
LARGE_VOTES = 2**23
CHEAP_PRODUCTS, FREE_PRODUCTS = 256, 32
# What other work on one vector takes, as so many products of two vectors.
COPY_COST, MIXING_COST, WEIGHT_COST, VOTE_COST = 6, 3.5, 100, 50
# The bounds on a tile's rows, on their number in all its groups, and on the tiles that threads can share.
FEWEST_ROWS, MOST_ROWS, FEWEST_IN_GROUPS, FEWEST_TILES = 48, 192, 2048, 8


class Plan:
    """All that depends on the sizes of a layer and its input, but not on their values.

    Attributes:
        voxels: the offset of each of a tile's voxels in its result, repeated with a spare one to whole vectors.
        columns: from there to each vector of the first child's columns. The other children's follow those.
        targets: (tiles, voxels), the number of each in the layer's output, or -1 beyond its edge.
        kernels: (groups · taps, entries), each tap's weight as a weighted sum of the kernel's entries.
        cost: of a forward pass, as so many products of two vectors.
    """

    def __init__(self, sizes: Sizes, bfloat16: bool = False) -> None:
        sizes = self.sizes = sizes._replace(size=LANES * math.ceil(sizes.size / LANES))
        self.vectors = math.ceil(sizes.out_size / LANES)
        self.axes, self.paired = min(self._choices(bfloat16), key=lambda choice: self._cost(*choice))
        votes = sizes.batch * math.prod(sizes.out_space) * sizes.children * self.vectors
        self.cost = self._cost(self.axes, self.paired) + VOTE_COST * votes
        x, y, z = self.axes
        kernels = reduce(np.kron, (axis.kernels.astype(np.float32) for axis in self.axes))
        self.groups, self.taps, _ = kernels.shape
        self.kernels = kernels.reshape(self.groups * self.taps, -1)
        self.keeps_weights = np.array_equal(self.kernels, np.eye(len(self.kernels)))
        self.segments, self.places = self._tile_sizes()

        windows, mixed_axes = self._windows(), sum(not axis.is_direct for axis in self.axes)
        packing = stage_of(x.packing, y.packing, mixed_axes, self.segments * windows.length * windows.step // LANES)
        # A column holds each phase along z in turn, and then a spare voxel.
        rows, panels = self.segments * self.places * sizes.children, math.ceil(self.vectors / WIDEST)
        column, width = len(z.taps) * rows + sizes.children, math.ceil(self.vectors / panels)
        mixing = stage_of(x.mixing, y.mixing, mixed_axes, width * column)
        self.convolution = Convolution(windows, packing, self._products(windows, packing, width, column), mixing)

        self.tiles, self.result_size = len(windows.origins), panels * mixing.size
        self.columns = _grid([range(panels), range(width)], [mixing.size, column * LANES])[: self.vectors]
        lines, voxels = len(x.mixing) * len(y.mixing), len(z.taps) * self.segments * self.places
        offsets = _grid([range(lines), range(voxels)], [width * column * LANES, sizes.children * LANES])
        spare = (0, -len(offsets) % LANES)
        self.voxels = np.pad(offsets, spare, constant_values=voxels * sizes.children * LANES)
        self.targets = np.pad(self._targets(), ((0, 0), spare), constant_values=-1)
        products = self.groups * self.taps * sizes.size / (lines * len(z.taps))
        is_kept = self.tiles * self.result_size < LARGE_VOTES or products > CHEAP_PRODUCTS
        self.kept_tiles = self.tiles if is_kept and products > FREE_PRODUCTS else 0

    def _choices(self, bfloat16: bool) -> list[tuple[list[Axis], bool]]:
        """The axes, and whether the factors are rounded. Winograd's method magnifies that, so it is then used less."""
        sizes = self.sizes
        x, *middle, z = (direct(side, sizes.kernel, sizes.stride, sizes.transposed) for side in sizes.space)
        y = middle[0] if middle else direct(1, 1, 1, False)
        forms: list[list[Axis | None]] = [[x, y, z], [by_winograd(x), y, z], [by_winograd(x), by_winograd(y), z]]
        usable = [[axis for axis in axes if axis] for axes in forms if all(axes)]
        rounded = usable[: 2 if sizes.stride == 1 else 1] if bfloat16 else []
        return [(axes, False) for axes in usable] + [(axes, True) for axes in rounded]

    def _cost(self, axes: Sequence[Axis], paired: bool) -> float:
        (x, y, z), sizes = axes, self.sizes
        rows = sizes.batch * x.blocks * y.blocks * z.blocks * sizes.children
        weights = math.prod(axis.taps.size for axis in axes) * sizes.size * self.vectors

        def mixing_cost(along_x: np.ndarray, along_y: np.ndarray) -> float:
            in_x = 0 if x.is_direct else len(along_y) * (np.count_nonzero(along_x) + len(along_x))
            in_y = 0 if y.is_direct else along_x.shape[1] * (np.count_nonzero(along_y) + len(along_y))
            return float(MIXING_COST * (in_x + in_y))

        packing = (COPY_COST * x.window * y.window + mixing_cost(x.packing, y.packing)) * z.step * sizes.size / LANES
        mixing = mixing_cost(x.mixing, y.mixing) * len(z.taps) * self.vectors
        return rows * (weights / (1 + paired) + packing + mixing) + WEIGHT_COST * weights

    def _tile_sizes(self) -> tuple[int, int]:
        """The segments of a tile, and the places of a segment."""
        (x, y, z), sizes = self.axes, self.sizes
        lines = sizes.batch * x.blocks * y.blocks
        # With as many rows as a product is deep, the weights take as much of the cache as the products do.
        wanted = max(self.taps * sizes.size, FEWEST_IN_GROUPS // self.groups)
        rows = max(FEWEST_ROWS, min(wanted, MOST_ROWS, lines * z.blocks * sizes.children // FEWEST_TILES))
        places = math.ceil(z.blocks / max(1, round(z.blocks * sizes.children / rows)))
        return min(lines, max(1, round(rows / (places * sizes.children)))), places

    def _windows(self) -> Windows:
        (x, y, z), sizes = self.axes, self.sizes
        blocks = np.indices((sizes.batch, x.blocks, y.blocks, math.ceil(z.blocks / self.places))).reshape(4, -1).T
        origins = blocks * [1, x.step, y.step, self.places * z.step] + [0, x.first, y.first, z.first]
        sides = sizes.space[0], math.prod(sizes.space[1:-1]), sizes.space[-1]
        spare = np.tile([*origins[-1, :2], sides[1], 0], (-len(origins) % self.segments, 1))  # all padding
        steps, step = (sizes.types[0] * sizes.size, sizes.types[1] * sizes.size), sizes.children * sizes.size
        vectors = [(tensor, offset) for tensor in (0, 1) for offset in range(0, steps[tensor], LANES)]
        return Windows(
            origins=np.ascontiguousarray(np.concatenate([origins, spare])).reshape(-1, self.segments, 4),
            moves=np.array([(*vector, index * LANES % step) for index, vector in enumerate(vectors)]),
            sides=sides,
            steps=steps,
            step=step,
            length=(self.places - 1) * z.step + z.window,
        )

    def _products(self, windows: Windows, packing: Stage, width: int, column: int) -> Products:
        (_, y, z), sizes, voxel = self.axes, self.sizes, windows.step
        rows = _grid(
            [range(self.segments), range(self.places), range(sizes.children)],
            [windows.length * voxel, z.step * voxel, sizes.size],
        )
        steps = packing.along_x.vectors * LANES, packing.along_y.vectors * LANES, voxel, 1
        groups = itertools.product(*(axis.taps for axis in self.axes))
        taps = np.stack([_grid([*group, range(sizes.size)], steps) for group in groups])
        return Products(
            rows=rows,
            taps=taps,
            tap_vectors=taps[:, ::LANES].copy(),
            groups=_grid([range(len(y.taps)), range(len(z.taps))], [width * column * LANES, len(rows) * LANES]),
            columns=_grid([range(width), range(LANES)], [column * LANES, 1]),
            vectors=np.arange(width) * column * LANES,
            steps=np.arange(max(len(rows), taps.shape[1])) * LANES,
            weights=np.arange(self.vectors) * taps.size * LANES,
            transposed_weights=np.arange(taps.shape[1] // LANES) * self.vectors * LANES * LANES,
            paired=self.paired,
            row_pairs=sizes.size if self.paired and sizes.children % 2 == 0 else 0,
        )

    def _targets(self) -> np.ndarray:
        (x, y, z), sizes = self.axes, self.sizes
        sides = sizes.out_space[0], math.prod(sizes.out_space[1:-1]), sizes.out_space[-1]
        outputs = [len(axis.mixing) for axis in self.axes]
        blocks = x.blocks, y.blocks, self.places * math.ceil(z.blocks / self.places)
        beyond = [(0, count * each - side) for count, each, side in zip(blocks, outputs, sides, strict=True)]
        numbers = np.arange(sizes.batch * math.prod(sides)).reshape(-1, *sides)
        numbers = np.pad(numbers, [(0, 0), *beyond], constant_values=-1)
        # From each axis's blocks and outputs to (places of all tiles, outputs).
        numbers = numbers.reshape(-1, *itertools.chain(*zip(blocks, outputs, strict=True)))
        by_place = numbers.transpose(0, 1, 3, 5, 2, 4, 6).reshape(-1, math.prod(outputs))
        in_tile = self.segments * self.places
        by_place = np.pad(by_place, ((0, -len(by_place) % in_tile), (0, 0)), constant_values=-1)
        return np.ascontiguousarray(by_place.reshape(self.tiles, in_tile, -1).swapaxes(1, 2)).reshape(self.tiles, -1)


plan_for = lru_cache(maxsize=64)(Plan)


def _grid(indices: Sequence[np.ndarray | range], steps: Sequence[int]) -> np.ndarray:
    """The offset of every combination of the indices, the last one changing fastest."""
    return np.ravel(reduce(np.add.outer, (np.multiply(*pair) for pair in zip(indices, steps, strict=True))))
