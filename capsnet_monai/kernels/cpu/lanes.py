"""SIMD vectors for numba: one value for each of ``LANES`` neighbouring pixels.

LLVM does not vectorise long fused loops by itself. With these types, a kernel is written as if for one pixel, and LLVM
lowers each operation to the registers that the CPU has.

- A *vector* supports ``+ - * /``, also with a number. A *block* is ``BLOCK`` vectors and a *square* is ``LANES``;
  they stay in registers.
- *Rows* point into a float32 array: ``rows[n]`` is the vector that starts n steps on, and ``rows + n`` starts there.
  Nothing checks their bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from capsnet_monai.kernels.cpu.caching import enable_caching
from capsnet_monai.kernels.cpu.width import LANES

BLOCK = 8

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)

intrinsic: Any = extending.intrinsic  # its annotations do not know that callers leave out the first argument
# Without the runtime, passing an array costs no reference counting; such a function cannot allocate.
inlined: Any = njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]
called: Any = njit(_nrt=False, error_model="numpy")  # type: ignore[call-overload]


def compiled(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls."""
    kernel = njit(nogil=True, _nrt=False, error_model="numpy")(function)  # type: ignore[call-overload]
    enable_caching(kernel, function)
    return kernel


class Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vectors({count}x{LANES})")


class Rows(types.Type):
    def __init__(self) -> None:
        super().__init__("Rows")


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(FLOATS, kind.count))


@register_model(Rows)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Rows) -> None:
        super().__init__(manager, kind, [("start", types.CPointer(types.float32)), ("step", types.intp)])


def spread(context: Any, builder: Any, kind: Any, value: Any, count: int = 1) -> list[Any]:
    """A number, a vector or a block as ``count`` LLVM vectors."""
    if isinstance(kind, Vectors):
        return [builder.extract_value(value, index % kind.count) for index in range(count)]
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, INTEGERS(None))] * count


def _lanewise(name: str, emit: Callable[..., Any]) -> Any:
    """A function of two numbers, vectors or blocks, from ``emit(builder, left, right)`` for two LLVM vectors."""

    def typer(typing: Any, left: Any, right: Any) -> Any:
        result = Vectors(max(getattr(kind, "count", 1) for kind in (left, right)))

        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            sides = [spread(context, builder, *side, result.count) for side in zip(signature.args, values, strict=True)]
            return cgutils.pack_array(builder, [emit(builder, *pair) for pair in zip(*sides, strict=True)])

        return result(left, right), generate

    typer.__name__ = name
    return intrinsic(typer)


def _define_operator(symbols: Sequence[Any], instruction: str) -> None:
    # "contract" lets a product and a sum become one instruction.
    apply = _lanewise(instruction, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        def call(left: Any, right: Any) -> Any:
            return apply(left, right)

        return call if isinstance(left, Vectors) or isinstance(right, Vectors) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub, operator.isub], "fsub")
_define_operator([operator.mul, operator.imul], "fmul")
_define_operator([operator.truediv], "fdiv")


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), vectors)


def _times_power_of_two(builder: Any, value: Any, exponent: Any) -> Any:
    biased = builder.fptosi(builder.fadd(exponent, FLOATS([127.0] * LANES)), INTEGERS)
    return builder.fmul(value, builder.bitcast(builder.shl(biased, INTEGERS([23] * LANES)), FLOATS))


# Both keep a NaN in their first argument.
maximum = _lanewise("maximum", lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _lanewise("minimum", lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
one_if_equal = _lanewise("one_if_equal", lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), FLOATS))
with_sign_of = _lanewise("with_sign_of", lambda builder, a, b: _llvm(builder, "copysign", a, b))
over_root_of = _lanewise("over_root_of", lambda builder, a, b: builder.fdiv(a, _llvm(builder, "sqrt", b)))
_floor_of_sum = _lanewise("floor_of_sum", lambda builder, a, b: _llvm(builder, "floor", builder.fadd(a, b)))
_ldexp = _lanewise("ldexp", _times_power_of_two)


def _zeros(count: int) -> Any:
    def typer(typing: Any) -> Any:
        return Vectors(count)(), lambda *_: ir.ArrayType(FLOATS, count)(None)

    return intrinsic(typer)


zero, zero_pair, zero_four, zero_block = _zeros(1), _zeros(2), _zeros(4), _zeros(BLOCK)


@inlined
def exp(x: Any) -> Any:
    """A power of two times a Taylor series of the remainder."""
    x = minimum(maximum(x, -40), 40)  # beyond this, weights would only add denormal numbers
    exponent = _floor_of_sum(x * 1.4426950408889634, 0.5)
    r = x - exponent * 0.6931471805599453
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return _ldexp(series, exponent)


@inlined
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


def _make_rows(context: Any, builder: Any, start: Any, step: Any) -> Any:
    rows = cgutils.create_struct_proxy(Rows())(context, builder)
    rows.start, rows.step = start, step
    return rows._getvalue()


@intrinsic
def rows_of(typing: Any, array: Any, step: Any) -> Any:
    """The rows of a contiguous float32 array that lie ``step`` numbers apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return _make_rows(context, builder, context.make_array(array)(context, builder, values[0]).data, values[1])

    return Rows()(array, types.intp), generate


@intrinsic
def moved(typing: Any, rows: Any, numbers: Any) -> Any:
    """The same rows, starting that many numbers (not steps) further on."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        start, step = cgutils.unpack_tuple(builder, values[0], 2)
        return _make_rows(context, builder, builder.gep(start, [values[1]]), step)

    return rows(rows, types.intp), generate


