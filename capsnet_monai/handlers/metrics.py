"""Collect the cases' scores, and write them with their means."""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events

from capsnet_monai.reporting.statistics import mean_with_interval
from capsnet_monai.reporting.tables import write_table
from capsnet_monai.transforms.scoring import ScoreStructuresd
from capsnet_monai.utils import processes
from capsnet_monai.utils.files import as_path

PRINTED = {"dice": "Dice", "absolute_ratio_error": "error of the cardiothoracic ratio"}

logger = logging.getLogger(__name__)


class MetricsWriter:
    """Write metrics.csv, with a row for each case and structure, and summary.csv, with each mean and its 95% interval.

    A failed case has empty cells and is in no mean.

    Args:
        groups: names for sets of structures. The summary ends with each case's mean Dice over each set.
    """

    def __init__(
        self, output_dir: str | Path, scorer: ScoreStructuresd, groups: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self.output_dir, self.groups = as_path(output_dir), groups or {}
        self.metrics = {name: scorer.metrics_of(name) for name in scorer.labels}
        self.cases: list[list[dict[str, Any]]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.cases.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._record(engine.state.output))
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _record(self, case: Any) -> None:
        shared = {"input": case["input"], "subject": case.get("subject"), "status": case["result"]["status"]}
        scores = case.get("scores", {})
        self.cases.append([{**shared, "structure": name, **scores.get(name, {})} for name in self.metrics])

    def _write(self) -> None:
        cases = processes.gather(self.cases)
        self.rows = list(chain(*cases))
        if not processes.is_first():
            return
        columns = dict.fromkeys(chain(["input", "subject", "status", "structure"], *self.metrics.values()))
        write_table(self.output_dir / "metrics.csv", list(columns), self.rows)
        summary = [self._summarize(name, metric) for name, metrics in self.metrics.items() for metric in metrics]
        summary += [_summarize_group(name, members, cases) for name, members in self.groups.items()]
        width = max(20, *(len(row["structure"]) for row in summary))
        write_table(self.output_dir / "summary.csv", list(summary[0]), summary)
        for row in summary:
            if row["metric"] in PRINTED and row["cases"]:
                interval = " ({ci95_low:.3f} to {ci95_high:.3f})" if row["subjects"] > 1 else ""
                line = "{structure:{width}} " + PRINTED[row["metric"]] + " {mean:.3f}" + interval + ", n = {cases}"
                logger.info(line.format(**row, width=width))

    def _summarize(self, structure: str, metric: str) -> dict[str, Any]:
        return _summary_row(structure, metric, [row for row in self.rows if row["structure"] == structure])


def _summarize_group(name: str, members: Sequence[str], cases: Sequence[Sequence[dict[str, Any]]]) -> dict[str, Any]:
    means = []
    for rows in cases:
        scores = [
            row["dice"] for row in rows if row["structure"] in members and not math.isnan(row.get("dice", math.nan))
        ]
        means += [{**rows[0], "dice": fmean(scores)}] if scores else []
    return _summary_row(name, "dice", means)


def _summary_row(structure: str, metric: str, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    rows = [row for row in rows if metric in row]
    mean = mean_with_interval([row[metric] for row in rows], [row["subject"] or row["input"] for row in rows])
    return {"structure": structure, "metric": metric, **mean}
