"""Which cases train, and which validate."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from capsnet_monai.data.labelled import Case, find_labelled_cases, find_list, listed_cases
from capsnet_monai.errors import InputError
from capsnet_monai.utils.files import as_path, read_json

logger = logging.getLogger(__name__)


def training_split(
    source: str | Path | None, task: str, validation_fraction: float, training_fold: int = 1
) -> dict[str, list[Case]]:
    """The ``training`` and ``validation`` cases: a list's own sections if it has both, or else a split by subject."""
    cases = find_labelled_cases(source, task, "training", training_fold)
    listing = find_list(as_path(source).absolute()) if cases else None
    if listing is not None:
        _warn_of_shared_subjects(listing, cases)
        if read_json(listing).get("validation"):
            return {"training": cases, "validation": listed_cases(listing, "validation")}
    return split_by_subject(cases, validation_fraction)


def _warn_of_shared_subjects(listing: Path, training: Sequence[Case]) -> None:
    for section in ("validation", "test"):
        try:
            others = listed_cases(listing, section)
        except InputError:  # absent, or without labels, as the Decathlon's own test sections are
            continue
        if shared := sorted({case["subject"] for case in training} & {case["subject"] for case in others}):
            names = ", ".join(shared)
            logger.warning('%s: "%s" scores will lean high, since these train too: %s', listing, section, names)


def split_by_subject(cases: Sequence[Case], validation_fraction: float, seed: int = 0) -> dict[str, list[Case]]:
    """Hold out that share of the subjects as ``validation``: at least one, unless the share is 0 or none is left."""
    if not 0 <= validation_fraction < 1:
        raise InputError(f"validation_fraction must be at least 0 and below 1, got {validation_fraction}")
    subjects = sorted({case["subject"] for case in cases})
    count = min(max(1, round(validation_fraction * len(subjects))), len(subjects) - 1) if validation_fraction else 0
    # RandomState's stream is fixed across numpy releases, so a stored run keeps its split.
    held_out = {subjects[index] for index in np.random.RandomState(seed).permutation(len(subjects))[:count]}
    return {
        "training": [case for case in cases if case["subject"] not in held_out],
        "validation": [case for case in cases if case["subject"] in held_out],
    }
