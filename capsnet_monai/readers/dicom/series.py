"""Sort DICOM files into series."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_monai.errors import InputError
from capsnet_monai.readers.checks import Refusal, reading
from capsnet_monai.readers.dicom.headers import count_frames, is_dicom, other_object, read_header, series_title
from capsnet_monai.readers.dicom.volume import MIN_SLICES, are_separate_volumes, is_one_stack
from capsnet_monai.utils.folders import files_in, files_under

KEYWORDS = (
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription"),
    *("InstanceNumber", "NumberOfFrames", "Rows", "ConcatenationUID", "ImagePositionPatient", "PatientID"),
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
    damaged: list[Series] = []
    parts: dict[tuple[str, str], dict[Path, Series]] = defaultdict(dict)
    with_frames, patients = set(), {}
    for path in paths:
        try:
            with reading(path):
                header = read_header(path, KEYWORDS)
                if other_object(header):
                    continue
                # The parts of a concatenation share their instance number.
                instance = str(header.get("SOPInstanceUID" if header.get("ConcatenationUID") else "InstanceNumber", ""))
                title = series_title(header)
                uid = str(header.get("ConcatenationUID") or header.get("SeriesInstanceUID") or "")
                if count_frames(header) > 1:
                    with_frames.add(path)
                elif not uid and "Rows" not in header:
                    raise Refusal("it is truncated")
                if "ImagePositionPatient" in header or "NumberOfFrames" in header:  # it may be part of a volume
                    patients[path] = str(header.get("PatientID"))
        except InputError:  # it fails later, on its own
            damaged.append(Series([path], whole_file=True, readable=False))
            continue
        part = parts[uid, title].setdefault(path.parent, Series([], title))
        part.files.append(path)
        part.instances.add(instance)
    found = [series for by_folder in parts.values() for series in _joined(list(by_folder.values()))]
    found = [volume for series in found for volume in _volumes_in(series, with_frames)]
    return damaged + _with_lone_files_joined(found, patients)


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


def _volumes_in(series: Series, with_frames: set[Path]) -> list[Series]:
    """A series' multi-frame files are either the parts of one volume, or a volume each, such as one for each echo."""
    whole = [path for path in series.files if path in with_frames]
    if not whole or (len(series.files) > 1 and not are_separate_volumes(series.files)):
        return [series]
    rest = [path for path in series.files if path not in with_frames]
    return [Series([path], series.title, whole_file=True) for path in whole] + [Series(rest, series.title)] * bool(rest)


def _with_lone_files_joined(found: list[Series], patients: Mapping[Path, str]) -> list[Series]:
    """Some anonymisers give each file a series UID of its own, and an archive then gives each a folder.

    Slices with one title are joined even if they do not stack, so that they fail once and with the real cause.
    """
    in_folder = Counter(path.parent for series in found for path in series.files)
    for by_title in (True, False):
        groups = defaultdict(list)
        for series in found:
            if len(series.files) == 1 and (path := series.files[0]) in patients:
                folder = path.parent if in_folder[path.parent] > 1 else path.parent.parent
                groups[patients[path], folder, series.title * by_title].append(series)
        for (*_, title), group in groups.items():
            files = [series.files[0] for series in group]
            are_slices = by_title and len(group) >= MIN_SLICES and not any(series.whole_file for series in group)
            if are_slices or (len(group) > 1 and is_one_stack(files)):
                taken = set(files)
                found = [series for series in found if series.files[0] not in taken] + [Series(files, title)]
    return found
