"""Silence the libraries' own warnings for a while, from any thread."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock, _filters, _inside = threading.Lock(), ExitStack(), 0


@contextmanager
def quietly() -> Iterator[None]:
    """Python's filters belong to the whole process, so the first to enter saves them and the last restores them."""
    global _inside
    with _lock:
        if not _inside:
            _filters.enter_context(warnings.catch_warnings(action="ignore"))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _filters.close()
