"""Labelled scans: Decathlon lists, folders with images/ and labels/, FreeSurfer subjects folders, and JSRT."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from capsnet_monai.data.jsrt import find_jsrt_pairs
from capsnet_monai.data.scans import files_under, output_names, scans_under
from capsnet_monai.errors import InputError
from capsnet_monai.files import as_path, read_json
from capsnet_monai.formats import FORMATS, Formats, without_extension

Case = dict[str, str]

BIDS_SUBJECT = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9]+")
ADNI_SUBJECT = re.compile(r"(?<!\d)\d{3}_S_\d{4,5}(?!\d)")
OWN_LAYOUTS = {
    "brain": "FreeSurfer subjects with mri/brainmask.mgz and mri/aseg.mgz",
    "chest": "JSRT's .IMG files with SCR's fold1/ and fold2/",
}


def find_labelled_cases(
    source: str | Path | None, task: str, section: str = "training", training_fold: int | None = 1
) -> list[Case]:
    """Each case's ``image``, ``label`` and ``subject``. A file that is missing is found out when it is read.

    Args:
        source: a Decathlon list or the folder that holds it as dataset.json; a folder with images/ and labels/;
            for the brain, a FreeSurfer subjects folder or one subject in it; for the chest, a folder with JSRT and SCR.
        section: of a list, or of JSRT. Any other folder is taken whole.
        training_fold: the fold of JSRT that is ``training``. The other is ``test``.
    """
    if source is None:  # MONAI's bundle tools build the dataset without setting dataset_dir
        return []
    path = as_path(source).absolute()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if listing := find_list(path):  # before images/, which would mix the list's test cases into training
        cases = listed_cases(listing, section)
    elif task == "chest" and (pairs := find_jsrt_pairs(path, section, training_fold)):
        cases = [_case(image, label, image.stem) for image, label in pairs]
    elif (path / "images").is_dir():
        cases = _paired(path, FORMATS[task])
    else:
        cases = _freesurfer(path) if task == "brain" else []
    if not cases:
        raise InputError(
            f"{path}: no labelled scans; expected dataset.json, {FORMATS[task].name} files in images/ and labels/, "
            f"or {OWN_LAYOUTS[task]}"
        )
    return cases


def find_list(source: Path) -> Path | None:
    return next((path for path in (source, source / "dataset.json") if path.is_file()), None)


def listed_cases(path: Path, section: str) -> list[Case]:
    content = read_json(path)
    entries = content.get(section) if isinstance(content, dict) else None
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path}: the list has no cases under "{section}"')
    cases: dict[Path, Case] = {}
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not all(isinstance(entry.get(key), str) for key in ("image", "label")):
            raise InputError(f'{path}: case {number} of "{section}" needs the paths "image" and "label", got {entry!r}')
        names = [entry[key].replace("\\", "/") for key in ("image", "label")]  # lists are written on Windows too
        image, label = (path.parent / name for name in names)
        if image in cases:
            raise InputError(f'{path}: {entry["image"]} is listed twice in "{section}"')
        cases[image] = _case(image, label, _stated_subject(entry) or _subject_in(Path(names[0])))
    return list(cases.values())


def _stated_subject(entry: Mapping[str, Any]) -> str:
    return "" if entry.get("subject") is None else str(entry["subject"]).strip()


def _paired(folder: Path, formats: Formats) -> list[Case]:
    if not (folder / "labels").is_dir():
        raise InputError(f"{folder}: it has images/ but no labels/")
    labels: dict[Path, list[Path]] = {}
    for path in files_under(folder / "labels", formats.extensions):
        labels.setdefault(without_extension(path.relative_to(folder / "labels")), []).append(path)
    cases = []
    for image in scans_under(folder / "images", formats):
        relative = image.relative_to(folder / "images")
        matches = labels.get(without_extension(relative), [folder / "labels" / relative])
        if len(matches) > 1:
            raise InputError(f"{image}: several label files have its name: {', '.join(map(str, matches))}")
        cases.append(_case(image, matches[0], _subject_in(relative)))
    return cases


def _freesurfer(folder: Path) -> list[Case]:
    subjects = [folder] if (folder / "mri").is_dir() else sorted(folder.iterdir())
    return [
        _case(subject / "mri/brainmask.mgz", subject / "mri/aseg.mgz", _subject_in(Path(subject.name), subject.name))
        for subject in subjects
        # FreeSurfer links its templates into every subjects folder.
        if (subject / "mri/brainmask.mgz").exists() and not subject.name.startswith(("fsaverage", "."))
    ]


def _case(image: Path, label: Path, subject: str) -> Case:
    return {"image": str(image), "label": str(label), "subject": subject}


def _subject_in(path: Path, otherwise: str | None = None) -> str:
    """The BIDS or ADNI subject nearest to the file's name, or else a subject of the file's own."""
    for part in reversed(path.parts):
        if match := BIDS_SUBJECT.search(part) or ADNI_SUBJECT.search(part):
            return match.group()
    return otherwise or without_extension(path).as_posix()


def name_cases(cases: Sequence[Case], output_dir: str | Path, task: str) -> list[Case]:
    """Add the ``name`` of each case's output: its path below the folder that all the images share."""
    if not cases:
        return []
    images = [Path(os.path.abspath(case["image"])) for case in cases]
    common = os.path.commonpath([image.parent for image in images])
    names = output_names(images, [image.relative_to(common) for image in images], as_path(output_dir), FORMATS[task])
    return [{**case, "name": name} for case, name in zip(cases, names, strict=True)]
