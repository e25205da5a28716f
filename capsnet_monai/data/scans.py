"""Find the scans to segment, and give each an output name of its own."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from monai.utils import ensure_tuple

from capsnet_monai.errors import InputError
from capsnet_monai.files import as_path
from capsnet_monai.formats import FORMATS, Formats, without_extension


def find_scans(
    inputs: str | Path | Sequence[str | Path] | None, output_dir: str | Path, task: str
) -> list[dict[str, str]]:
    """One case for each file given and each scan under a folder given: its ``image``, and its output's ``name``.

    A file that is missing or unreadable is a case too, and fails later on its own. Under a folder, files whose names
    end as the task's masks do are taken for earlier results and left out.
    """
    if inputs is None:  # MONAI's bundle tools build the dataset without setting dataset_dir
        return []
    formats = FORMATS[task]
    names: dict[Path, Path] = {}
    for given in map(as_path, ensure_tuple(inputs)):
        if given.is_dir():
            found = scans_under(given, formats)
            # A folder without scans stays in the list, so that it gets a failed row and does not vanish.
            for path in found or [given]:
                names.setdefault(_absolute(path), path.relative_to(given) if found else Path("folder"))
        else:
            names.setdefault(_absolute(given), Path(given.name))
    if all(path.is_dir() for path in names):
        folders = ", ".join(map(str, names))
        raise InputError(f"{folders}: no scans found; their names must end in {', '.join(formats.extensions)}")
    unique = output_names(list(names), list(names.values()), as_path(output_dir), formats)
    return [{"image": str(path), "name": name} for path, name in zip(names, unique, strict=True)]


def scans_under(folder: Path, formats: Formats) -> list[Path]:
    return [path for path in files_under(folder, formats.extensions) if not path.name.endswith(formats.mask_ending)]


def files_under(folder: Path, extensions: tuple[str, ...]) -> list[Path]:
    """The files of those kinds at any depth, without hidden ones. Linked folders are followed, each once."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(name for name in folders if not name.startswith("."))
        if real not in seen:
            found += [Path(parent, name) for name in files if name[0] != "." and name.lower().endswith(extensions)]
        seen.add(real)
    return sorted(found)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be listed ({error.strerror})")


def output_names(paths: Sequence[Path], relative: Sequence[Path], output_dir: Path, formats: Formats) -> list[str]:
    """Names under ``output_dir`` that differ from each other, and whose masks replace no input and no one else's image.

    A name is the ``relative`` path without its extension. Equal names get the folders in which their files differ,
    then the extension, then a number. Case is ignored, as on macOS and Windows.
    """
    names = [without_extension(path) for path in relative]
    for group in _clashes(names):
        common = os.path.commonpath([paths[index].parent for index in group])
        if any(paths[index].parent != Path(common) for index in group):
            for index in group:
                names[index] = without_extension(paths[index].relative_to(common))
    for group in _clashes(names):
        for index in group:
            names[index] = names[index].with_name(paths[index].name.replace(".", "_"))
    taken = {os.path.realpath(path).casefold() for path in paths}
    return [_claim(name.as_posix(), output_dir, formats, taken) for name in names]


def _claim(name: str, output_dir: Path, formats: Formats, taken: set[str]) -> str:
    candidate, number = name, 1
    while True:
        mask = output_dir / (candidate + formats.mask_ending)
        place = os.path.realpath(mask).casefold()
        if formats.is_foreign_image(mask):
            print(f"warning: {mask} is not a mask of this program and is kept; ours gets a number", file=sys.stderr)
        elif place not in taken:
            taken.add(place)
            return candidate
        number += 1
        candidate = f"{name}_{number}"


def _clashes(names: Sequence[Path]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[str(name).casefold()].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _absolute(path: Path) -> Path:
    """The path as the user knows it: links stay, unless a ".." depends on where they lead."""
    return path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
