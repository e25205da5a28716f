"""Losses on capsule lengths."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.losses import DiceLoss
from monai.networks import one_hot
from monai.utils import LossReduction
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.loss import _Loss

CONVERSIONS = ("forgiving", "sigmoid", "none")


class ForgivingDiceLoss(DiceLoss):
    """Dice loss on converted capsule lengths (Avesta et al. 2022).

    A squashed vector never reaches a length of 0 or 1. The forgiving conversion,
    ``clamp((length - low) / (high - low), 0, 1)``, counts any length beyond a margin as right. It passes no gradient
    there, also where that length is wrong: :class:`ForgivingDiceBCELoss` makes up for that.

    Args:
        conversion: ``"forgiving"``; ``"sigmoid"`` for ``sigmoid(slope · (length - 0.5))``; or ``"none"``.
        margins: (low, high) of the forgiving conversion.
        slope: of the sigmoid conversion. The paper tried 10, 15 and 20.
        kwargs: as for :class:`monai.losses.DiceLoss`, without its activations: ``include_background``,
            ``to_onehot_y``, ``reduction``, ``batch``, ``weight`` and so on.

    Example::

        loss = ForgivingDiceLoss()(network(image), mask)  # both (batch, classes, *space)
    """

    def __init__(
        self, conversion: str = "forgiving", margins: Sequence[float] = (0.1, 0.9), slope: float = 10.0, **kwargs: Any
    ) -> None:
        if conversion not in CONVERSIONS:
            raise ValueError(f"conversion must be one of {CONVERSIONS}, got {conversion!r}.")
        if len(margins) != 2 or not 0 <= margins[0] < margins[1] <= 1:
            raise ValueError(f"margins must be (low, high) with 0 <= low < high <= 1, got {margins}.")
        if slope <= 0:
            raise ValueError(f"slope must be above 0, got {slope}.")
        if any(kwargs.get(activation) for activation in ("sigmoid", "softmax", "other_act")):
            raise ValueError("Capsule lengths are not logits: choose a conversion instead of an activation.")
        super().__init__(**kwargs)
        self.conversion, self.margins, self.slope = conversion, tuple(margins), slope

    def convert(self, lengths: Tensor) -> Tensor:
        if self.conversion == "forgiving":
            low, high = self.margins
            return ((lengths - low) / (high - low)).clamp(0, 1)
        if self.conversion == "sigmoid":
            return torch.sigmoid(self.slope * (lengths - 0.5))
        return lengths

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(self.convert(input), target)


class ForgivingDiceBCELoss(_Loss):
    """:class:`ForgivingDiceLoss` plus binary cross-entropy on the unconverted lengths.

    Args:
        lambda_dice: the weight of the Dice term.
        lambda_bce: the weight of the cross-entropy, which is a mean over each class's voxels.
        kwargs: as for :class:`ForgivingDiceLoss`. ``include_background``, ``to_onehot_y`` and ``reduction``
            apply to both terms.
    """

    def __init__(self, lambda_dice: float = 1.0, lambda_bce: float = 1.0, **kwargs: Any) -> None:
        if min(lambda_dice, lambda_bce) < 0:
            raise ValueError(f"lambda_dice and lambda_bce cannot be negative, got {lambda_dice} and {lambda_bce}.")
        dice = ForgivingDiceLoss(**kwargs)
        super().__init__(reduction=dice.reduction)
        self.dice, self.lambda_dice, self.lambda_bce = dice, lambda_dice, lambda_bce

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        dice = self.dice(input, target)
        if input.shape[1] > 1:  # as in MONAI, a single channel ignores both options
            if self.dice.to_onehot_y:
                target = one_hot(target, input.shape[1])
            if not self.dice.include_background:
                input, target = input[:, 1:], target[:, 1:]
        lengths = input.to(torch.promote_types(input.dtype, torch.float32)).clamp(0, 1)  # rounding can pass 1
        with torch.autocast(input.device.type, enabled=False):  # CUDA's autocast refuses this function
            entropy = F.binary_cross_entropy(lengths, target.to(lengths).clamp(0, 1), reduction="none")
        entropy = entropy.flatten(2).mean(2)
        if self.dice.batch:
            entropy = entropy.mean(0)
        if self.reduction == LossReduction.NONE:
            entropy = entropy.reshape(dice.shape)
        else:
            entropy = entropy.mean() if self.reduction == LossReduction.MEAN else entropy.sum()
        return self.lambda_dice * dice + self.lambda_bce * entropy
