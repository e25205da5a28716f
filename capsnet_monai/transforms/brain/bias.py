"""Remove the smooth bias of a scanner's coils, and the skull."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import voxel_sizes
from scipy.special import softmax
from torch import Tensor

from capsnet_monai.transforms.brain.grids import resample, with_voxels
from capsnet_monai.transforms.brain.stripped_brain import BRIGHTEST, WHITE_MATTER_PERCENTILE

EM_ROUNDS = 15
# Darker than this share of the brain's median is air or a gap in the scan, whose logarithm means nothing.
DARKEST = 0.1
LEAST_VOXELS = 2000


class CorrectBiasd(Transform):
    """Divide ``image`` and ``brain`` of ``FindBraind`` by the bias field, scaled so that white matter is about 1.

    Args:
        degree: of the polynomial that is fitted to the log intensities inside the brain.
        n4: use ITK's N4 in its place, whose import takes seconds.
    """

    def __init__(self, degree: int = 3, n4: bool = False) -> None:
        self.degree, self.n4 = degree, n4

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, (brain, gain) = data["image"], correct_brain(data["brain"], self.degree, self.n4)
        gain = resample(gain, brain.affine.numpy(), image.affine.numpy(), image.shape[1:])
        return {**data, "image": with_voxels(image, (image.as_tensor() * gain).clamp(0, BRIGHTEST)), "brain": brain}


class StripSkulld(Transform):
    """Set ``image`` to 0 outside the ``brain`` of ``FindBraind``.

    Args:
        threshold: the probability of brain above which a voxel is kept whole. It is low, since the finder is coarse.
    """

    def __init__(self, threshold: float = 0.3) -> None:
        self.threshold = threshold

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, brain = data["image"], data["brain"]
        probability = resample(brain.as_tensor()[1:], brain.affine.numpy(), image.affine.numpy(), image.shape[1:])
        kept = (2 * probability / self.threshold - 1).clamp(0, 1)
        return {**data, "image": with_voxels(image, image.as_tensor() * kept)}


def correct_brain(brain: MetaTensor, degree: int = 3, n4: bool = False) -> tuple[MetaTensor, Tensor]:
    """The corrected ``brain`` of ``FindBraind``, and the gain that corrects it."""
    intensity, probability = brain.numpy()
    inside = probability > probability.max() / 2
    inside &= intensity > DARKEST * np.median(intensity[inside])
    if np.count_nonzero(inside) < LEAST_VOXELS:
        return brain, torch.ones(1, *inside.shape)
    if n4:
        log_field = n4_field(intensity, inside, voxel_sizes(brain.affine.numpy()))
    else:
        log_field = polynomial_field(intensity, inside, degree)
    gain = np.exp(-log_field.clip(log_field[inside].min(), log_field[inside].max()))  # no wild guess outside the brain
    gain /= np.percentile((intensity * gain)[inside], WHITE_MATTER_PERCENTILE)
    corrected = torch.from_numpy(np.stack([intensity * gain, probability])).float()
    return with_voxels(brain, corrected), torch.from_numpy(gain).float()[None]


def polynomial_field(intensity: np.ndarray, inside: np.ndarray, degree: int) -> np.ndarray:
    """The log of the field, by expectation-maximisation with three tissues (Van Leemput et al. 1999).

    A plain fit would take the bright white matter in the middle of the brain for bias. It is only the first guess.
    """
    axes = [np.linspace(-1, 1, side) for side in intensity.shape]
    sampled = inside[::2, ::2, ::2]
    logs = np.log(intensity[::2, ::2, ::2][sampled].astype(float))
    terms = np.indices((degree + 1,) * 3).sum(0) <= degree
    x, y, z = (axis[::2][index] for axis, index in zip(axes, np.nonzero(sampled), strict=True))
    basis = np.polynomial.polynomial.polyvander3d(x, y, z, [degree] * 3)[:, terms.ravel()]
    coefficients = _weighted_fit(basis, logs, np.ones_like(logs))
    residual = logs - basis @ coefficients
    means, variances = np.percentile(residual, [8, 40, 80])[:, None], residual.var() * np.array([[1], [0.2], [0.1]])
    shares, variances = np.array([[0.15], [0.5], [0.35]]), variances + 1e-4
    for _ in range(EM_ROUNDS):
        residual = logs - basis @ coefficients
        belongs = softmax(np.log(shares / np.sqrt(variances)) - (residual - means) ** 2 / (2 * variances), 0) + 1e-9
        shares = belongs.mean(1, keepdims=True)
        means = (belongs * residual).mean(1, keepdims=True) / shares
        variances = (belongs * (residual - means) ** 2).mean(1, keepdims=True) / shares + 1e-4
        precision = (belongs / variances).sum(0)
        coefficients = _weighted_fit(basis, logs - (belongs * means / variances).sum(0) / precision, precision)
    table = np.zeros(terms.shape)
    table[terms] = coefficients
    return np.asarray(np.polynomial.polynomial.polygrid3d(axes[0], axes[1], axes[2], table))


def _weighted_fit(basis: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = basis.T * weights
    return np.asarray(np.linalg.lstsq(weighted @ basis, weighted @ values, rcond=1e-9)[0])


def n4_field(intensity: np.ndarray, inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The log of the field, by N4 (Tustison et al. 2010)."""
    import itk

    positive = np.ascontiguousarray(intensity.clip(intensity[inside].min()), np.float32)
    image, mask = itk.image_from_array(positive), itk.image_from_array(np.ascontiguousarray(inside, np.uint8))
    for volume in (image, mask):
        volume.SetSpacing(spacing[::-1].tolist())
    # The types are spelled out, since ITK's function of this name returns whole numbers.
    n4 = itk.N4BiasFieldCorrectionImageFilter[type(image), type(mask), type(image)].New(
        Input=image, MaskImage=mask, NumberOfFittingLevels=3, MaximumNumberOfIterations=[20] * 3
    )
    n4.Update()
    return np.asarray(np.log(positive / itk.array_from_image(n4.GetOutput())))
