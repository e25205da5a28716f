"""Means with confidence intervals."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def mean_with_interval(values: Sequence[float], subjects: Sequence[str]) -> dict[str, float]:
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
