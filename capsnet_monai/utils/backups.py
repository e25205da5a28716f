"""Keep what is about to be replaced."""

import shutil
from pathlib import Path

from capsnet_monai.utils.checksums import sha256
from capsnet_monai.utils.files import replacing


def set_aside(path: Path, *companions: Path) -> Path:
    """Copy the file, and those of its companions that exist, to ``previous/CHECKSUM/`` beside it. Return its copy."""
    folder = path.parent / "previous" / sha256(path)[:12]
    for original in filter(Path.is_file, (path, *companions)):
        copy_file(original, folder / original.name)
    return folder / path.name


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)
