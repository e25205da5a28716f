"""Find the scans to segment, and give each an output name of its own."""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from monai.utils import ensure_tuple

from capsnet_monai.data.layouts import brain_files_under
from capsnet_monai.data.sources import Source, distinct, sources_among
from capsnet_monai.errors import InputError
from capsnet_monai.files import as_path
from capsnet_monai.folders import files_in, files_under
from capsnet_monai.formats import FORMATS, MASK_ENDINGS, SEGMENTATIONS, Formats
from capsnet_monai.readers.dicom.headers import is_dicom


def find_scans(
    inputs: str | Path | Sequence[str | Path] | None, output_dir: str | Path, task: str
) -> list[dict[str, Any]]:
    """One case for each file given and each scan under a folder given.

    A case has its ``image`` (a file, or a DICOM series' folder), the ``files`` that it is read from, and its output's
    ``name``. A file that is missing or unreadable is a case too, and fails later on its own. Under a folder, files
    whose names end as masks do are taken for earlier results and left out.
    """
    if inputs is None:  # MONAI's bundle tools build the dataset without setting dataset_dir
        return []
    series_in = cache(_series_in)  # a shell's * names every slice
    names: dict[Source, Path] = {}
    for given in map(_absolute, map(as_path, ensure_tuple(inputs))):
        if given.is_dir():
            found = scans_among(brain_files_under(given) if task == "brain" else files_under(given), task)
            # A folder without scans stays in the list, so that it gets a failed row and does not vanish.
            for source in found or [Source(given, (), given / "folder")]:
                names.setdefault(source, name_below(given, source))
        else:
            series = series_in(given.parent).get(given) if task == "brain" and is_dicom(given) else None
            source = series or Source.at(given)
            names.setdefault(source, Path(source.stem.name))
    sources, formats = distinct(names), FORMATS[task]
    if not any(source.files for source in sources):
        raise InputError(
            f"{', '.join(str(source.image) for source in sources)}: no scans found; expected DICOM images, or names "
            f"that end in {', '.join(formats.extensions)}" + ("; in a BIDS tree, T1w images" if task == "brain" else "")
        )
    return as_cases(sources, [names[source] for source in sources], as_path(output_dir), formats)


def scans_among(files: Sequence[Path], task: str) -> list[Source]:
    return sources_among([path for path in files if not path.name.endswith(MASK_ENDINGS)], task)


def name_below(folder: Path, source: Source) -> Path:
    return source.stem.relative_to(folder) if folder in source.stem.parents else Path(source.stem.name)


def as_cases(
    sources: Sequence[Source], wanted: Sequence[Path], output_dir: Path, formats: Formats
) -> list[dict[str, Any]]:
    """Cases whose names differ from each other, and whose masks replace no input and no one else's image.

    Equal ``wanted`` names get the folders in which their files differ, then the extension, then a number. Case is
    ignored, as on macOS and Windows.
    """
    names, stems = list(wanted), [source.stem for source in sources]
    for group in _clashes(names):
        common = os.path.commonpath([stems[index].parent for index in group])
        if any(stems[index].parent != Path(common) for index in group):
            for index in group:
                names[index] = stems[index].relative_to(common)
    for group in _clashes(names):
        for index in group:
            if not sources[index].image.is_dir():
                names[index] = names[index].with_name(sources[index].image.name.replace(".", "_"))
    taken = {os.path.realpath(path).casefold() for source in sources for path in source.files}
    cases = []
    for source, name in zip(sources, names, strict=True):
        outputs = [formats, SEGMENTATIONS] if any(map(is_dicom, source.files[:1])) else [formats]
        unique = _claim(name.as_posix(), output_dir, outputs, taken)
        cases.append({"image": str(source.image), "name": unique, "files": list(map(str, source.files))})
    return cases


def _series_in(folder: Path) -> dict[Path, Source]:
    """The series of each slice in the folder."""
    sources = sources_among(list(filter(is_dicom, files_in(folder))), "brain")
    return {path: source for source in sources if len(source.files) > 1 for path in source.files}


def _claim(name: str, output_dir: Path, outputs: Sequence[Formats], taken: set[str]) -> str:
    candidate, number = name, 1
    while True:
        masks = {output_dir / (candidate + formats.mask_ending): formats for formats in outputs}
        places = {os.path.realpath(mask).casefold() for mask in masks}
        if foreign := next((mask for mask, formats in masks.items() if formats.is_foreign_image(mask)), None):
            print(f"warning: {foreign} is not a mask of this program and is kept; ours gets a number", file=sys.stderr)
        elif taken.isdisjoint(places):
            taken.update(places)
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
    if path.name == "..":
        return path.resolve()
    return path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
