"""Collect the cases' results, and write them when the run ends."""

import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ignite.engine import Engine, Events

from capsnet_monai.models import ModelDescription
from capsnet_monai.outputs.summary import write_summary
from capsnet_monai.reporting.colours import write_colour_tables
from capsnet_monai.reporting.views import View
from capsnet_monai.runs.records import Records
from capsnet_monai.utils import processes
from capsnet_monai.utils.console import progress
from capsnet_monai.utils.files import as_path
from capsnet_monai.utils.weights_files import Weights, as_weights

logger = logging.getLogger(__name__)


class ColourTableWriter:
    """Write the colour tables at the start.

    Args:
        file_values: each structure's value in the written masks.
    """

    def __init__(self, output_dir: str | Path, model: ModelDescription, file_values: Mapping[str, int]) -> None:
        self.arguments = as_path(output_dir), model.labels, file_values

    def attach(self, engine: Engine) -> None:
        if processes.is_first():
            engine.add_event_handler(Events.STARTED, lambda: write_colour_tables(*self.arguments))


class ResultsWriter:
    """Show progress, log each failure and warning, and write the table and the report. A shard leaves those out."""

    def __init__(self, records: Records, view: View, weights: Weights) -> None:
        self.records, self.output_dir, self.view = records, records.output_dir, view
        self.weights = as_weights(weights)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._record(engine.state.output))
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _start(self, engine: Engine) -> None:
        self.output_dir.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self.output_dir).close()  # a folder that cannot be written to stops the run at once
        self.records.describe(self.weights, self.view, getattr(engine, "steps", ()))
        self.rows: list[dict[str, Any]] = []
        self.kept = 0
        self.bar = progress(None, "Segmenting", total=engine.state.epoch_length, unit="scan")

    def _record(self, case: Any) -> None:
        row = self.records.row(case["found"], case["result"])
        self.kept += case.get("kept", False) and row["status"] != "failed"
        if row["status"] == "failed":
            logger.error(row["message"], extra={"prefix": "failed"})
        if row["status"] == "warning":
            logger.warning("%s: %s", row["input"], row["message"])
        self.rows.append(row)
        self.bar.update()

    def _write(self) -> None:
        self.bar.close()
        self.rows, self.kept = processes.gather(self.rows), sum(processes.gather([self.kept]))
        if not processes.is_first():
            return
        if self.records.part and self.records.part.is_shard:
            advice = f"For the table and the report, run: capsnet-monai collect {shlex.quote(str(self.output_dir))}"
        else:
            advice = f"Report: {write_summary(self.records.results, self.rows, self.view)}"
        done, edited = sum(row["status"] != "failed" for row in self.rows), sum(row["edited"] for row in self.rows)
        earlier = f" ({self.kept} kept from an earlier run{f', {edited} corrected' * bool(edited)})" * bool(self.kept)
        logger.info("Segmented %d of %d%s. %s", done, len(self.rows), earlier, advice)
