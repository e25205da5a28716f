"""Collect the cases' results, and write them when the run ends."""

import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ignite.engine import Engine, Events

from capsnet_monai import __version__, processes
from capsnet_monai.console import progress, tell
from capsnet_monai.files import as_path, sha256
from capsnet_monai.models import ModelDescription
from capsnet_monai.records import Records
from capsnet_monai.reporting.colours import write_colour_tables
from capsnet_monai.reporting.page import write_report
from capsnet_monai.reporting.tables import write_table
from capsnet_monai.reporting.views import View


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
    """Show progress, print a line for each failed or doubtful case, and write measurements.csv and report.html."""

    def __init__(self, records: Records, view: View, weights: str | Path) -> None:
        self.records, self.output_dir, self.view, self.weights = records, records.output_dir, view, as_path(weights)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._record(engine.state.output))
        engine.add_event_handler(Events.COMPLETED, self._write)

    def _start(self, engine: Engine) -> None:
        self.output_dir.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self.output_dir).close()  # a folder that cannot be written to stops the run at once
        self.provenance = {"version": __version__, "weights_sha256": sha256(self.weights)}
        self.rows: list[dict[str, Any]] = []
        self.kept = 0
        self.bar = progress(None, "Segmenting", total=engine.state.epoch_length, unit="scan")

    def _record(self, case: Any) -> None:
        row = {"input": case["input"], "name": case["found"]["name"], **case["result"], **self.provenance}
        self.kept += case.get("kept", False)
        if row["status"] == "failed":
            tell(f"failed: {row['message']}")
        if row["status"] == "warning":
            tell(f"warning: {row['input']}: {row['message']}")
        self.rows.append(row)
        self.bar.update()

    def _write(self) -> None:
        self.bar.close()
        self.rows, self.kept = processes.gather(self.rows), sum(processes.gather([self.kept]))
        if not processes.is_first():
            return
        columns = ["input", "status", "message", *self.view.columns, *self.provenance]
        write_table(self.output_dir / "measurements.csv", columns, self.rows)
        report = self.output_dir / "report.html"
        write_report(report, self.rows, self.view, self.records.overlay)
        done = sum(row["status"] != "failed" for row in self.rows)
        earlier = f" ({self.kept} kept from an earlier run)" if self.kept else ""
        tell(f"Segmented {done} of {len(self.rows)}{earlier}. Report: {report}", sys.stdout)
