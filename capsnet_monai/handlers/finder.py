"""Finish a brain finder's training."""

import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from monai.metrics import compute_dice
from torch import Tensor

from capsnet_monai.data import CachedCases
from capsnet_monai.data.labelled import Case
from capsnet_monai.geometry.resampling import resample
from capsnet_monai.models.weights import save_weights
from capsnet_monai.networks import BrainFinder
from capsnet_monai.readers.tensors import read_volume
from capsnet_monai.transforms.brain.bias import correct_brain
from capsnet_monai.transforms.brain.finding import find_brain
from capsnet_monai.transforms.brain.inspection import left_minus_right
from capsnet_monai.transforms.brain.registration import STANDARD_GRID, STANDARD_SHAPE
from capsnet_monai.utils.contrasts import T1
from capsnet_monai.utils.files import as_path
from capsnet_monai.utils.locks import training_in

logger = logging.getLogger(__name__)


class FinderWriter:
    """Show the progress. At the end, average the training heads into the finder, validate it and write finder.pt."""

    def __init__(
        self, network: BrainFinder, training: CachedCases, validation: Sequence[Case], output_dir: str | Path
    ) -> None:
        self.finder, self.training, self.validation = network, training, validation
        self.path = as_path(output_dir) / "finder.pt"

    def attach(self, engine: Engine) -> None:
        engine.run = training_in(self.path.parent)(engine.run)  # type: ignore[method-assign]
        ProgressBar(disable=None).attach(engine, output_transform=lambda output: float(output["loss"].detach()))
        if not sys.stderr.isatty():
            engine.add_event_handler(Events.ITERATION_COMPLETED(every=100), _log_step)
        engine.add_event_handler(Events.COMPLETED, self.finish)

    def finish(self) -> None:
        self.finder.cpu().eval()
        # The labels' frames give a first average, to which the heads are then fitted as any scan is.
        self._set_average([_framed_by_labels(self.training.preprocessed(case)) for case in self.training.data])
        save_weights(self.finder, self.path)  # a head that is not found must not cost the training
        found = (find_brain(read_volume(Path(case["image"])), self.finder)[1] for case in self.training.data)
        brains = [correct_brain(brain)[0].as_tensor() for brain in found]
        self._set_average(brains)
        self.finder.asymmetry.copy_(asymmetry_weights(brains, self.finder.average))
        save_weights(self.finder, self.path)
        if self.validation:
            scores = [self._dice(case) for case in self.validation]
            logger.info("Validation Dice of the brain: mean %.4f, worst %.4f", np.mean(scores), min(scores))

    def _set_average(self, brains: Sequence[Tensor]) -> None:
        self.finder.average.copy_(symmetric_average(brains))

    def _dice(self, case: Case) -> float:
        brain, label = find_brain(read_volume(Path(case["image"])), self.finder)[1], read_volume(Path(case["label"]))
        found = resample(brain.as_tensor()[1:], brain.affine.numpy(), label.affine.numpy(), label.shape[1:])
        return float(compute_dice(found[None] > 0.5, label.as_tensor()[None] > 0))


def symmetric_average(brains: Sequence[Tensor]) -> Tensor:
    mean = torch.stack([torch.stack([intensity * inside, inside]) for intensity, inside in brains]).mean(0)
    return (mean + mean.flip(1)) / 2


def asymmetry_weights(brains: Sequence[Tensor], average: Tensor, contrast: str = T1) -> Tensor:
    """They favour the places where all these brains differ from their mirror images alike. A typical one scores 1."""
    differences = torch.stack([left_minus_right(brain, contrast) for brain in brains])
    spread = differences.var(0, correction=0)
    weights = differences.mean(0) / (spread + spread.mean() + 1e-12) * (average[1] > 0.9)
    return weights / (differences.mean(0) * weights).mean().clamp_min(1e-12)


def _log_step(engine: Any) -> None:
    logger.info("Trained %d steps: loss %.3f", engine.state.iteration, float(engine.state.output["loss"].detach()))


def _framed_by_labels(case: Mapping[str, Tensor]) -> Tensor:
    layers, grid = torch.cat([case["image"], case["label"] < 0]), np.diag([*case["spread"].numpy(), 1]) @ STANDARD_GRID
    intensity, inside = resample(layers, case["to_brain"].numpy(), grid, STANDARD_SHAPE)
    return torch.stack([intensity / intensity[inside > 0.5].quantile(0.9), inside])
