"""Tell which cases are of one person, however their subjects and paths are spelt."""

import os
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_monai.data.sources import source_at

Case = Mapping[str, str]


def people_in(cases: Sequence[Case]) -> list[str]:
    """For each case, the first in sorted order of the ``subject`` values that name its person."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only training needs it

    # A subject's spelling may link two cases, and the path of one of them a third.
    people = DisjointSet(case["subject"] for case in cases)
    owners: dict[Hashable, str] = {}
    for case in cases:
        for mark in _marks(case):
            people.merge(owners.setdefault(mark, case["subject"]), case["subject"])
    return [min(people.subset(case["subject"])) for case in cases]


def hold_out(cases: Sequence[Any], people: Sequence[str], places: slice, seed: int = 0) -> dict[str, list[Any]]:
    """The people at those ``places`` of a shuffled order are ``validation``, and the others ``training``."""
    subjects = sorted(set(people))
    # RandomState's stream is fixed across numpy releases, so a stored run keeps its split.
    held_out = {subjects[index] for index in np.random.RandomState(seed).permutation(len(subjects))[places]}
    return {
        "training": [case for case, person in zip(cases, people, strict=True) if person not in held_out],
        "validation": [case for case, person in zip(cases, people, strict=True) if person in held_out],
    }


def shared_subjects(first: Sequence[Case], second: Sequence[Case], task: str) -> list[str]:
    """Those of the ``first`` cases whose person, label or any file of whose image is among the ``second`` too."""
    known = set().union(*(_marks(case) | _file_marks(case, task) for case in second))
    return sorted({case["subject"] for case in first if known and known & (_marks(case) | _file_marks(case, task))})


def _marks(case: Case) -> set[Hashable]:
    marks: set[Hashable] = {("subject", plain_subject(case["subject"]))}
    if "image" in case:
        image = Path(case["image"])
        marks.add(("path", unicodedata.normalize("NFC", os.path.join(os.path.realpath(image.parent), image.name))))
    return marks


def plain_subject(subject: str) -> str:
    """A spreadsheet may drop the zeros before a number, add .0 after it, or begin with a byte-order mark."""
    words = " ".join(unicodedata.normalize("NFKC", subject).replace("\ufeff", "").casefold().split())
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", words.removeprefix("sub-"))


def _file_marks(case: Case, task: str) -> set[Hashable]:
    files = [Path(case["label"])]
    with suppress(OSError):
        files += source_at(Path(case["image"]), task).files
    statuses = map(os.stat, filter(os.path.isfile, files))
    return {(status.st_dev, status.st_ino) for status in statuses if status.st_ino}  # a network drive may give 0
