"""``networks.routing.squash`` and its derivative, as functions of a vector's squared length."""

import triton
import triton.language as tl

GUARD = tl.constexpr(1e-9)


@triton.jit
def squash_factor(squared: tl.tensor) -> tl.tensor:
    return squared / (1 + squared) / tl.sqrt(squared + GUARD)


@triton.jit
def squash_slope(squared: tl.tensor) -> tl.tensor:
    return (1 / (1 + squared) - 0.5 * squared / (squared + GUARD)) / tl.sqrt(squared + GUARD) / (1 + squared)
