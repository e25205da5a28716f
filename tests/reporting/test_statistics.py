import math

import pytest
from scipy import stats

from capsnet_monai.reporting.statistics import mean_with_interval

VALUES = [0.7, 0.8, 0.84, 0.95]


def interval(result):
    return result["ci95_low"], result["ci95_high"]


def test_one_scan_a_subject_gives_the_t_interval_and_nan_is_left_out():
    result = mean_with_interval([*VALUES, math.nan], list("abcde"))
    assert (result["mean"], result["cases"]) == (pytest.approx(0.8225), 4)
    assert interval(result) == pytest.approx(stats.ttest_1samp(VALUES, 0).confidence_interval())


def test_repeating_each_subject_does_not_narrow_the_interval():
    once, twice = (mean_with_interval(VALUES * times, list("abcd") * times) for times in (1, 2))
    assert interval(twice) == pytest.approx(interval(once))


def test_one_subject_has_no_interval_and_none_has_no_mean():
    assert all(map(math.isnan, interval(mean_with_interval([0.5, 0.7], ["a", "a"]))))
    assert math.isnan(mean_with_interval([], [])["mean"])
