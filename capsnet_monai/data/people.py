"""Tell which cases are of one person, however their subjects and paths are spelt."""

import os
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

Case = Mapping[str, str]


def people_in(cases: Sequence[Case]) -> list[str]:
    """For each case, the first in sorted order of the ``subject`` values that name its person."""
    people = [case["subject"] for case in cases]
    marks = [_marks(case) for case in cases]
    while True:  # a subject's spelling may link two cases, and the path of one of them a third
        first: dict[Hashable, str] = {}
        for person, own in sorted(zip(people, marks, strict=True), key=lambda pair: pair[0], reverse=True):
            first |= dict.fromkeys(own, person)
        linked = [min(first[mark] for mark in own) for own in marks]
        if linked == people:
            return people
        people = linked


def shared_subjects(first: Sequence[Case], second: Sequence[Case]) -> list[str]:
    """Those of the ``first`` cases whose person, or whose image through any link, is among the ``second`` too."""
    known = set().union(*(_marks(case) | _file_marks(case) for case in second))
    return sorted({case["subject"] for case in first if known & (_marks(case) | _file_marks(case))})


def _marks(case: Case) -> set[Hashable]:
    marks: set[Hashable] = {("subject", " ".join(unicodedata.normalize("NFKC", case["subject"]).casefold().split()))}
    if "image" in case:
        image = Path(case["image"])
        marks.add(("path", unicodedata.normalize("NFC", os.path.join(os.path.realpath(image.parent), image.name))))
    return marks


def _file_marks(case: Case) -> set[Hashable]:
    with suppress(OSError):
        status = os.stat(case["image"])
        return {(status.st_dev, status.st_ino)} if status.st_ino else set()  # some network drives number no file
    return set()
