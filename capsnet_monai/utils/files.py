"""Reading and writing so that a failure loses nothing."""

import json
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from capsnet_monai.errors import InputError

PARTIAL = re.compile(r"\.partial-(\d{1,9})-.+", re.DOTALL)
COMPUTER = re.compile(r"\.partial-\d+-on([0-9a-f]{8})-")
# Whether a process on another computer still runs cannot be known, but none writes one file for so long.
ABANDONED_SECONDS = 24 * 3600


def as_path(value: object) -> Path:
    """A path from a config. ``monai.bundle`` hands over a folder named 2024 as a number."""
    return Path(str(value))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of ``path`` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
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


def create_folder(folder: Path, name: str, text: str) -> bool:
    """Make the folder with that file in it, unless it exists. Of several processes that try, exactly one succeeds.

    It needs no lock: no file system, not even one on a network, renames a folder onto another that holds a file.
    """
    partial = _partial(folder)
    partial.mkdir(parents=True)
    try:
        (partial / name).write_text(text, "utf-8")
        partial.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise OSError(error.errno, error.strerror, str(folder)) from None
        return False
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return True


def remove_leftovers(folder: Path) -> None:
    """Remove the hidden files of writes that were killed. Those of a process that may still run stay."""
    with suppress(OSError):
        for path in folder.iterdir():
            with suppress(OSError):  # another job has removed it
                if (match := PARTIAL.fullmatch(path.name)) and _is_abandoned(path, int(match[1])):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _partial(path: Path) -> Path:
    # The name's end stays, since writers go by the extension. All of it might not fit.
    return path.with_name(f".partial-{os.getpid()}-on{_computer()}-{secrets.token_hex(3)}-{path.name[-50:]}")


def _computer() -> str:
    """Tells apart the places that number their processes separately: the nodes of a cluster, and containers."""
    namespace = Path(os.path.realpath("/proc/self/ns/pid")).name
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"


def _is_abandoned(path: Path, pid: int) -> bool:
    if (computer := COMPUTER.match(path.name)) and computer[1] != _computer():
        return time.time() - path.stat().st_mtime > ABANDONED_SECONDS
    return not _is_another_process(pid)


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
