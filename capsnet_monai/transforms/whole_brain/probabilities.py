"""The calibrated probability of the label that the whole brain's mask has at each voxel."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from capsnet_monai.geometry.outlines import near_outlines
from capsnet_monai.models import WholeBrainModel
from capsnet_monai.models.calibration import Calibration
from capsnet_monai.models.curve_fitting import Examples
from capsnet_monai.transforms.labels import KEPT_SCORES
from capsnet_monai.transforms.probabilities import CERTAIN, Case, Probabilities, Probabilitiesd, finite_log_odds
from capsnet_monai.transforms.whole_brain.alignment import shares_of_votes
from capsnet_monai.utils.weights_files import Weights

# The name of its one curve.
WINNER = "winning_label"


class WinnerProbabilityd(Probabilitiesd):
    """Interpolate the candidates' probabilities of the mask's label, which may be the background, and calibrate them.

    Args:
        weights: their model.json has the calibration.
        file_values: structures that share a value in the files count as one label.
        contrast_weights: take the place of the ``weights`` for their ``contrasts``.
    """

    def __init__(
        self,
        model: WholeBrainModel,
        weights: Weights,
        file_values: Mapping[str, int] | None = None,
        contrast_weights: str | Path | None = None,
        contrasts: Sequence[str] = (),
    ) -> None:
        self.calibration = Calibration(weights)
        self.by_contrast = dict.fromkeys(contrasts, Calibration(contrast_weights)) if contrast_weights else {}
        self.merged = np.zeros(256, np.uint8)
        for name, value in model.labels.items():
            self.merged[value] = (file_values or model.labels)[name]

    def probabilities(self, case: Case) -> Probabilities:
        calibration = self.by_contrast.get(case["image"].meta.get("prepared_as"), self.calibration)
        steps = np.full(case["pred"].shape, CERTAIN, np.uint8)
        for slab, log_odds in self._log_odds(case):
            steps[0][slab] = np.rint(CERTAIN * expit(calibration.calibrated(WINNER, log_odds)))
        return Probabilities(steps, [], WINNER in calibration.slopes)

    def examples(self, case: Case, reference: np.ndarray) -> Iterator[tuple[str, Examples]]:
        mask, truth = (self.merged[labels.astype(np.uint8)] for labels in (case["pred"].numpy()[0], reference))
        near = near_outlines(mask) | near_outlines(truth)
        for slab, log_odds in self._log_odds(case):
            yield WINNER, Examples(log_odds, mask[slab] == truth[slab], near[slab])

    def _log_odds(self, case: Case) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """Slab by slab. Beyond them the background is certain."""
        labels, probabilities = case[KEPT_SCORES].chunk(2)
        merged = torch.from_numpy(self.merged[labels.to(torch.uint8).numpy()])
        mask = torch.from_numpy(self.merged[case["pred"].numpy()[0].astype(np.uint8)])
        to_candidates = np.linalg.solve(case["image"].affine.numpy(), case["pred"].affine.numpy())
        for slab, shares in shares_of_votes(merged, probabilities, to_candidates, mask):
            yield slab, np.where(np.isnan(shares), np.inf, finite_log_odds(shares))
