"""Read a file with one of ITK's readers, named and never guessed."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def read_itk_header(path: Path, reader_name: str) -> Any:
    """The ``ImageIO`` of that name, with the header read. Its first use takes seconds."""
    import itk

    header = getattr(itk, reader_name).New()
    header.SetFileName(str(path))
    _call(header.ReadImageInformation)
    return header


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
