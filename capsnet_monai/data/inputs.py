"""Find the scans to segment."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from monai.utils import ensure_tuple

from capsnet_monai.data.channels import with_channels
from capsnet_monai.data.naming import as_cases, name_below
from capsnet_monai.data.sources import Source, distinct, sources_among
from capsnet_monai.errors import InputError
from capsnet_monai.readers.dicom.headers import is_dicom
from capsnet_monai.readers.formats import OUTPUT_ENDINGS
from capsnet_monai.tasks import Task, find_task
from capsnet_monai.utils.contrasts import BIDS_SUFFIXES, some_of
from capsnet_monai.utils.files import as_path
from capsnet_monai.utils.folders import files_in


def find_scans(
    inputs: str | Path | Sequence[str | Path] | None,
    output_dir: str | Path,
    task: str,
    bids_suffix: str | Sequence[str] | None = None,
    model: Any = None,
) -> list[dict[str, Any]]:
    """One case for each file given and each scan under a folder given.

    A case has its ``image`` (a file, or a DICOM series' folder), the ``files`` that it is read from, and its output's
    ``name``. A file that is missing or unreadable is a case too, and fails later on its own. Under a folder, files
    whose names end as masks or probability maps do are taken for earlier results and left out.

    Args:
        bids_suffix: of the brain images to take from a BIDS tree, in the place of T1w.
        model: the description, for a task whose model decides between pictures and volumes, and on their channels.
    """
    if inputs is None:  # MONAI's bundle tools build the dataset without setting dataset_dir
        return []
    record = find_task(task).for_model(model)
    choice = [some_of("bids_suffix", bids_suffix, list(BIDS_SUFFIXES.values()))] if bids_suffix else []
    series_in = cache(_series_in)  # a shell's * names every slice
    names: dict[Source, Path] = {}
    for given in map(_absolute, map(as_path, ensure_tuple(inputs))):
        if os.path.isdir(given):
            found = scans_among(record.list_files(given, *choice), record)
            # A folder without scans stays in the list, so that it gets a failed row and does not vanish.
            for source in found or [Source(given, (), given / "folder")]:
                names.setdefault(source, name_below(given, source))
        else:
            series = series_in(given.parent, record).get(given) if record.stacks_dicom and is_dicom(given) else None
            source = series or Source.at(given)
            names.setdefault(source, Path(source.stem.name))
    if record.takes_channels and model:
        names = _with_channels(names, model.file_count)
    sources, formats = distinct(names), record.formats
    if not any(source.files for source in sources):
        raise InputError(
            f"{', '.join(str(source.image) for source in sources)}: no scans found; expected DICOM images, or names "
            f"that end in {', '.join(formats.extensions)}{record.inputs_hint}"
        )
    return as_cases(sources, [names[source] for source in sources], as_path(output_dir), formats)


def _with_channels(names: Mapping[Source, Path], file_count: int) -> dict[Source, Path]:
    joined: dict[Source, Path] = {}
    for source, name in names.items():
        whole = with_channels(source, file_count)
        joined.setdefault(whole, name if whole is source else name.with_name(whole.stem.name))
    return joined


def scans_among(files: Sequence[Path], task: str | Task) -> list[Source]:
    return sources_among([path for path in files if not path.name.endswith(OUTPUT_ENDINGS)], task)


def _series_in(folder: Path, task: Task) -> dict[Path, Source]:
    """The series of each slice in the folder."""
    sources = sources_among(list(filter(is_dicom, files_in(folder))), task)
    return {path: source for source in sources if len(source.files) > 1 for path in source.files}


def _absolute(path: Path) -> Path:
    """The path as the user knows it: links stay, unless a ".." depends on where they lead."""
    if path.name == "..":
        return path.resolve()
    return path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
