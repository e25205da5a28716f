"""Sort DICOM files into series."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_monai.errors import InputError
from capsnet_monai.readers.checks import Refusal, reading
from capsnet_monai.readers.dicom.headers import count_frames, is_dicom, other_object, read_header, series_title
from capsnet_monai.readers.dicom.volume import MIN_SLICES, are_separate_volumes, by_plane, is_one_stack
from capsnet_monai.utils.folders import files_in, files_under

KEYWORDS = (
    *("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription"),
    *("InstanceNumber", "NumberOfFrames", "Rows", "ConcatenationUID", "ImagePositionPatient", "PatientID", "StudyDate"),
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
    with_frames, visits = set(), {}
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
                    visits[path] = f"{header.get('PatientID')} {header.get('StudyDate')}"
        except InputError:  # it fails later, on its own
            damaged.append(Series([path], whole_file=True, readable=False))
            continue
        part = parts[uid, title].setdefault(path.parent, Series([], title))
        part.files.append(path)
        part.instances.add(instance)
    found = [series for by_folder in parts.values() for series in _joined(list(by_folder.values()))]
    found = [volume for series in found for volume in _volumes_in(series, with_frames)]
    return damaged + _with_lone_files_joined(found, visits)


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
    """In each plane, a series' multi-frame files are the parts of one volume, or a volume each, as for each echo."""
    if with_frames.isdisjoint(series.files):
        return [series]
    try:
        planes = by_plane(series.files) if len(series.files) > 1 else []
    except InputError:  # the series then fails with that cause
        return [series]
    stacks = [
        list(plane)
        for plane in planes
        if len(plane) > 1 and not with_frames.isdisjoint(plane) and not are_separate_volumes(plane)
    ]
    others = [path for path in series.files if not any(path in stack for stack in stacks)]
    whole = [Series([path], series.title, whole_file=True) for path in others if path in with_frames]
    rest = [path for path in others if path not in with_frames]
    return whole + [Series(files, series.title) for files in (*stacks, rest) if files]


def _with_lone_files_joined(found: list[Series], visits: Mapping[Path, str]) -> list[Series]:
    """Some anonymisers give each file a series UID of its own, or even a series number or a patient.

    Files are joined by what they still share. An archive may also have given each a folder.
    """
    lone = {series.files[0]: series for series in found if len(series.files) == 1 and series.files[0] in visits}
    below = Counter(folder for series in found for path in series.files for folder in path.parents) if lone else {}
    joined = []
    for by_visit, by_title in (True, True), (True, False), (False, False):
        groups = defaultdict(list)
        for path, series in lone.items():
            folder = next((folder for folder in path.parents if below[folder] > 1), None)
            if by_visit or not series.whole_file:  # or a cohort's whole volumes would all be compared
                groups[folder, visits[path] * by_visit, series.title * by_title].append(path)
        for (*_, title), group in groups.items():
            are_slices = len(group) >= MIN_SLICES and not any(lone[path].whole_file for path in group)
            for files in _planes(group) if are_slices else [group]:
                # A visit's slices are joined even if they do not stack, so that they fail once, with the real cause.
                if (by_visit and are_slices and len(files) >= MIN_SLICES) or (len(files) > 1 and is_one_stack(files)):
                    joined.append(Series(files, title))
        taken = {path for series in joined for path in series.files}
        lone = {path: series for path, series in lone.items() if path not in taken}
    return [series for series in found if series.files[0] not in taken] + joined


def _planes(files: list[Path]) -> list[list[Path]]:
    try:
        return list(map(list, by_plane(files)))
    except InputError:  # each then fails on its own
        return []
