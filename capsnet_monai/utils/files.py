"""Reading and writing so that a failure loses nothing."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from capsnet_monai.errors import InputError

PARTIAL = re.compile(r"\.partial-(\d{1,9})-.+", re.DOTALL)


def as_path(value: object) -> Path:
    """A path from a config. ``monai.bundle`` hands over a folder named 2024 as a number."""
    return Path(str(value))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of ``path`` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name's end stays, since writers go by the extension. All of it might not fit.
    partial = path.with_name(f".partial-{os.getpid()}-{path.name[-50:]}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file)  # some file systems admit only now that they are full
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Remove the hidden files of writes that were killed. Those of another running process stay."""
    with suppress(OSError):
        for path in folder.iterdir():
            if (match := PARTIAL.fullmatch(path.name)) and not _is_another_process(int(match[1])):
                path.unlink()


def _is_another_process(pid: int) -> bool:
    if os.name != "posix":  # Windows has no harmless signal, but refuses to remove an open file
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return pid != os.getpid()


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """Write UTF-8, whole or piece by piece. Undecodable bytes of file names are escaped."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines([text] if isinstance(text, str) else text)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error})") from None
