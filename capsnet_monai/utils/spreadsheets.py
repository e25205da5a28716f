"""Read a table that a person typed, or saved from a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from capsnet_monai.errors import InputError

# A spreadsheet separates by semicolons where the comma is the decimal mark.
SEPARATORS = "\t,;"
# Stands for each byte that is not UTF-8.
UNDECODED = "\ufffd"
MAX_BYTES = 50_000_000


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[dict[str, str]]:
    """The rows that are not blank, without spaces around the cells. The named columns may be in any case."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: it is larger than the limit of {MAX_BYTES // 10**6} MB")
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    lines = io.StringIO(text).readlines()
    while lines and (lines[0].lower().startswith("sep=") or not lines[0].strip(f'{SEPARATORS}" \n')):
        del lines[0]
    if not lines:
        return []
    known = {name.casefold(): name for name in (*required, *optional)}
    for separator in SEPARATORS:
        [header] = _split(lines[:1], separator, path)
        columns = [known.get(name.casefold(), name) for name in header]
        if set(required) <= set(columns):
            if twice := [name for name in columns if name and columns.count(name) > 1]:
                raise InputError(f"{path}: it has two columns named {twice[0]}")
            return [
                _as_row(columns, cells, separator) for cells in _split(lines[1:], separator, path, True) if any(cells)
            ]
    cause = "it is not saved as UTF-8" if "\0" in text else f"its first line must name {' and '.join(required)}"
    raise InputError(f"{path}: {cause}")


def _split(lines: Sequence[str], separator: str, path: Path, is_body: bool = False) -> list[list[str]]:
    # A last line of our own shows whether a quotation mark was left open, which would swallow the rows after it.
    reader = csv.reader([*lines, *["end"] * is_body], delimiter=separator, skipinitialspace=True)
    try:
        rows = [[cell.strip() for cell in cells] for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}: cannot be read as a table ({error})") from None
    if is_body and rows.pop() != ["end"]:
        raise InputError(f"{path}: a quotation mark in its row {len(rows) + 2} is never closed")
    return rows


def _as_row(columns: Sequence[str], cells: Sequence[str], separator: str) -> dict[str, str]:
    """Cells beyond the header are what is left of a typed last cell that holds the separator."""
    last = len(columns) - 1
    whole = [*cells[:last], f"{separator} ".join(filter(None, cells[last:]))]
    return {column: cell for column, cell in zip_longest(columns, whole, fillvalue="") if column}
