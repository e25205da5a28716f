"""Calibrated probabilities on the input's grid, from the scores that a mask was made of."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from monai.transforms import Transform
from scipy.special import expit, logit

from capsnet_monai.geometry.grids import occupied
from capsnet_monai.geometry.outlines import near_outlines
from capsnet_monai.models import ModelDescription
from capsnet_monai.models.architectures import scale_to_logits
from capsnet_monai.models.calibration import Calibration
from capsnet_monai.models.curve_fitting import Examples
from capsnet_monai.transforms.labels import KEPT_SCORES
from capsnet_monai.utils.weights_files import Weights

PROBABILITIES = "probabilities"
# A probability takes one byte. A step is the float32 just below 1/255, since the nearest would put certainty above 1.
CERTAIN, HALF = 255, 128
STEP = np.nextafter(np.float32(1 / CERTAIN), np.float32(0))
LEAST_PROBABILITY = 1e-6
# The voxels that are worked on at once.
SLAB = 400_000

Case = Mapping[Hashable, Any]


class Probabilities(NamedTuple):
    """``steps`` is uint8 of (channels, *space), in units of ``STEP``.

    Without ``structures`` its one channel is the probability of the label that the mask has.
    """

    steps: np.ndarray
    structures: list[str]
    is_calibrated: bool


class ProbabilityStep:
    """Marks the transforms that make or write probabilities. They shape no mask."""


class Probabilitiesd(Transform, ProbabilityStep):
    """Give a case whose ``pred`` is its finished mask its ``probabilities``, in the place of its ``kept_scores``."""

    @abstractmethod
    def probabilities(self, case: Case) -> Probabilities: ...

    @abstractmethod
    def examples(self, case: Case, reference: np.ndarray) -> Iterator[tuple[str, Examples]]:
        """What a label map on the mask's grid teaches each of the calibration's curves."""

    def __call__(self, data: Case) -> dict[Hashable, Any]:
        case = {key: value for key, value in data.items() if key != KEPT_SCORES}
        return {**case, PROBABILITIES: self.probabilities(data)}


class StructureProbabilitiesd(Probabilitiesd):
    """A channel for each structure, from its lead over the best other score, through a curve of its own.

    A channel is above one half exactly where the mask has its structure, and 0 in a connected component that was
    dropped. The channels add up to at most 1, and the rest is the background's.

    Args:
        weights: their model.json has the calibration.
        alike: see :class:`Calibration`.
    """

    def __init__(self, model: ModelDescription, weights: Weights, alike: Sequence[Path] = ()) -> None:
        self.labels, self.scores_background = model.labels, model.scores_background
        self.gain = scale_to_logits(model.architecture)
        self.calibration = Calibration(weights, alike)

    def probabilities(self, case: Case) -> Probabilities:
        scores, threshold, mask, box = self._parts(case)
        steps = np.zeros((len(self.labels), *mask.shape), np.uint8)  # they take no memory until they are written to
        further, rows = self.further_log_odds(mask[box]), math.ceil(SLAB / max(1, mask[box][:1].size))
        for start in range(0, len(mask[box]), rows):
            slab = slice(start, start + rows)
            log_odds, won = self._log_odds(scores[:, *box][:, slab], threshold, mask[box][slab])
            for name, own in zip(self.labels, log_odds, strict=True):
                own[...] = self.calibration.calibrated(name, own) + (further[name][slab] if name in further else 0)
            steps[:, *box][:, slab] = _as_steps(expit(log_odds), won)
        return Probabilities(steps, list(self.labels), self.labels.keys() <= self.calibration.slopes.keys())

    def examples(self, case: Case, reference: np.ndarray) -> Iterator[tuple[str, Examples]]:
        """A structure that the reference lacks may not have been drawn, so it gives none."""
        scores, threshold, mask, box = self._parts(case)
        log_odds, won = self._log_odds(scores[:, *box], threshold, mask[box])
        for (name, value), own, found in zip(self.labels.items(), log_odds, won, strict=True):
            if (truth := reference[box] == value).any():
                yield name, Examples(own, truth, near_outlines(truth) | near_outlines(found))

    def further_log_odds(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        """What the mask's shape adds to the calibrated log-odds of some structures."""
        return {}

    def _parts(self, case: Case) -> tuple[np.ndarray, float, np.ndarray, tuple[slice, ...]]:
        """The scores, their threshold, the mask, and the box beyond which the network saw nothing."""
        scores, threshold = case[KEPT_SCORES]
        scores = scores.cpu().numpy()
        return scores, threshold, case["pred"].numpy().reshape(scores.shape[1:]), occupied(scores.any(0))

    def _log_odds(self, scores: np.ndarray, threshold: float, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each structure's, and where the mask has it."""
        if self.scores_background:
            logits = self.gain * scores
        else:
            logits = finite_log_odds(np.concatenate([np.full_like(scores[:1], threshold), scores]))
        best, second = logits[0], np.full_like(logits[0], -np.inf)
        for channel in logits[1:]:
            best, second = np.maximum(best, channel), np.maximum(second, np.minimum(best, channel))
        leads = logits[1:] - np.where(logits[1:] == best, second, best)
        won = np.stack([mask == value for value in self.labels.values()])
        leads[~won & (leads >= 0)] = -np.inf  # it was dropped, or nothing has a score here
        return leads, won


def _as_steps(probabilities: np.ndarray, won: np.ndarray) -> np.ndarray:
    # Where structures meet, their curves may promise more than there is. Rounding must not add to the sum either.
    steps = np.rint(CERTAIN * probabilities / probabilities.sum(0).clip(1))
    winner, others = steps.clip(HALF) * won, steps.clip(0, HALF - 1) * ~won
    room, claimed = CERTAIN - winner.sum(0), others.sum(0)
    return np.asarray(winner + np.floor(others * np.minimum(room, claimed) / claimed.clip(1)))


def finite_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(logit(probabilities.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)))
