import torch

from capsnet_monai.kernels.cpu import memory
from capsnet_monai.kernels.cpu.memory import LEAST_KEPT, MOST_KEPT, aligned_empty, aligned_zeros


def test_arrays_start_on_a_cache_line():
    arrays = [allocate(size, 3) for allocate in (aligned_empty, aligned_zeros) for size in (1, 5, 1001, LEAST_KEPT)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}


def test_memory_is_used_again_only_when_nothing_refers_to_it_and_is_then_zeroed():
    memory._unused.clear()
    size = LEAST_KEPT + 7
    first = aligned_empty(size, 1)
    address, part = first.ctypes.data, torch.from_numpy(first.ravel()[5:]).fill_(1)[::2]
    del first
    second = aligned_zeros(size)
    assert second.ctypes.data != address
    assert part.all()
    del part
    third = aligned_zeros(size - 100)
    assert third.ctypes.data == address
    assert not third.any()


def test_what_is_kept_has_a_limit():
    for extra in range(12):
        aligned_empty(MOST_KEPT // 32 + extra)
    assert MOST_KEPT / 2 < sum(map(len, memory._unused.values())) <= MOST_KEPT
