"""List the files below a folder, and find the folder of the bundles."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

logger = logging.getLogger(__name__)


def walk(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As ``os.walk``, but sorted and without hidden names. Linked folders are followed, each once.

    A folder that cannot be listed gets a warning.
    """
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=_warn_of_folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else _visible(folders)
        if real not in seen:
            seen.add(real)
            yield Path(parent), folders, _visible(files)


def files_in(folder: Path) -> list[Path]:
    return [folder / name for name in next(walk(folder), (folder, [], []))[2]]


def files_under(folder: Path, extensions: tuple[str, ...] = ("",)) -> list[Path]:
    """The files of those kinds at any depth."""
    return sorted(path / name for path, _, names in walk(folder) for name in names if name.lower().endswith(extensions))


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _warn_of_folder(error: OSError) -> None:
    logger.warning("%s: cannot be listed (%s), so any scans in it are left out", error.filename, error.strerror)


def bundles_folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return (package if (package / "bundles").is_dir() else package.parent) / "bundles"
