"""NRRD files of one slice, in which MONAI Label and 3D Slicer store a radiograph's mask."""

from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np

from capsnet_monai.readers.checks import Refusal, check_picture_size, reading
from capsnet_monai.readers.content import LPS_TO_RAS
from capsnet_monai.readers.itk_images import read_itk_header, read_itk_pixels
from capsnet_monai.readers.nifti import read_nifti_radiograph
from capsnet_monai.readers.nrrd_meta import TextHeader


def read_nrrd_slice(path: Path) -> np.ndarray:
    """The rows as a viewer shows them."""
    with reading(path), TemporaryDirectory() as folder:
        shape = [*map(int, TextHeader.read(path).fields.get("sizes", "").split())]
        sides = [size for size in shape if size != 1]
        if len(sides) != 2 or len(shape) > 3:
            raise Refusal(f"expected an NRRD file of one slice with one value a pixel, got the shape {tuple(shape)}")
        check_picture_size(*sides)
        header = read_itk_header(path, "NrrdImageIO")
        affine, dimensions = np.eye(4), header.GetNumberOfDimensions()
        affine[:dimensions, :dimensions] = np.transpose([header.GetDirection(axis) for axis in range(dimensions)])
        # By way of NIfTI, so that a mask is turned by the same rules as a radiograph that has the same directions.
        converted = Path(folder, "slice.nii")
        nibabel.Nifti1Image(read_itk_pixels(header, 3).T, LPS_TO_RAS @ affine).to_filename(converted)
        return read_nifti_radiograph(converted).rows
