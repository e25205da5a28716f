"""Sort DICOM files into series."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_monai.errors import InputError
from capsnet_monai.readers.checks import Refusal, reading
from capsnet_monai.readers.dicom.headers import count_frames, is_dicom, other_object, read_header
from capsnet_monai.utils.folders import files_in, files_under

KEYWORDS = (
    *("SOPClassUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription"),
    *("InstanceNumber", "NumberOfFrames", "Rows"),
)


@dataclass
class Series:
    """``whole_file`` marks one that stands alone: it has many frames, or is too damaged to tell its series."""

    files: list[Path]
    title: str = ""
    whole_file: bool = False
    readable: bool = True
    instances: set[str] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return Path(os.path.commonpath([path.parent for path in self.files]))


def group_series(paths: Iterable[Path]) -> list[Series]:
    """The series of images among DICOM files. One may span folders, but its copy in another folder is a second one."""
    alone: list[Series] = []
    parts: dict[tuple[str, str], dict[Path, Series]] = defaultdict(dict)
    for path in paths:
        try:
            with reading(path):
                header = read_header(path, KEYWORDS)
                if other_object(header):
                    continue
                title, instance = series_title(header), str(header.get("InstanceNumber", ""))
                uid, has_frames = str(header.get("SeriesInstanceUID") or ""), count_frames(header) > 1
        except InputError:  # it fails later, on its own
            alone.append(Series([path], whole_file=True, readable=False))
            continue
        if has_frames or (not uid and "Rows" not in header):
            alone.append(Series([path], title, whole_file=True, readable=has_frames))
        else:
            part = parts[uid, title].setdefault(path.parent, Series([], title))
            part.files.append(path)
            part.instances.add(instance)
    return alone + [series for by_folder in parts.values() for series in _joined(list(by_folder.values()))]


def series_title(header: object) -> str:
    """Its number and description, as far as it has them."""
    parts = (getattr(header, keyword, None) for keyword in ("SeriesNumber", "SeriesDescription"))
    return " ".join(str(part) for part in parts if part not in (None, ""))


def series_files(path: Path) -> list[Path]:
    """The files of the one series below a folder, or of the series beside one of its files."""
    if not path.is_dir():
        beside = group_series(filter(is_dicom, files_in(path.parent)))
        return next((series.files for series in beside if path in series.files), [path])
    found = group_series(filter(is_dicom, files_under(path)))
    if len(found) > 1:
        raise Refusal(f"a folder with {len(found)} DICOM series; name a file of the one to read")
    return found[0].files if found else []


def _joined(parts: list[Series]) -> list[Series]:
    instances = [instance for part in parts for instance in part.instances]
    if len(set(instances)) < len(instances):
        return parts
    return [Series([path for part in parts for path in part.files], parts[0].title)]
