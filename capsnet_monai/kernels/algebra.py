"""Sums and products over rows of vectors, blocked so that they keep the CPU's multipliers busy."""

from typing import Any

from capsnet_monai.kernels.lanes import BLOCK, block, inlined, moved, sum_block, zero, zero_block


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
