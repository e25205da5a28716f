"""Where a case's measurement lies among those of the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import median_abs_deviation

BINS = 40
MIN_CASES_FOR_OUTLIERS = 8
OUTLIER_DEVIATIONS = 3.5
MAD_TO_DEVIATION = 1.4826
MIN_RELATIVE_DEVIATION = 0.02  # or among near copies, the least difference would stand out


@dataclass(frozen=True)
class Measure:
    """A column of measurements.csv, and the structure or quantity whose ``name`` it is shown under.

    Among many columns, the report shows one ``group`` at a time.
    """

    column: str
    name: str
    unit: str = ""
    decimals: int = 0
    group: str = ""

    def text(self, value: float) -> str:
        return f"{value:,.{self.decimals}f}"


class Distribution:
    """Of one or more values. It goes by their median, which a few wrong masks do not move."""

    def __init__(self, values: Sequence[float]) -> None:
        self.size, self.least, self.greatest = len(values), min(values), max(values)
        self.median = float(np.median(values))
        deviation = MAD_TO_DEVIATION * float(median_abs_deviation(values))
        self.reach = OUTLIER_DEVIATIONS * max(deviation, MIN_RELATIVE_DEVIATION * abs(self.median))
        self.counts: list[int] = np.bincount([self.bin_of(value) for value in values], minlength=BINS).tolist()

    def bin_of(self, value: float) -> int:
        span = self.greatest - self.least
        return min(int(BINS * (value - self.least) / span), BINS - 1) if span else BINS // 2

    def outlier(self, value: float) -> str:
        """``"low"``, ``"high"``, or empty for a usual value or a cohort too small to tell."""
        if self.size < MIN_CASES_FOR_OUTLIERS or abs(value - self.median) <= self.reach:
            return ""
        return "low" if value < self.median else "high"
