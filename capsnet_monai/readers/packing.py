"""Open files that may be gzipped, whatever their names say."""

import gzip
from pathlib import Path
from typing import Any


def open_unpacked(path: Path) -> Any:
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"