@intrinsic
def with_step(typing: Any, rows: Any, step: Any) -> Any:
    """Rows from the same start that lie ``step`` numbers apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return _make_rows(context, builder, builder.extract_value(values[0], 0), values[1])

    return rows(rows, types.intp), generate


def _addresses(builder: Any, rows: Any, first: Any, count: int) -> list[Any]:
    start, step = cgutils.unpack_tuple(builder, rows, 2)
    start = builder.gep(start, [builder.mul(first, step)])
    return [builder.gep(start, [builder.mul(step.type(index), step)]) for index in range(count)]


@intrinsic
def _advance(typing: Any, rows: Any, steps: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        [start] = _addresses(builder, values[0], values[1], 1)
        return _make_rows(context, builder, start, builder.extract_value(values[0], 1))

    return rows(rows, types.intp), generate


def _loader(count: int) -> Any:
    def typer(typing: Any, rows: Any, first: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            pointers = [
                builder.bitcast(at, FLOATS.as_pointer()) for at in _addresses(builder, values[0], values[1], count)
            ]
            return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

        return Vectors(count)(rows, types.intp), generate

    return intrinsic(typer)


_load, pair, four, block, square = _loader(1), _loader(2), _loader(4), _loader(BLOCK), _loader(LANES)


@intrinsic
def transposed(typing: Any, vectors: Any) -> Any:
    """Swap a square's vectors with its lanes, one bit of their indices at a time."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        rows = spread(context, builder, vectors, values[0], LANES)
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):
            picks = [[lane & ~bit | own | (LANES if lane & bit else 0) for lane in range(LANES)] for own in (0, bit)]
            rows = [
                builder.shuffle_vector(rows[row & ~bit], rows[row | bit], INTEGERS(picks[bool(row & bit)]))
                for row in range(LANES)
            ]
        return cgutils.pack_array(builder, rows)

    return vectors(vectors), generate


@intrinsic
def _store(typing: Any, rows: Any, first: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        for index, address in enumerate(_addresses(builder, values[0], values[1], vectors.count)):
            builder.store(
                builder.extract_value(values[2], index), builder.bitcast(address, FLOATS.as_pointer()), align=4
            )

    return types.void(rows, types.intp, vectors), generate


def _scattered(builder: Any, rows: Any, table: Any) -> list[Any]:
    start = builder.extract_value(rows, 0)
    offsets = (builder.load(cgutils.gep(builder, table.data, lane)) for lane in range(LANES))
    return [builder.bitcast(builder.gep(start, [offset]), FLOATS.as_pointer()) for offset in offsets]


@intrinsic
def square_at(typing: Any, rows: Any, offsets: Any) -> Any:
    """The vectors that lie the first ``LANES`` of those offsets, in numbers, from the start of the rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        places = _scattered(builder, values[0], context.make_array(offsets)(context, builder, values[1]))
        return cgutils.pack_array(builder, [builder.load(place, align=4) for place in places])

    return Vectors(LANES)(rows, offsets), generate


@intrinsic
def store_square_at(typing: Any, rows: Any, offsets: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        places = _scattered(builder, values[0], context.make_array(offsets)(context, builder, values[1]))
        for index, place in enumerate(places):
            builder.store(builder.extract_value(values[2], index), place, align=4)

    return types.void(rows, offsets, vectors), generate


@intrinsic
def copy_lanes(typing: Any, out: Any, source: Any, count: Any) -> Any:
    """Copy the first ``count`` numbers of a vector, or all. Those after them are neither read nor written."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        [limit] = spread(context, builder, count, values[2])
        mask = builder.fcmp_ordered("<", FLOATS([float(lane) for lane in range(LANES)]), limit)
        target, start = (builder.bitcast(builder.extract_value(rows, 0), FLOATS.as_pointer()) for rows in values[:2])

        def masked(action: str, result: Any, *arguments: Any) -> Any:
            kind, name = ir.FunctionType(result, [x.type for x in arguments]), f"llvm.masked.{action}.v{LANES}f32.p0"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

        alignment = ir.IntType(32)(4)
        masked(
            "store",
            ir.VoidType(),
            masked("load", FLOATS, start, alignment, mask, FLOATS(None)),
            target,
            alignment,
            mask,
        )

    return types.void(out, source, count), generate


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes, in each of them."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        [total] = spread(context, builder, vector, values[0])
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):
            partners = builder.shuffle_vector(total, total, INTEGERS([lane ^ bit for lane in range(LANES)]))
            total = builder.fadd(total, partners)
        return cgutils.pack_array(builder, [total])

    return vector(vector), generate


@intrinsic
def sum_block(typing: Any, vectors: Any) -> Any:
    """The sum of a block's vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        terms = spread(context, builder, vectors, values[0], vectors.count)
        while len(terms) > 1:
            terms = [*terms[2:], builder.fadd(terms[0], terms[1])]
        return cgutils.pack_array(builder, terms)

    return Vectors(1)(vectors), generate


@overload(operator.add, jit_options={"forceinline": True})
def _rows_plus(rows: Any, steps: Any) -> Any:
    def call(rows: Any, steps: Any) -> Any:
        return _advance(rows, steps)

    return call if isinstance(rows, Rows) else None


@overload(operator.getitem, jit_options={"forceinline": True})
def _rows_get(rows: Any, index: Any) -> Any:
    def call(rows: Any, index: Any) -> Any:
        return _load(rows, index)

    return call if isinstance(rows, Rows) else None


@overload(operator.setitem, jit_options={"forceinline": True})
def _rows_set(rows: Any, index: Any, vectors: Any) -> Any:
    def call(rows: Any, index: Any, vectors: Any) -> Any:
        return _store(rows, index, vectors)

    return call if isinstance(rows, Rows) else None
