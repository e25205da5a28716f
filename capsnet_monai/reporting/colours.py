"""The structures' colours, and colour tables for viewers."""

import colorsys
from collections.abc import Mapping
from pathlib import Path

from capsnet_monai.models.atlas import ATLAS
from capsnet_monai.utils.files import write_text

Colour = tuple[int, int, int]

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
PALETTE: tuple[Colour, ...] = ((240, 228, 66), (0, 158, 115), (86, 180, 233), (213, 94, 0), (204, 121, 167))
HUES = 21
# Saturation and brightness.
SHADES = ((0.75, 0.95), (0.4, 1.0), (0.95, 0.7), (0.5, 0.75), (1.0, 1.0), (0.25, 0.85), (0.7, 0.5))


def colour_of(value: int) -> Colour:
    """The colour of a model's label value."""
    if value <= len(PALETTE):
        return PALETTE[value - 1]
    # Once the hues have gone round, paler and darker shades keep the colours apart.
    shade = SHADES[value // HUES % len(SHADES)]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(value * 0.382 % 1, *shade))
    return red, green, blue


def colour_entries(labels: Mapping[str, int], file_values: Mapping[str, int]) -> dict[int, tuple[str, Colour]]:
    """The name and colour of each value in the masks."""
    entries: dict[int, tuple[str, Colour]] = {}
    for name, label in labels.items():  # where FreeSurfer's values merge structures, the first stands for them all
        value = file_values[name]
        is_merged = name in ATLAS and ATLAS[name].lobe and list(file_values.values()).count(value) > 1
        entries.setdefault(value, (f"{ATLAS[name].side}_cerebral_cortex" if is_merged else name, colour_of(label)))
    return entries


def write_colour_tables(folder: Path, labels: Mapping[str, int], file_values: Mapping[str, int]) -> None:
    """Write labels.ctbl for 3D Slicer, whose last column is opacity, and labels_lut.txt for freeview: transparency."""
    entries = colour_entries(labels, file_values)
    for file_name, last_column in (("labels.ctbl", 255), ("labels_lut.txt", 0)):
        rows = sorted((value, name, *colour, last_column) for value, (name, colour) in entries.items())
        lines = [f"# Color table file {file_name}", "0 background 0 0 0 0", *(" ".join(map(str, row)) for row in rows)]
        write_text(folder / file_name, "\n".join(lines) + "\n")
