"""Read a file with one of ITK's readers, named and never guessed."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from capsnet_monai.readers.content import LPS_TO_RAS


def read_itk_header(path: Path, reader_name: str) -> Any:
    """The ``ImageIO`` of that name, with the header read. Its first use takes seconds."""
    import itk

    header = getattr(itk, reader_name).New()
    header.SetFileName(str(path))
    _call(header.ReadImageInformation)
    return header


def itk_affine(header: Any) -> np.ndarray:
    """From a volume's voxels to RAS."""
    steps = np.array([np.multiply(header.GetDirection(axis)[:3], header.GetSpacing(axis)) for axis in range(3)]).T
    return np.asarray(LPS_TO_RAS @ from_matvec(steps, [header.GetOrigin(axis) for axis in range(3)]))


def read_itk_pixels(header: Any, dimensions: int) -> np.ndarray:
    """float32 with x as the last axis in space, and after it an axis of channels if there are several."""
    import itk

    kind = itk.VectorImage if header.GetNumberOfComponents() > 1 else itk.Image
    reader = itk.ImageFileReader[kind[itk.F, dimensions]].New(FileName=header.GetFileName(), ImageIO=header)
    _call(reader.Update)
    return np.asarray(itk.array_from_image(reader.GetOutput()))


def _call(method: Callable[[], None]) -> None:
    try:
        method()
    except RuntimeError as error:  # the cause comes last, after a trace through ITK's sources
        cause = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Reason:")][-1]
        raise RuntimeError(re.sub(r"^.*\(0x\w+\): |^\[nrrd\] \w+: ", "", cause)) from None
