"""Means with confidence intervals, and t-tests."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr, stdtrit


def mean_with_interval(values: Sequence[float] | np.ndarray, subjects: Sequence[str]) -> dict[str, float]:
    """The ``mean`` over the ``cases`` that are not NaN, and its 95% interval.

    Scans of one subject are not independent, so the standard error is clustered by subject. With one scan each, this is
    the usual t interval. One subject has no interval.
    """
    known = np.isfinite(values)
    numbers = np.asarray(values, dtype=float)[known]
    names, cluster = np.unique(np.asarray(subjects)[known], return_inverse=True)
    mean = float(numbers.mean()) if numbers.size else math.nan
    reach = math.nan
    if len(names) > 1:
        deviations = np.bincount(cluster, numbers - mean)
        variance = len(names) / (len(names) - 1) * (deviations**2).sum() / numbers.size**2
        reach = float(stdtrit(len(names) - 1, 0.975)) * math.sqrt(variance)
    return {
        "mean": mean,
        "ci95_low": mean - reach,
        "ci95_high": mean + reach,
        "cases": numbers.size,
        "subjects": len(names),
    }


def p_value(estimate: Mapping[str, float]) -> float:
    """Two-sided, against a mean of 0, from a result of :func:`mean_with_interval`. On differences, it is paired."""
    freedom, reach = estimate["subjects"] - 1, estimate["ci95_high"] - estimate["mean"]
    if not reach > 0:
        return math.nan
    return float(2 * stdtr(freedom, -abs(estimate["mean"]) / reach * stdtrit(freedom, 0.975)))
