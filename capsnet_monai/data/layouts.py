"""Pick the scans in BIDS trees and FreeSurfer subjects folders, which also hold masks and other contrasts."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from capsnet_monai.readers.formats import is_unmarked, without_extension
from capsnet_monai.utils.folders import walk

# The whole head comes first, as in any other input. All but the last two are on the grid of FreeSurfer's own results.
FREESURFER_T1S = ("orig", "nu", "T1", "brainmask", "norm", "brain", "rawavg", "orig/001")
# Anyone may have an mri/T1.mgz, but these names are FreeSurfer's own.
FREESURFER_MARKS = ("orig", "orig/001", "rawavg", "nu", "brainmask", "norm", "aseg")
FREESURFER_EXTRAS = ("bem", "label", "qdec", "scripts", "stats", "surf", "tmp", "touch", "trash")
FREESURFER_TEMPLATES = ("fsaverage", "cvs_avg35", "lh.EC_average", "rh.EC_average", "V1_average")
BIDS_NAME = re.compile(r"sub-[A-Za-z0-9+]+_")
BIDS_DATATYPES = ("anat", "dwi", "fmap", "func", "perf", "pet", "swi")
BIDS_EXTRAS = ("code", "derivatives", "sourcedata", "stimuli")
NNUNET_LABELS = ("labelsTr", "labelsTs")

logger = logging.getLogger(__name__)


def brain_files_under(folder: Path, suffixes: Sequence[str] = ("T1w",)) -> list[Path]:
    """The files at any depth, but of a FreeSurfer subject one T1, and of a BIDS tree the raw images of the suffixes."""
    found: list[Path] = []
    trees: list[Path] = []
    subjects: list[Path] = []
    for parent, folders, names in walk(folder):
        if parent.name == "mri" and _is_freesurfer(parent):
            t1s = [parent / f"{name}.mgz" for name in FREESURFER_T1S]
            found.append(next(filter(os.path.exists, t1s), t1s[0]))  # without any, the subject gets a failed row
            folders.clear()
            continue
        if _is_freesurfer(parent / "mri") or any(_is_freesurfer(parent / name / "mri") for name in folders):
            folders[:] = [name for name in folders if name not in FREESURFER_EXTRAS]
        folders[:] = [name for name in folders if not name.startswith(FREESURFER_TEMPLATES)]
        # A link to a missing folder is listed among the files.
        names = [name for name in names if not name.startswith(FREESURFER_TEMPLATES) or os.path.isfile(parent / name)]
        if _is_bids_root(parent, folders, names, suffixes):
            trees.append(parent)
            folders[:], names = ([name for name in listed if name not in BIDS_EXTRAS] for listed in (folders, names))
            subjects += [parent / name for name in folders if name.startswith("sub-")]
        in_tree = any(
            parent.is_relative_to(tree) and parent.relative_to(tree).as_posix().startswith("sub-") for tree in trees
        )
        for name in names:
            in_bids = in_tree or (parent.name in BIDS_DATATYPES and BIDS_NAME.match(name))
            if not in_bids or _has_suffix(name, suffixes) or _is_missing_folder(parent / name):
                found.append(parent / name)
    with_image = {parent for path in found for parent in path.parents}
    for subject in subjects:
        if subject not in with_image:
            logger.warning("%s: this BIDS subject has no %s image, and is left out", subject, " or ".join(suffixes))
    return sorted(found)


def raw_files_under(folder: Path) -> list[Path]:
    """The files at any depth, without a BIDS tree's derivatives and without nnU-Net's labels."""
    found: list[Path] = []
    for parent, folders, names in walk(folder):
        others = BIDS_EXTRAS if _is_bids_root(parent, folders, names, ()) else NNUNET_LABELS
        folders[:] = [name for name in folders if name not in others]
        found += [parent / name for name in names]
    return sorted(found)


def freesurfer_subject(image: Path) -> Path | None:
    """The subject's folder, if the image lies in a FreeSurfer subject's mri/."""
    return next((mri.parent for mri in image.parents[:2] if mri.name == "mri" and _is_freesurfer(mri)), None)


def _is_missing_folder(path: Path) -> bool:
    return (path.name == "anat" or path.name.startswith("ses-")) and is_unmarked(path) and not os.path.exists(path)


def _is_freesurfer(mri: Path) -> bool:
    return os.path.isdir(mri) and any(os.path.lexists(mri / f"{name}.mgz") for name in FREESURFER_MARKS)


def _is_bids_root(folder: Path, folders: list[str], names: list[str], suffixes: Sequence[str]) -> bool:
    if not any(name.startswith("sub-") for name in folders):
        return False
    patterns = (f"sub-*/**/anat/sub-*_{suffix}.nii*" for suffix in ("T1w", *suffixes))
    return "dataset_description.json" in names or any(any(folder.glob(pattern)) for pattern in patterns)


def _has_suffix(name: str, suffixes: Sequence[str]) -> bool:
    entities = without_extension(Path(name)).name.lower().split("_")
    is_magnitude = not {"part-phase", "part-real", "part-imag"}.intersection(entities)
    return is_magnitude and entities[-1] in map(str.lower, suffixes)
