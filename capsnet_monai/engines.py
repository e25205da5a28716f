"""The inference workflow, in which a case fails alone."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.data import DataLoader
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn

from capsnet_monai import processes
from capsnet_monai.errors import InputError, case_failure
from capsnet_monai.records import Records
from capsnet_monai.reporting.overlays import as_data_url
from capsnet_monai.reporting.views import View


def segment(
    case: dict[str, Any],
    network: nn.Module,
    inferer: Inferer,
    postprocessing: Callable[[dict[str, Any]], dict[str, Any]],
    device: torch.device | str | None,
) -> dict[str, Any]:
    """Take a preprocessed case through the rest of the pipeline."""
    with torch.no_grad():
        scores = inferer(case["image"][None].to(device), network.eval())
    return postprocessing({**case, "pred": scores[0].cpu()})


class CaseEvaluator(Evaluator):
    """Segment one case an iteration, and go on after a case that fails in loading, inference, writing or drawing.

    ``state.output`` is the case after postprocessing. Its ``result`` holds at least a ``status`` and a ``message``.

    Args:
        val_data_loader: yields lists of one case of a :class:`TolerantDataset`.
        records: where each finished case is noted, with the overlay that ``view`` draws.
    """

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[dict[str, Any]], dict[str, Any]],
        records: Records,
        view: View,
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(device, val_data_loader, val_handlers=val_handlers, decollate=False)
        self.network, self.inferer, self.postprocessing = network, inferer, postprocessing
        self.records, self.view = records, view
        self.failures = 0

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        cases = self.data_loader.dataset.data  # type: ignore[union-attr]
        if not cases:
            raise InputError("no input: set dataset_dir")
        processes.require_joined("distributed_inference.json")
        self.failures = 0
        with processes.all_waiting():
            self.records.remove_leftovers(cases)
        if self.state.epoch_length:
            super().run(global_epoch)
        else:  # a process without a case still meets the others in the handlers
            self.fire_event(Events.STARTED)
            self.fire_event(Events.COMPLETED)
        # This also waits for the report: torchrun ends all processes once one exits with a failure.
        self.failures = sum(processes.gather([self.failures]))

    def exit_if_failed(self) -> None:
        """End the process with status 1 if any case of the last run failed."""
        if self.failures:
            sys.exit(1)

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        [case] = batchdata
        if not case.get("kept"):
            try:
                case = self._segment(case)
            except Exception as error:
                case = {"input": case["input"], "found": case["found"], "result": case_failure(case["input"], error)}
        self.failures += case["result"]["status"] == "failed"
        return dict(case)

    def _segment(self, case: dict[str, Any]) -> dict[str, Any]:
        with self.records.renewing(case["found"]) as outputs:
            if "image" in case:
                case = segment(case, self.network, self.inferer, self.postprocessing, self.state.device)
                outputs += map(Path, case.get("outputs", []))
            if case["result"]["status"] == "failed":
                raise InputError(case["result"]["message"])
            self.records.write(case, outputs, as_data_url(self.view.draw(case)))
        return case
