"""The kinds of file that each task reads and writes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel
from PIL import Image

from capsnet_monai.errors import InputError

MASK_STAMP = "capsnet_monai mask"  # in a mask's header, so that a rerun replaces only its own masks


@dataclass(frozen=True)
class Formats:
    """``read_stamp`` gives the text of an image's header in which masks carry ``MASK_STAMP``."""

    name: str
    extensions: tuple[str, ...]
    mask_ending: str
    read_stamp: Callable[[Path], object]

    def is_foreign_image(self, path: Path) -> bool:
        try:
            return self.read_stamp(path) != MASK_STAMP
        except Exception:  # absent, or no image
            return False


def _nifti_description(path: Path) -> object:
    return nibabel.load(path).header["descrip"].item().decode("latin-1")  # type: ignore[index]


def _png_software(path: Path) -> object:
    with Image.open(path) as picture:
        return picture.info.get("Software")


VOLUMES = Formats("NIfTI or MGZ", (".nii.gz", ".nii", ".mgz", ".mgh"), "_seg.nii.gz", _nifti_description)
RADIOGRAPHS = Formats("PNG, JPEG or JSRT", (".png", ".jpg", ".jpeg", ".img"), "_seg.png", _png_software)
FORMATS = {"brain": VOLUMES, "chest": RADIOGRAPHS}


def without_extension(path: Path) -> Path:
    ending = next((ending for ending in VOLUMES.extensions if path.name.lower().endswith(ending)), path.suffix)
    return path.with_name(path.name[: len(path.name) - len(ending)] or path.name)


def require_file(path: Path, formats: Formats) -> None:
    if path.is_dir():
        raise InputError(f"{path}: a folder with no {formats.name} file in it")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if not path.name.lower().endswith(formats.extensions):
        raise InputError(f"{path}: not a {formats.name} file; the name must end in {', '.join(formats.extensions)}")
