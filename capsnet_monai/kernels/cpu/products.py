"""The one matrix product that serves a convolution, the gradient of its input and the gradient of its weights.

Tables of offsets say where the rows and columns of the result and of the left factor lie, so no patch of the input is
ever copied. The right factor is stored in panels of ``PANEL`` columns, as (panels, depth, PANEL).
"""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from capsnet_monai.kernels.cpu.lanes import FLOATS, LANES, called, intrinsic, moved, spread
from capsnet_monai.kernels.cpu.pairs import add_pair_products

# Six rows of two vectors are twelve sums, which with the factors fill the sixteen registers of AVX2.
ROWS = 6
PANEL = 2 * LANES


@called
def multiply(out: Any, left: Any, right: Any, tables: Any, add: bool, paired: bool) -> None:
    """``out[i, j] = Σ left[i, k] · right[k, j]``. With ``add``, that is added to ``out``, whose entries may coincide.

    The tables are the rows and columns of ``out``, then those of ``left``. The number of rows is a multiple of
    ``ROWS``, and ``out`` has one offset for each vector of columns. ``paired`` says that both factors are
    :mod:`pairs <capsnet_monai.kernels.cpu.pairs>` of bfloat16 along k, the right one dense.
    """
    out_rows, out_columns, left_rows, left_columns = tables
    for column in range(0, len(out_columns), 2):
        panel = moved(right, column * LANES * len(left_columns) // (2 if paired else 1))
        for row in range(0, len(out_rows), ROWS):
            tile = out_rows[row:], out_columns[column:], left_rows[row:], left_columns
            if column + 1 < len(out_columns):
                _two_vectors(out, left, panel, tile, add, paired)
            else:
                _one_vector(out, left, panel, tile, add, paired)


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _tile_product(width: int) -> Any:
    """``multiply`` for the first ``ROWS`` rows and ``width`` vectors, unrolled so that all sums stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        out, left, panel = (builder.extract_value(rows, 0) for rows in values[:3])
        out_rows, out_columns, left_rows, left_columns = (
            context.make_array(kind)(context, builder, table)
            for kind, table in zip(signature.args[3], cgutils.unpack_tuple(builder, values[3]), strict=True)
        )

        def shifted(start: Any, table: Any, index: Any) -> Any:
            return builder.gep(start, [builder.load(cgutils.gep(builder, table.data, index))])

        def as_vector(address: Any) -> Any:
            return builder.bitcast(address, FLOATS.as_pointer())

        rows = [shifted(left, left_rows, row) for row in range(ROWS)]
        sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(width)] for _ in rows]
        depth = left_columns.nitems
        with builder.if_else(values[5]) as branches:
            for step, add_to, branch in zip((2, 1), (add_pair_products, _add_product), branches, strict=True):
                with branch, cgutils.for_range_slice(builder, depth.type(0), depth, depth.type(step)) as (k, _):
                    line = as_vector(builder.gep(panel, [builder.mul(k, k.type(PANEL // step))]))
                    factors = [builder.load(cgutils.gep(builder, line, part), align=4) for part in range(width)]
                    for row, totals in zip(rows, sums, strict=True):
                        [number] = spread(context, builder, types.float32, builder.load(shifted(row, left_columns, k)))
                        for factor, total in zip(factors, totals, strict=True):
                            builder.store(add_to(builder, builder.load(total), number, factor), total)
        with builder.if_else(values[4]) as branches:
            for add, branch in zip((True, False), branches, strict=True):
                with branch:
                    for row, totals in enumerate(sums):
                        for part, total in enumerate(totals):
                            place = as_vector(shifted(shifted(out, out_rows, row), out_columns, part))
                            value = builder.load(total)
                            value = builder.fadd(value, builder.load(place, align=4)) if add else value
                            builder.store(value, place, align=4)

    def typer(typing: Any, out: Any, left: Any, panel: Any, tables: Any, add: Any, paired: Any) -> Any:
        return types.void(out, left, panel, tables, types.boolean, types.boolean), generate

    return intrinsic(typer)


_one_vector, _two_vectors = _tile_product(1), _tile_product(2)
