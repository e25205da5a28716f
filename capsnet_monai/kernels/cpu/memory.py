"""Arrays of float32 for the kernels. numpy asks for huge pages, which are far quicker to touch than PyTorch's."""

import ctypes
import math
from collections.abc import Callable, Sequence

import numpy as np


def aligned_zeros(*shape: int) -> np.ndarray:
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> np.ndarray:
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[..., np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """It starts on a cache line, so that no vector straddles two."""
    count = math.prod(shape)
    if not count:
        return allocate(shape, np.float32)
    memory = allocate(count + 16, np.float32)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // 4
    return memory[first : first + count].reshape(shape)
