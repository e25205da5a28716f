"""Losses on capsules' lengths and scores."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.losses import DiceCELoss, DiceLoss
from monai.networks import one_hot
from monai.utils import LossReduction
from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.loss import _Loss

from capsnet_monai.networks import ChestFinder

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
        entropy = _binary_cross_entropy(input, target).flatten(2).mean(2)
        if self.dice.batch:
            entropy = entropy.mean(0)
        if self.reduction == LossReduction.NONE:
            entropy = entropy.reshape(dice.shape)
        else:
            entropy = entropy.mean() if self.reduction == LossReduction.MEAN else entropy.sum()
        return self.lambda_dice * dice + self.lambda_bce * entropy


class ScaledDiceCELoss(DiceCELoss):
    """Dice plus cross-entropy on the softmax of ``scale`` times the scores.

    Capsules' scores lie within a few units of each other, so their own softmax could never be confident.

    Args:
        kwargs: as for :class:`monai.losses.DiceCELoss`. By default the Dice term leaves out the background and squares
            its denominator, so that a target which gives a pixel's shares can be met exactly.
    """

    def __init__(self, scale: float = 8.0, **kwargs: Any) -> None:
        if scale <= 0:
            raise ValueError(f"scale must be above 0, got {scale}.")
        if "softmax" in kwargs:
            raise ValueError(
                "ScaledDiceCELoss takes the softmax of the scaled scores itself, so leave out softmax. "
                "For a network with logits=True, use MONAI's DiceCELoss(softmax=True) instead."
            )
        super().__init__(**{"include_background": False, "squared_pred": True, **kwargs}, softmax=True)
        self.scale = scale

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(self.scale * input, target)


class ReconstructionLoss(_Loss):
    """SegCaps' regulariser: ``weight`` times the mean over all voxels of the squared error in the labelled ones.

    Add it to the segmentation's loss.

    Example::

        logits, rebuilt = network.segment_and_reconstruct(image, labels)
        loss = dice_ce(logits, labels) + ReconstructionLoss()(rebuilt, image, labels)
    """

    def __init__(self, weight: float = 1.0) -> None:
        if weight < 0:
            raise ValueError(f"weight cannot be negative, got {weight}.")
        super().__init__()
        self.weight = weight

    def forward(self, rebuilt: Tensor, image: Tensor, labels: Tensor) -> Tensor:
        if rebuilt.shape != image.shape or labels.shape != image[:, :1].shape:
            shapes = [list(tensor.shape) for tensor in (rebuilt, image, labels)]
            raise ValueError(
                f"Expected two images of one shape, and one channel of labels on their grid, got {shapes}."
            )
        return self.weight * ((rebuilt - image) * (labels > 0)).square().mean()


class _VoxelLoss(_Loss):
    """A loss with one term for each voxel, on (batch, classes, *space) scores and a one-hot or soft target."""

    def __init__(self, to_onehot_y: bool, weighted: bool, reduction: LossReduction | str) -> None:
        super().__init__(reduction=LossReduction(reduction).value)
        self.to_onehot_y, self.weighted = to_onehot_y, weighted

    def costs(self, scores: Tensor) -> Tensor:
        """What each voxel costs if each class is its true one."""
        raise NotImplementedError

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if self.to_onehot_y:
            target = one_hot(target, input.shape[1])
        if target.shape != input.shape:
            raise ValueError(
                f"The target has the shape {list(target.shape)} and the input {list(input.shape)}. "
                "For a map of labels, set to_onehot_y."
            )
        target = target.to(torch.promote_types(input.dtype, torch.float32))  # a rare class's weight overflows float16
        if self.weighted:
            target = target * _inverse_frequencies(target)
        loss = (target * self.costs(input)).sum(1, keepdim=True)
        if self.reduction == LossReduction.NONE:
            return loss
        return loss.mean() if self.reduction == LossReduction.MEAN else loss.sum()


class SpreadLoss(_VoxelLoss):
    """For each voxel, ``Σ over wrong classes of max(0, margin - (true score - wrong score))²``.

    Args:
        margin: may be changed between steps; see :func:`capsnet_monai.schedules.spread_margin`.
        to_onehot_y: the target is one channel of labels, 0 for the first class.
        weighted: weight each voxel by the inverse frequency of its class in the batch, so that all classes that occur
            count equally. The weights have a mean of 1.
        reduction: ``"mean"`` or ``"sum"`` over voxels and batch, or ``"none"`` for (batch, 1, *space).
    """

    def __init__(
        self,
        margin: float = 0.9,
        to_onehot_y: bool = False,
        weighted: bool = False,
        reduction: LossReduction | str = "mean",
    ) -> None:
        if margin < 0:
            raise ValueError(f"margin cannot be negative, got {margin}.")
        super().__init__(to_onehot_y, weighted, reduction)
        self.margin = margin

    def costs(self, scores: Tensor) -> Tensor:
        classes = scores.shape[1]
        if classes < 2:
            raise ValueError("The spread loss compares classes, so it needs a channel for the background too.")
        wrong = 1 - torch.eye(classes).to(scores).reshape(classes, classes, *[1] * (scores.dim() - 2))
        return (wrong * (self.margin - scores.unsqueeze(2) + scores.unsqueeze(1)).relu().square()).sum(2)


class WeightedSoftmaxLoss(_VoxelLoss):
    """Cross-entropy on the softmax of the scores, weighted by inverse class frequency as in :class:`SpreadLoss`."""

    def __init__(self, to_onehot_y: bool = False, reduction: LossReduction | str = "mean") -> None:
        super().__init__(to_onehot_y, True, reduction)

    def costs(self, scores: Tensor) -> Tensor:
        return -scores.log_softmax(1)


class WeightedBCELoss(_VoxelLoss):
    """Binary cross-entropy on one channel of capsule lengths, in which foreground and background count equally."""

    def __init__(self, reduction: LossReduction | str = "mean") -> None:
        super().__init__(False, True, reduction)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if input.shape[1] != 1 or target.shape != input.shape:
            raise ValueError(f"Expected one channel in equal shapes, got {list(input.shape)} and {list(target.shape)}.")
        target = target.to(input.dtype)
        return super().forward(torch.cat([1 - input, input], 1), torch.cat([1 - target, target], 1))

    def costs(self, scores: Tensor) -> Tensor:
        return _binary_cross_entropy(scores, torch.ones_like(scores))


def _inverse_frequencies(target: Tensor) -> Tensor:
    frequencies = target.mean([0, *range(2, target.dim())], keepdim=True)
    present = frequencies > 0
    return torch.where(present, 1 / (frequencies * present.sum()), 0)


def _binary_cross_entropy(lengths: Tensor, target: Tensor) -> Tensor:
    lengths = lengths.to(torch.promote_types(lengths.dtype, torch.float32)).clamp(0, 1)  # rounding can pass 1
    with torch.autocast(lengths.device.type, enabled=False):  # CUDA's autocast refuses this function
        return F.binary_cross_entropy(lengths, target.to(lengths).clamp(0, 1), reduction="none")


class FinderLoss(_Loss):
    """For ``BrainFinder``: Dice and cross-entropy on the first channel, and L1 on the coordinates inside the brain."""

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        logits, brain = scores[:, :1], target[:, :1]
        found = logits.sigmoid()
        dice = 2 * (found * brain).sum() / ((found * found).sum() + (brain * brain).sum() + 1)
        distance = (brain * (scores[:, 1:] - target[:, 1:]).abs()).sum() / (3 * brain.sum() + 1)
        return 1 - dice + F.binary_cross_entropy_with_logits(logits, brain) + distance


class ContrastFinderLoss(FinderLoss):
    """For ``ContrastFinder``: also cross-entropy for the contrast, the last target, in each voxel of the brain."""

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        brain, naming = target[:, 0], F.cross_entropy(scores[:, 4:], target[:, 4].long(), reduction="none")
        return super().forward(scores[:, :4], target[:, :4]) + 0.4 * (brain * naming).sum() / (brain.sum() + 1)


class ChestFinderLoss(_Loss):
    """For ``ChestFinder``, on targets of the way, whether it is mirrored, and the chest's four edges."""

    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        ways, mirrored, extents = ChestFinder.parts(outputs)
        upright = (target[:, 0] == 0).float()
        mirror = F.binary_cross_entropy_with_logits(mirrored, target[:, 1], upright)
        edges = (upright[:, None] * (extents.flatten(1) - target[:, 2:]).abs()).mean()
        return F.cross_entropy(ways, target[:, 0].long()) + mirror + 20 * edges


