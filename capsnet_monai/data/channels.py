"""Gather the files of one image's channels, which are numbered as in CASE_0000.nii.gz and CASE_0001.nii.gz."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capsnet_monai.data.sources import Source
from capsnet_monai.readers.channels import channel_files, channel_number, channel_path, without_number
from capsnet_monai.readers.choice import source_files
from capsnet_monai.readers.formats import without_extension

# What 3D Slicer and this program add to the name of the image.
LABEL_MARK = re.compile(r"(?<=.)(\.seg|-label|_seg)$", re.IGNORECASE)
# So many numbers in a row may be missing before a case's last channel.
WIDEST_GAP = 4


def case_files(case: Mapping[str, Any]) -> list[Path]:
    """The file of each channel of a labelled case, up to the last that exists."""
    image = Path(case["image"])
    if "channels" in case:
        return [*map(Path, case["channels"])]
    if not is_numbered(case):
        return [image]
    number = channel_number(image) or 0
    for other in itertools.count():
        if os.path.lexists(channel_path(image, other)):
            number = max(number, other)
        elif other >= number + WIDEST_GAP:
            break
    return [channel_path(image, other) for other in range(number + 1)]


def is_numbered(case: Mapping[str, Any]) -> bool:
    """A number is a channel's only if the label has the image's name without it. Otherwise it is the case's own."""
    image, label = (without_extension(Path(case[key])) for key in ("image", "label"))
    return image.name != without_number(image).name in (label.name, LABEL_MARK.sub("", label.name))


def with_channels(source: Source, count: int) -> Source:
    """The whole input that one of its files belongs to, for a model whose channels lie in up to ``count`` files.

    It is named without the number. For a model of one file, that is so only for a lone ``_0000``, since frames and
    tiles are numbered too.
    """
    if (number := channel_number(source.image)) is None or not os.path.isfile(source.image):
        return source
    files = channel_files(source.image, count)
    if len(files) == 1 and (number or os.path.lexists(channel_path(source.image, 1))):
        return source
    return of_files(files, without_number(source.stem))


def of_files(files: list[Path], stem: Path) -> Source:
    """One that is missing is found out when the image is read."""
    present = [path for path in files if os.path.lexists(path)] or files
    return Source(present[0], tuple(part for path in present for part in source_files(path)), stem)
