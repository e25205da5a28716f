"""The inference workflow, in which a case fails alone."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.data import DataLoader
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn

from capsnet_monai.errors import InputError, case_failure


class CaseEvaluator(Evaluator):
    """Segment one case an iteration, and go on after a case that fails in loading, inference or writing.

    ``state.output`` is the case after postprocessing. Its ``result`` holds at least a ``status`` and a ``message``.

    Args:
        val_data_loader: yields lists of one case of a :class:`TolerantDataset`.
    """

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[dict[str, Any]], dict[str, Any]],
        val_handlers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(device, val_data_loader, val_handlers=val_handlers, decollate=False)
        self.network, self.inferer, self.postprocessing = network, inferer, postprocessing
        self.failures = 0

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if not self.state.epoch_length:
            raise InputError("no input: set dataset_dir")
        self.failures = 0
        super().run(global_epoch)

    def exit_if_failed(self) -> None:
        """End the process with status 1 if any case of the last run failed."""
        if self.failures:
            sys.exit(1)

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        [case] = batchdata
        if "result" not in case:
            try:
                with self.mode(self.network):
                    scores = self.inferer(case["image"][None].to(self.state.device), self.network)
                case = self.postprocessing({**case, "pred": scores[0].cpu()})
            except Exception as error:
                case = {"input": case["input"], "result": case_failure(case["input"], error)}
        self.failures += case["result"]["status"] == "failed"
        return dict(case)
