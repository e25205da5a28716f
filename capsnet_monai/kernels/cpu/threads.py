"""Spread work that releases the GIL over as many threads as torch uses."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")


def split_evenly(count: int, parts: int) -> list[range]:
    edges = [count * part // parts for part in range(parts + 1)]
    return [range(first, stop) for first, stop in itertools.pairwise(edges) if stop > first]


def run_at_once(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Give each part a thread, the first being the caller's.

    The pool lasts for one call, so there is none that a fork could inherit or two callers could share.
    """
    if len(parts) < 2:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(len(parts) - 1) as pool:
        others = pool.map(work, parts[1:])
        return [work(parts[0]), *others]