class SidedDiceCELoss(_Loss):
    """Dice and cross-entropy over classes that both sides share, and cross-entropy for the side.

    It takes logits of (batch, classes + 1, *space), whose last is that of the left side, and a label map of
    (batch, 1, *space). No target has a channel for each class. Dice is the mean over the classes in the batch.

    Args:
        class_labels: for each class, the background first, its label on the right and on the left.
        smooth: in voxels, so that a class of which the batch has only a corner does not decide the step.
    """

    classes: Tensor
    sides: Tensor

    def __init__(self, class_labels: Sequence[Sequence[int]], dice_weight: float = 1.0, smooth: float = 20.0) -> None:
        super().__init__()
        pairs = torch.as_tensor(class_labels)
        classes, sides = torch.zeros(int(pairs.max()) + 1, dtype=torch.long), torch.full([int(pairs.max()) + 1], -1.0)
        classes[pairs] = torch.arange(len(pairs))[:, None]
        sides[pairs[pairs[:, 0] != pairs[:, 1]]] = torch.tensor([0.0, 1.0])
        self.register_buffer("classes", classes, persistent=False)
        self.register_buffer("sides", sides, persistent=False)
        self.dice_weight, self.smooth = dice_weight, smooth

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        labels = labels.flatten().long()
        classes, sides = self.classes.to(labels.device)[labels], self.sides.to(labels.device)[labels]
        of_classes, of_left = logits.movedim(1, -1).flatten(0, -2).split([logits.shape[1] - 1, 1], 1)
        logs = of_classes.log_softmax(1)
        probabilities, log_right = logs.exp(), logs.gather(1, classes[:, None])[:, 0]
        sizes = torch.bincount(classes, minlength=probabilities.shape[1])
        overlaps = logs.new_zeros(len(sizes)).index_add(0, classes, log_right.exp())
        dice = (2 * overlaps + self.smooth) / (probabilities.sum(0) + sizes + self.smooth)
        side = F.binary_cross_entropy_with_logits(of_left[:, 0], sides.clamp_min(0), weight=(sides >= 0).float())
        return -log_right.mean() + self.dice_weight * (1 - dice[sizes > 0].mean()) + side


