"""One slice in a format for volumes. Its pixels stay in the file's order, so that a mask has the file's grid."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from capsnet_monai.readers.checks import Refusal, check_picture_size, check_volume_shape
from capsnet_monai.readers.content import LPS_TO_RAS, Radiograph, square_side
from capsnet_monai.readers.formats import META_ENDINGS, NIFTI_ENDINGS, NRRD_ENDINGS, PAIR_ENDINGS, has_ending
from capsnet_monai.readers.nifti import mm_per_unit, opened_nifti
from capsnet_monai.readers.nrrd_slices import nrrd_slice_image

SLICE_ENDINGS = NIFTI_ENDINGS + PAIR_ENDINGS + NRRD_ENDINGS + META_ENDINGS


def read_slice(path: Path, file_values: Mapping[str, int] | None = None) -> Radiograph:
    """``file_values`` are those that a label's segments get by their names."""
    if has_ending(path, NRRD_ENDINGS + META_ENDINGS):
        return as_slice(nrrd_slice_image(path, file_values))
    with opened_nifti(path) as image:
        return as_slice(image)


def as_slice(image: Any) -> Radiograph:
    """Of any nibabel image. Its colours, or its fourth axis, are the last axis of the ``rows``."""
    axes = [axis for axis, size in enumerate(image.shape[:3]) if size != 1]
    if len(axes) != 2 or sum(size != 1 for size in image.shape[3:]) > 1:
        raise Refusal(f"expected one 2D image, got the shape {tuple(map(int, image.shape))}")
    check_picture_size(*(sides := [int(image.shape[axis]) for axis in axes]))
    check_volume_shape([*sides, 1 + int(np.prod(image.shape[3:]))])
    if image.get_data_dtype().kind not in "uifV":
        raise Refusal(f"expected grey or colour pixels, got the type {image.get_data_dtype()}")
    pixels = np.asarray(image.dataobj).reshape(*sides, -1)
    if colours := pixels.dtype.names:
        pixels = np.dstack([pixels[colour] for colour in colours[:3]])
    plane = np.nan_to_num(image.affine[:3, [*axes, 3]])
    lengths = np.linalg.norm(plane[:, :2], axis=0)
    # Converters write 1 where they know no size.
    pixel_mm = 0 if np.allclose(lengths, 1) else square_side((lengths * mm_per_unit(image)).tolist())
    is_placed = isinstance(image, nibabel.Nifti1Pair) and (image.header["sform_code"] or image.header["qform_code"])
    # ITK gives its own identity to a picture, and so to MONAI Label's masks.
    to_view = _to_view(plane) if is_placed and not np.allclose(image.affine, LPS_TO_RAS) else None
    placed = None if to_view is None else plane * mm_per_unit(image)
    return Radiograph(pixels.swapaxes(0, 1), pixel_mm, plane=placed, to_view=to_view)


def _to_view(plane: np.ndarray) -> np.ndarray | None:
    """The affine from the file's axes to a viewer's, with the patient's left on the right and the head or front up.

    It is None if the plane says nothing: nibabel's users save a picture towards R and A by chance, with no origin.
    """
    directions = "".join(filter(None, nibabel.aff2axcodes(nibabel.affines.from_matvec(plane[:, :2]))))
    if len(directions) < 2 or (directions == "RA" and not plane[:, 2].any()):
        return None
    affine = np.diag([*(-1.0 if direction in "RAS" else 1.0 for direction in directions), 1, 1])
    return affine if directions[0] == min(directions, key="LRPAIS".index) else affine[[1, 0, 2, 3]]
