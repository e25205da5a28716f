"""Choose the cases on which to score weights, in a data set that may have no labelled test cases."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capsnet_monai.data.labelled import Case, find_labelled_cases
from capsnet_monai.data.splits import split_identity, training_split
from capsnet_monai.errors import InputError
from capsnet_monai.models.weights import read_tensors
from capsnet_monai.utils.weights_files import Weights, given_files

logger = logging.getLogger(__name__)


def cases_to_score(
    source: str | Path | None, task: str, weights: Weights, section: str = "test", fold: int | None = None
) -> list[Case]:
    """The ``fold``'s validation cases, or the ``section``. Without labelled test cases, the run's validation cases."""
    runs = _splits_of(weights)
    if fold is not None:
        cases = training_split(source, task, 0, fold=fold)["validation"]
    else:
        try:
            cases = find_labelled_cases(source, task, section)
        except InputError as error:
            if section != "test":
                raise
            split = training_split(source, task, 0)
            cases = [*split["training"], *split["validation"]]
            if not runs or not (
                cases := [case for case in cases if all(_is_in(run["validation"], case) for run in runs)]
            ):
                raise InputError(f"{error}. --fold scores the validation cases of one fold") from None
            logger.info("There are no labelled test cases, so the run's %d validation cases are scored.", len(cases))
    if seen := sum(any(_is_in(run["training"], case) for run in runs) for case in cases):
        logger.warning(
            "the scores will lean high, since %d of the %d cases have the name of a training case", seen, len(cases)
        )
    return cases


def _splits_of(weights: Weights) -> list[dict[str, Any]]:
    """Those in the checkpoints beside the weights."""
    checkpoints = filter(Path.is_file, (path.with_name("checkpoint.pt") for path in given_files(weights)))
    return [run["cases"] for run in map(read_tensors, checkpoints) if isinstance(run, dict) and "cases" in run]


def _is_in(members: Sequence[Any], case: Case) -> bool:
    return split_identity({"one": [case]})["one"][0] in members
