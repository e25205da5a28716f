"""Spread work that releases the GIL over the threads that torch uses."""

import ctypes
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Part = TypeVar("Part")
Result = TypeVar("Result")

# OpenMP's threads spin for some milliseconds after each of PyTorch's operations. Other threads would have to share
# the cores with them, so the work goes to those same threads wherever PyTorch's OpenMP has GCC's interface.
_OPENMP_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# A thread's share must be worth its start: about so many products of two vectors, or a quarter of a millisecond.
LEAST_SHARE = 1_000_000


def split_evenly(count: int, parts: int) -> list[range]:
    edges = [count * part // parts for part in range(parts + 1)]
    return [range(first, stop) for first, stop in itertools.pairwise(edges) if stop > first]


def threads_for(cost: float) -> int:
    """For work that takes as long as so many products of two vectors."""
    return max(1, min(torch.get_num_threads(), int(cost / LEAST_SHARE)))


def share_out(kernel: Callable[..., None], count: int, cost: float, *arguments: object) -> None:
    """Call ``kernel(*arguments, first, stop)`` for each thread's share of ``range(count)``."""
    run_at_once(lambda band: kernel(*arguments, band.start, band.stop), split_evenly(count, threads_for(cost)))


def run_at_once(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The result for each part. The caller's thread is one of those that work on them."""
    if len(parts) < 2:
        return [work(part) for part in parts]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []
    waiting, flush = list(enumerate(parts)), _flushes_denormals()
    queue, has_returned = iter(waiting), dict[int, bool]()

    def take_parts(_: object) -> None:
        before = _flushes_denormals()
        try:
            torch.set_flush_denormal(flush)  # each thread has a setting of its own
            for index, part in queue:
                results[index] = work(part)
        except BaseException as error:  # it cannot pass through OpenMP
            errors.append(error)
        finally:
            torch.set_flush_denormal(before)
        has_returned[threading.get_ident()] = True

    _on_each_thread(take_parts, torch.get_num_threads())
    if errors:
        raise errors[0]
    if threading.get_ident() not in has_returned:  # only a signal can end the task outside its try, and ctypes drops it
        raise KeyboardInterrupt
    return [results[index] for index, _ in waiting]


def _on_each_thread(task: Callable[[object], None], threads: int) -> None:
    if _OPENMP_PARALLEL:
        _OPENMP_PARALLEL(_Task(task), None, threads, 0)
        return
    # The pool lasts for one call, so there is none that a fork could inherit or two callers could share.
    with ThreadPoolExecutor(threads) as pool:
        pool.map(task, range(threads - 1))
        task(None)


def _flushes_denormals() -> bool:
    return sys.float_info.min / 2 == 0
