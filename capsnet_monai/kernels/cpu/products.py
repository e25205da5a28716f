"""The one matrix product that serves a convolution, the gradient of its input and the gradient of its weights.

Tables of offsets say where the rows and columns lie, so no patch of the input is ever copied. The right factor is
stored as (vectors of columns, depth, LANES).
"""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from capsnet_monai.kernels.cpu.lanes import FLOATS, LANES, called, intrinsic, spread
from capsnet_monai.kernels.cpu.pairs import add_pair_products

# So many rows of so many vectors of sums, with their factors, fill the 32 registers of AVX-512 or the 16 of AVX2.
ROWS = 6
WIDEST = LANES // 4


@called
def multiply(out: Any, left: Any, right: Any, tables: Any, add: bool, paired: bool) -> None:
    """``out[i, j] = Σ left[i, k] · right[k, j]``. With ``add``, that is added to ``out``, whose entries may coincide.

    The tables are the rows and columns of ``out``, those of ``left``, and the columns of ``right``. The first and the
    last have one offset for each vector of columns. ``paired`` says that both factors are
    :mod:`pairs <capsnet_monai.kernels.cpu.pairs>` of bfloat16 along k.
    """
    out_rows, out_columns, left_rows, left_columns, right_columns = tables
    passes = -(-len(out_columns) // WIDEST)
    for index in range(passes):
        first, stop = len(out_columns) * index // passes, len(out_columns) * (index + 1) // passes
        for row in range(0, len(out_rows), ROWS):
            tile = out_rows[row:], out_columns[first:stop], left_rows[row:], left_columns, right_columns[first:]
            _multiply_tile(out, left, right, tile, add, paired)


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


class _Tile:
    """Emits ``multiply`` for the first ``ROWS`` rows, unrolled so that all sums stay in registers."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.context, self.builder = context, builder
        self.out, self.left, self.right = (builder.extract_value(rows, 0) for rows in values[:3])
        self.out_rows, self.out_columns, self.left_rows, self.left_columns, self.right_columns = (
            context.make_array(kind)(context, builder, table)
            for kind, table in zip(signature.args[3], cgutils.unpack_tuple(builder, values[3]), strict=True)
        )
        self.add, self.paired = values[4:]

    def emit(self) -> None:
        builder, vectors = self.builder, self.out_columns.nitems
        for width in range(1, WIDEST + 1):
            with builder.if_then(builder.icmp_signed("==", vectors, vectors.type(width))):
                sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(width)] for _ in range(ROWS)]
                with builder.if_else(self.paired) as (in_pairs, singly):
                    with in_pairs:
                        self._sum_products(sums, 2, add_pair_products)
                    with singly:
                        self._sum_products(sums, 1, _add_product)
                self._store(sums)

    def _sum_products(self, sums: list[list[Any]], step: int, add_to: Any) -> None:
        builder, depth = self.builder, self.left_columns.nitems
        # A row that is missing repeats the first, and is not stored.
        rows = [builder.select(self._has_row(row), depth.type(row), depth.type(0)) for row in range(ROWS)]
        rows = [self._shifted(self.left, self.left_rows, row) for row in rows]
        columns = [self._as_vector(self._shifted(self.right, self.right_columns, part)) for part in range(len(sums[0]))]
        with cgutils.for_range_slice(builder, depth.type(0), depth, depth.type(step)) as (k, _):
            factors = [builder.load(builder.gep(column, [k]), align=4) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                number = builder.load(self._shifted(row, self.left_columns, k))
                [spread_out] = spread(self.context, builder, types.float32, number)
                for factor, total in zip(factors, totals, strict=True):
                    builder.store(add_to(builder, builder.load(total), spread_out, factor), total)

    def _store(self, sums: list[list[Any]]) -> None:
        builder = self.builder
        columns = [self._shifted(self.out, self.out_columns, part) for part in range(len(sums[0]))]
        for row, totals in enumerate(sums):
            with builder.if_then(self._has_row(row), likely=True):
                places = [self._as_vector(self._shifted(column, self.out_rows, row)) for column in columns]
                with builder.if_then(self.add):
                    for place, total in zip(places, totals, strict=True):
                        builder.store(builder.fadd(builder.load(total), builder.load(place, align=4)), total)
                for place, total in zip(places, totals, strict=True):
                    builder.store(builder.load(total), place, align=4)

    def _has_row(self, row: int) -> Any:
        return self.builder.icmp_signed(">", self.out_rows.nitems, self.out_rows.nitems.type(row))

    def _shifted(self, start: Any, table: Any, index: Any) -> Any:
        return self.builder.gep(start, [self.builder.load(cgutils.gep(self.builder, table.data, index))])

    def _as_vector(self, address: Any) -> Any:
        return self.builder.bitcast(address, FLOATS.as_pointer())


@intrinsic
def _multiply_tile(typing: Any, out: Any, left: Any, right: Any, tables: Any, add: Any, paired: Any) -> Any:
    return types.void(out, left, right, tables, types.boolean, types.boolean), lambda *call: _Tile(*call).emit()
