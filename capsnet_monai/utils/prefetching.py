"""Make the next item while the caller works on this one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Make the next item in a thread while the caller works on this one.

    Unlike MONAI's ``ThreadBuffer``, it passes an exception on, and holds no more than that one item.
    """
    iterator = ([item] for item in items)
    with ThreadPoolExecutor(1) as pool:
        pending: Future[list[Item]] = pool.submit(next, iterator, [])
        while made := pending.result():
            pending = pool.submit(next, iterator, [])
            yield made.pop()
