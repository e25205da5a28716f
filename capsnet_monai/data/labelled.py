"""Labelled scans: Decathlon lists, folders with images/ and labels/, FreeSurfer subjects folders, and JSRT."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from capsnet_monai.data.inputs import scans_among
from capsnet_monai.data.jsrt import find_jsrt_pairs
from capsnet_monai.data.layouts import FREESURFER_TEMPLATES
from capsnet_monai.data.naming import as_cases, name_below
from capsnet_monai.data.participants import ADNI_SUBJECT, BIDS_SUBJECT
from capsnet_monai.data.sources import Source, source_at, sources_among
from capsnet_monai.errors import InputError
from capsnet_monai.readers.formats import NRRD_ENDINGS, has_ending, is_unmarked, without_extension
from capsnet_monai.tasks import find_task
from capsnet_monai.utils.files import as_path, read_json
from capsnet_monai.utils.folders import files_under

Case = dict[str, str]

# What 3D Slicer and this program add to the name of the image.
LABEL_MARK = re.compile(r"(?<=.)(\.seg|-label|_seg)$", re.IGNORECASE)
SECTIONS = {
    "training": ("training", "train"),
    "validation": ("validation", "val", "valid", "validate"),
    "test": ("test", "testing"),
}

logger = logging.getLogger(__name__)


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
        return listed_cases(listing, section)
    record = find_task(task)
    for layout in record.layouts:
        if cases := layout(path, task=task, section=section, training_fold=training_fold):
            return list(cases)
    raise InputError(
        f"{path}: no labelled scans; expected dataset.json, {record.formats.name} files in images/ and labels/, "
        f"or {record.own_layout}"
    )


def find_list(source: Path) -> Path | None:
    return next((path for path in (source, source / "dataset.json") if path.is_file()), None)


def section_names(path: Path) -> dict[str, str]:
    """The list's own name for each section that it has."""
    content = read_json(path)
    filled = [name for name, entries in content.items() if entries] if isinstance(content, dict) else []
    spellings = [(section, word, name) for section, words in SECTIONS.items() for word in words for name in filled]
    return {section: name for section, word, name in reversed(spellings) if name.lower() == word}


def listed_cases(path: Path, section: str) -> list[Case]:
    content = read_json(path)
    if isinstance(content, dict) and not content.get(section):
        section = section_names(path).get(section, section)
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


def paired_cases(folder: Path, task: str, **_: Any) -> list[Case]:
    if not (folder / "images").is_dir():
        return []
    if not (folder / "labels").is_dir():
        raise InputError(f"{folder}: it has images/ but no labels/")
    labels = _labels_by_name(folder / "labels", task)
    cases = []
    for scan in scans_among(files_under(folder / "images"), task):
        image, relative = scan.image, scan.image.relative_to(folder / "images")
        matches = labels.get(name_below(folder / "images", scan), [folder / "labels" / relative])
        if len(matches) > 1:
            raise InputError(f"{image}: several label files have its name: {', '.join(map(str, matches))}")
        # A folder may hold several series, and any file of one names it.
        image = scan.files[0] if image.is_dir() and scan.stem != image else image
        cases.append(_case(image, matches[0], _subject_in(relative if relative.name else Path(scan.stem.name))))
    return cases


def _labels_by_name(folder: Path, task: str) -> dict[Path, list[Path]]:
    """A label that has an image's very name wins over one with a mark, such as NAME.seg.nrrd."""
    files = files_under(folder)
    sources = sources_among(files, task)
    sources += set(map(Source.at, filter(partial(has_ending, endings=NRRD_ENDINGS), files))) - set(sources)
    exact: dict[Path, list[Path]] = {}
    marked: dict[Path, list[Path]] = {}
    for label in sources:
        name = name_below(folder, label)
        exact.setdefault(name, []).append(label.image)
        if mark := LABEL_MARK.search(name.name):
            marked.setdefault(name.with_name(name.name[: mark.start()]), []).append(label.image)
    return marked | exact


def jsrt_cases(folder: Path, section: str, training_fold: int | None, **_: Any) -> list[Case]:
    return [_case(image, label, image.stem) for image, label in find_jsrt_pairs(folder, section, training_fold)]


def freesurfer_cases(folder: Path, **_: Any) -> list[Case]:
    subjects = [folder] if (folder / "mri").is_dir() else sorted(folder.iterdir())
    # FreeSurfer links its templates into every subjects folder.
    subjects = [subject for subject in subjects if not subject.name.startswith((*FREESURFER_TEMPLATES, "."))]
    for subject in subjects:
        if any(os.path.isdir(path) and not os.access(path, os.X_OK) for path in (subject, subject / "mri")):
            logger.warning("%s: no permission to look into it, so it is left out", subject)
        elif os.path.isdir(subject / "mri") and not _may_have_brainmask(subject):
            logger.warning("%s: it has no mri/brainmask.mgz, so it is left out", subject)
    return [
        _case(subject / "mri/brainmask.mgz", subject / "mri/aseg.mgz", _subject_in(Path(subject.name), subject.name))
        for subject in filter(_may_have_brainmask, subjects)
    ]


def _may_have_brainmask(subject: Path) -> bool:
    """A link to what is missing makes a case, which then fails."""
    links = [subject / "mri", *[subject] * is_unmarked(subject)]
    is_missing = any(os.path.islink(path) and not os.path.exists(path) for path in links)
    return is_missing or os.path.lexists(subject / "mri/brainmask.mgz")


def _case(image: Path, label: Path, subject: str) -> Case:
    return {"image": str(image), "label": str(label), "subject": subject}


def _subject_in(path: Path, otherwise: str | None = None) -> str:
    """The BIDS or ADNI subject nearest to the file's name, or else a subject of the file's own."""
    for part in reversed(path.parts):
        if match := BIDS_SUBJECT.search(part) or ADNI_SUBJECT.search(part):
            return match.group()
    return otherwise or without_extension(path).as_posix()


def name_cases(cases: Sequence[Case], output_dir: str | Path, task: str) -> list[dict[str, Any]]:
    """Add each image's ``files``, and its output's ``name``: its path below the folder that all the images share."""
    if not cases:
        return []
    sources = [source_at(Path(os.path.abspath(case["image"])), task) for case in cases]
    common = Path(os.path.commonpath([source.image.parent for source in sources]))
    names = [name_below(common, source) for source in sources]
    named = as_cases(sources, names, as_path(output_dir), find_task(task).formats)
    return [{**case, **found} for case, found in zip(cases, named, strict=True)]
