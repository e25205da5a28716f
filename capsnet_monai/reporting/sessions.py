"""The scans of one subject, in the order of their sessions."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from capsnet_monai.utils.contrasts import T1

Row = Mapping[str, Any]

# The alphabet would put ses-post before ses-pre.
FIRST_SESSION = re.compile(r"ses-(pre|base|bl$|screen|before|test$)", re.IGNORECASE)


def contrast_of(row: Row) -> str:
    """The volumes of different contrasts are not compared. A row that names none counts as a T1's."""
    return str(row.get("contrast") or T1)


def series_of_subjects(rows: Sequence[Row]) -> list[list[int]]:
    """For each subject with several masks of one contrast, the indices of their rows."""
    indices = defaultdict(list)
    for index, row in enumerate(rows):
        if row.get("subject") and row["status"] != "failed":
            indices[row["subject"], contrast_of(row)].append(index)
    return [sorted(own, key=lambda index: _order(rows[index])) for own in indices.values() if len(own) > 1]


def _order(row: Row) -> tuple[bool, list[Any]]:
    session = row.get("session", "")
    parts = re.split("([0-9]+)", f"{session}\n{row['name']}")
    return not FIRST_SESSION.match(session), [int(part) if place % 2 else part for place, part in enumerate(parts)]