class PartialLabelLoss(_Loss):
    """Dice and cross-entropy on as much of a chest film as its labels say.

    It takes the scores of the background, both lungs, the heart and both clavicles, and a target as
    :mod:`capsnet_monai.transforms.films.targets` describes it, which may be coarser. The organs compete among
    themselves alone, so their four scores also segment what lies behind a clavicle.

    Args:
        scale: multiplies the scores, as in :class:`ScaledDiceCELoss`.
        weights: of the organs, the bones and the lung fields.
    """

    def __init__(self, scale: float = 1.0, weights: Sequence[float] = (1.0, 0.5, 0.5)) -> None:
        super().__init__()
        self.scale, self.weights = scale, weights

    def forward(self, scores: Tensor, target: Tensor) -> Tensor:
        logits = self.scale * F.avg_pool2d(scores, scores.shape[-1] // target.shape[-1])
        organs, clavicles = logits.split([4, 2], 1)
        bones = torch.cat([organs.logsumexp(1, True), clavicles], 1)
        groups = zip(self.weights, (organs, bones, organs[:, :3]), target.split([4, 3, 3], 1), strict=True)
        return torch.stack([weight * _where_known(*group) for weight, *group in groups]).sum()


def _where_known(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy plus Dice without the first class. A pixel whose shares are all 0 costs nothing."""
    logs, known = logits.log_softmax(1), shares.sum(1, keepdim=True)
    found, true = (logs.exp() * known)[:, 1:], shares[:, 1:]
    dice = (found - true).square().sum([2, 3]) / ((found.square() + true.square()).sum([2, 3]) + 1)
    return dice.mean() - (shares * logs).sum(1).mean()


class IgnoringDiceCELoss(DiceCELoss):
    """Dice over the whole batch and cross-entropy, for logits and a map of classes, of which the first is background.

    A voxel whose class is one more than the last was not labelled, and passes no gradient.
    """

    def __init__(self) -> None:
        super().__init__(include_background=False, to_onehot_y=True, softmax=True, batch=True)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if (ignored := target == input.shape[1]).any():
            certain_background = input.new_zeros(input.shape[1], *[1] * (input.dim() - 2))
            certain_background[0] = 100
            input, target = torch.where(ignored, certain_background, input), target * ~ignored
        return super().forward(input, target)
