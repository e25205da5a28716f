"""Checksums of files, of values and of source code."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


@cache
def source_checksum(folder: Path = PACKAGE) -> str:
    """Of the Python files below the folder. A checkout, or a wheel built from one, changes while its version stays."""
    return checksum([sha256(path) for path in sorted(folder.rglob("*.py"))])
