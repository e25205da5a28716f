"""Sums and products over rows of vectors, blocked so that they keep the CPU's multipliers busy."""

from typing import Any

from capsnet_monai.kernels.cpu.lanes import (
    BLOCK,
    LANES,
    block,
    four,
    inlined,
    moved,
    over_root_of,
    pair,
    sum_block,
    zero,
    zero_block,
    zero_four,
    zero_pair,
)

GUARD = 1e-9


@inlined
def weighted_sum(out: Any, size: int, source: Any, offsets: Any, weights: Any, terms: int, add: bool) -> None:
    """``out[m] = Σ weights[n] · source[m]`` over ``terms``, with the source moved by ``offsets[n]`` numbers.

    The weights are numbers or vectors. With ``add``, the sum is added to ``out``.
    """
    blocked = size - size % BLOCK
    for m in range(0, blocked, BLOCK):
        totals = block(out, m) if add else zero_block()
        for n in range(terms):
            totals += block(moved(source, offsets[n]), m) * weights[n]
        out[m] = totals
    for m in range(blocked, size):
        total = out[m] if add else zero()
        for n in range(terms):
            total += moved(source, offsets[n])[m] * weights[n]
        out[m] = total


@inlined
def two_weighted_sums(out: Any, size: int, source: Any, offsets: Any, weights: Any, terms: int) -> None:
    """:func:`weighted_sum` for the first two rows of ``weights``, one result after the other, with half the loads."""
    blocked = size - size % 4
    for m in range(0, blocked, 4):
        first = second = zero_four()
        for n in range(terms):
            values = four(moved(source, offsets[n]), m)
            first += values * weights[0, n]
            second += values * weights[1, n]
        out[m], out[size + m] = first, second
    for m in range(blocked, size):
        one = other = zero()
        for n in range(terms):
            value = moved(source, offsets[n])[m]
            one += value * weights[0, n]
            other += value * weights[1, n]
        out[m], out[size + m] = one, other


@inlined
def add_dots(out: Any, left: Any, source: Any, offsets: Any, size: int) -> None:
    """Add the dot products of two rows with the source at four offsets. ``out`` and ``left`` step from row to row."""
    a, b = moved(source, offsets[0]), moved(source, offsets[1])
    c, d = moved(source, offsets[2]), moved(source, offsets[3])
    with_a = with_b = with_c = with_d = zero_pair()
    for m in range(size):
        both = pair(moved(left, m * LANES), 0)
        with_a += both * a[m]
        with_b += both * b[m]
        with_c += both * c[m]
        with_d += both * d[m]
    for index, sums in enumerate((with_a, with_b, with_c, with_d)):
        place = moved(out, index * LANES)
        place[0] = pair(place, 0) + sums


@inlined
def dot(left: Any, right: Any, size: int) -> Any:
    blocked = size - size % BLOCK
    totals = zero_block()
    for m in range(0, blocked, BLOCK):
        totals += block(left, m) * block(right, m)
    total = sum_block(totals)
    for m in range(blocked, size):
        total += left[m] * right[m]
    return total


@inlined
def scale(out: Any, source: Any, factor: Any, size: int) -> None:
    for m in range(size):
        out[m] = source[m] * factor


@inlined
def squash_factor(squared: Any) -> Any:
    """What a vector of that squared length is multiplied by."""
    return over_root_of(squared / (1 + squared), squared + GUARD)


@inlined
def squash_slope(squared: Any) -> Any:
    """The derivative of that factor by the squared length."""
    return over_root_of(1 / (1 + squared) - 0.5 * squared / (squared + GUARD), squared + GUARD) / (1 + squared)


@inlined
def times_matrix(out: Any, left: Any, matrix: Any, shape: Any, transpose: bool) -> None:
    """``out = left @ matrix``, or times its transpose, for a square matrix of numbers."""
    rows, columns = len(shape[0]), len(shape[1])
    for column in range(columns):
        for row in range(rows):
            total = zero()
            for k in range(columns):
                total += left[row * columns + k] * matrix[column * columns + k if transpose else k * columns + column]
            out[row * columns + column] = total


@inlined
def add_transposed_product(out: Any, left: Any, right: Any, shape: Any) -> None:
    """``out += leftᵀ @ right``: the gradient of the matrix in :func:`times_matrix`."""
    rows, columns = len(shape[0]), len(shape[1])
    for k in range(columns):
        for column in range(columns):
            total = out[k * columns + column]
            for row in range(rows):
                total += left[row * columns + k] * right[row * columns + column]
            out[k * columns + column] = total
