"""Estimate the bias field of a scanner's coils."""

import numpy as np
from scipy.special import softmax

EM_ROUNDS = 15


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
