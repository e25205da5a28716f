"""Arrays of float32 for the kernels. Each starts on a cache line, so that no vector straddles two.

The first touch of new memory can take as long as a kernel's arithmetic. So the memory is numpy's, which asks for huge
pages, and that of a large array is kept for the next one of about its size.
"""

import ctypes
import math
import weakref

import numpy as np
from torch import Tensor

# In bytes: an array that is worth keeping, and all that are kept.
LEAST_KEPT, MOST_KEPT = 2**18, 192 * 2**20

# It has no lock, since a finaliser may run in any thread at any time. Each operation on a dict is atomic.
_unused: dict[int, memoryview] = {}


def as_array(tensor: Tensor) -> np.ndarray:
    """Contiguous, and as aligned as the tensor is."""
    return tensor.detach().contiguous().numpy()


def aligned_zeros(*shape: int) -> np.ndarray:
    return _aligned(shape, zeroed=True)


def aligned_empty(*shape: int) -> np.ndarray:
    return _aligned(shape, zeroed=False)


def _aligned(shape: tuple[int, ...], zeroed: bool) -> np.ndarray:
    size = 4 * math.prod(shape)
    if not size:
        return np.empty(shape, np.float32)
    is_kept = LEAST_KEPT <= size <= MOST_KEPT // 3
    used = _take(size) if is_kept else None
    memory = used or _allocate(size, zeroed)
    array = np.frombuffer(memory, np.float32, size // 4)  # each view or tensor of it keeps this object alive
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
    """The smallest that is large enough, unless that would waste over half of it."""
    fitting = [(len(memory), key) for key, memory in _unused.copy().items() if size <= len(memory) <= 2 * size]
    return _unused.pop(min(fitting)[1], None) if fitting else None


def _keep(memory: memoryview) -> None:
    """Those that have been unused for the longest make room."""
    _unused[id(memory)] = memory
    kept = _unused.copy()
    excess = sum(map(len, kept.values())) - MOST_KEPT
    for key, oldest in kept.items():
        if excess <= 0:
            break
        _unused.pop(key, None)
        excess -= len(oldest)
