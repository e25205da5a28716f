"""Two bfloat16 numbers in the place of one float32, so that one instruction adds two products to a float32 sum.

An array is *paired* at a distance: the first of two numbers that far apart holds both, and the second is not read.
All offsets into the array thus stay as they are.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from capsnet_monai.kernels.cpu.lanes import FLOATS, INTEGERS, LANES, called, intrinsic, spread
from capsnet_monai.kernels.cpu.width import HAS_BFLOAT16


def _each(number: int) -> Any:
    return INTEGERS([number] * LANES)


def add_pair_products(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """Emit ``total`` plus the two products in each lane."""
    sides = [builder.bitcast(side, INTEGERS) for side in (left, right)]
    if HAS_BFLOAT16:
        kind, name = ir.FunctionType(FLOATS, [FLOATS, INTEGERS, INTEGERS]), f"llvm.x86.avx512bf16.dpbf16ps.{32 * LANES}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [total, *sides])
    for take, operand in (builder.shl, _each(16)), (builder.and_, _each(-(2**16))):
        factors = [builder.bitcast(take(side, operand), FLOATS) for side in sides]
        total = builder.fadd(total, builder.fmul(*factors))
    return total


def _pack(builder: Any, first: Any, second: Any) -> Any:
    low, high = (builder.add(builder.bitcast(side, INTEGERS), _each(2**15)) for side in (first, second))  # rounds
    both = builder.or_(builder.lshr(low, _each(16)), builder.and_(high, _each(-(2**16))))
    return cgutils.pack_array(builder, [builder.bitcast(both, FLOATS)])


@intrinsic
def _pair_vectors(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return _pack(builder, *(spread(context, builder, first, value)[0] for value in values))

    return first(first, second), generate


@intrinsic
def _pair_lanes(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        [own] = spread(context, builder, vector, values[0])
        return _pack(builder, own, builder.shuffle_vector(own, own, INTEGERS([lane ^ 1 for lane in range(LANES)])))

    return vector(vector), generate


@called
def pair_up(out: Any, source: Any, vectors: int, distance: int) -> None:
    """The distance is 1 or a multiple of ``LANES``. ``out`` may be the source."""
    step = distance // LANES
    if distance == 1:
        for index in range(vectors):
            out[index] = _pair_lanes(source[index])
        return
    for first in range(0, vectors, 2 * step):
        for index in range(first, first + step):
            out[index] = _pair_vectors(source[index], source[index + step])
