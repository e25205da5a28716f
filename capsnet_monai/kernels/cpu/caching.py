"""Keep compiled kernels on disk for as long as no kernel source changes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

from capsnet_monai.utils.checksums import source_checksum

# Taken at import, so that it is of the code that runs even if a file is edited later.
SOURCES = source_checksum(Path(__file__).parents[1])


class _KernelCache(FunctionCache):
    """numba watches only the kernel's own file, although the code of those that it imports is compiled into it."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), SOURCES


def enable_caching(kernel: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        kernel._cache = _KernelCache(function)
