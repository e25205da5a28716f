"""Arrays of float32 for the kernels. Each starts on a cache line, so that no vector straddles two.

The first touch of new memory can take as long as a kernel's arithmetic. So the memory is numpy's, which asks for huge
pages, and that of a large array is kept for the next one of its size.
"""

import ctypes
import math
import weakref
from contextlib import suppress

import numpy as np

# In bytes: an array that is worth keeping, and all that are kept.
LEAST_KEPT, MOST_KEPT = 2**18, 2**27

# It has no lock, since a finaliser may run in any thread at any time. Each operation on a list is atomic.
_unused: list[memoryview] = []


def aligned_zeros(*shape: int) -> np.ndarray:
    return _aligned(shape, zeroed=True)


def aligned_empty(*shape: int) -> np.ndarray:
    return _aligned(shape, zeroed=False)


def _aligned(shape: tuple[int, ...], zeroed: bool) -> np.ndarray:
    size = 4 * math.prod(shape)
    if not size:
        return np.empty(shape, np.float32)
    is_kept = LEAST_KEPT <= size <= MOST_KEPT // 4
    used = _take(size) if is_kept else None
    memory = used or _allocate(size, zeroed)
    array = np.frombuffer(memory, np.float32)  # each view of it, and each tensor of one, keeps this object alive
    if used and zeroed:
        array.fill(0)
    if is_kept:
        weakref.finalize(array, _keep, memory).atexit = False
    return array.reshape(shape)


def _allocate(size: int, zeroed: bool) -> memoryview:
    memory = (np.zeros if zeroed else np.empty)(size + 64, np.uint8).data
    first = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % 64
    return memory[first : first + size]


def _take(size: int) -> memoryview | None:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_unused)):
            if len(memory := _unused.pop(0)) == size:
                return memory
            _unused.append(memory)
    return None


def _keep(memory: memoryview) -> None:
    _unused.append(memory)
    with suppress(IndexError):
        while sum(map(len, _unused)) > MOST_KEPT:
            _unused.pop(0)
