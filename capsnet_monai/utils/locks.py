"""Keep two trainings out of one folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from capsnet_monai.errors import InputError


@contextmanager
def training_in(folder: Path) -> Iterator[None]:
    """The lock is the operating system's, so it ends with the process, however that ends."""
    path, is_new = folder / ".training.lock", not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another training is running in this folder; stop it, or choose another") from None
    try:
        with held:
            yield
    finally:
        if is_new and set(folder.iterdir()) <= {path}:  # a run that was refused leaves nothing
            shutil.rmtree(folder, ignore_errors=True)
