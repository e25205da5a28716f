"""Gather files into the images that they hold: one file, a header with its data, or a DICOM series."""

import os
import re
import stat
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from capsnet_monai.errors import InputError
from capsnet_monai.readers.checks import reading
from capsnet_monai.readers.choice import counts_as_dicom, source_files
from capsnet_monai.readers.dicom.headers import is_dicom
from capsnet_monai.readers.dicom.series import Series, group_series, series_files
from capsnet_monai.readers.formats import DICOM_ENDINGS, POINTERS, Formats, has_ending, is_unmarked, without_extension
from capsnet_monai.readers.packing import open_unpacked
from capsnet_monai.tasks import Task, find_task

# With a number, which a marker such as DONE has not, and without an extension, such as that of slurm-1.out.
SLICE_NAME = re.compile(r"(?=.*\d)[^.]*(\.\d+)*(\.gz)?")


@dataclass(frozen=True)
class Source:
    """``image`` is a file, or a series' folder. ``stem`` is the path after which its outputs are named."""

    image: Path
    files: tuple[Path, ...]
    stem: Path

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path, tuple(source_files(path)), path if os.path.isdir(path) else without_extension(path))


def sources_among(files: Sequence[Path], task: str | Task) -> list[Source]:
    """The images of the task's formats, in the order of their paths."""
    record, dicoms = find_task(task), dict.fromkeys(filter(counts_as_dicom, files))
    slice_names = set(map(_without_numbers, dicoms))
    others = [
        path
        for path in files
        if path not in dicoms and (_without_numbers(path) in slice_names or _is_or_may_be_image(path, record.formats))
    ]
    found, series = list(map(Source.at, others)), group_series(dicoms)
    if record.stacks_dicom:
        found += _series_sources(series, Counter(path.parent for path in [*others, *dicoms]))
    else:
        found += [Source.at(path) for one in series for path in one.files]
    return distinct(sorted(found, key=lambda source: (source.image, source.stem)))


def _without_numbers(path: Path) -> Path:
    """A file that is named as the DICOM files beside it are is a damaged one of them."""
    return path.with_name(re.sub(r"\d+", "#", path.name))


def _is_or_may_be_image(path: Path, formats: Formats) -> bool:
    """What cannot be read may be DICOM, or a link to a folder. As a case it fails, and does not vanish."""
    if has_ending(path, formats.extensions + DICOM_ENDINGS):
        return True
    if not is_unmarked(path):
        return False
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            return False
        with open_unpacked(path) as file:
            start = file.read(1024)
    except (OSError, EOFError, zlib.error):
        return True
    is_text = start and b"\0" not in start
    return start.startswith(POINTERS) or (not is_text and bool(SLICE_NAME.fullmatch(path.name)))


def source_at(path: Path, task: str | Task) -> Source:
    """The one image that a list names: by its file, by any file of its DICOM series, or by the series' folder."""
    if not find_task(task).stacks_dicom or not (path.is_dir() or is_dicom(path)):
        return Source.at(path)
    with suppress(InputError), reading(path):  # it fails later, on its own
        return replace(Source.at(path), files=tuple(series_files(path)))
    return Source(path, (), path)


def distinct(sources: Iterable[Source]) -> list[Source]:
    """Each image once, whichever of its files names it."""
    once: dict[frozenset[Path], Source] = {}
    for source in sources:
        once.setdefault(frozenset(source.files or [source.image]), source)
    parts = {path for source in once.values() for path in source.files if path != source.image}
    return [source for source in once.values() if source.image not in parts]


def _series_sources(series: Sequence[Series], images_in: Counter[Path]) -> list[Source]:
    """A series is named after its folder, with its number and description if it shares that."""
    sharing = Counter(one.folder for one in series if not one.whole_file)
    sources = []
    for one in series:
        folder = stem = one.folder
        if one.whole_file and (images_in[folder] > 1 or not one.readable):
            sources.append(Source.at(one.files[0]))
            continue
        if sharing[folder] > 1:
            stem = folder.parent / "_".join([folder.name, *re.findall(r"[\w-]+", one.title[:64])])
        sources.append(Source(folder, tuple(one.files), stem))
    return sources
