import pytest

from capsnet_monai.reporting.cohort import BINS, Distribution


def test_outliers_are_found_on_both_sides_and_do_not_hide_each_other():
    values = [0, 90, 95, 98, 100, 102, 105, 110, 900, 1000]
    assert [Distribution(values).outlier(value) for value in values] == ["low", *[""] * 7, "high", "high"]


@pytest.mark.parametrize("values", [[5], [5, 500], [5, 5, 6, 500], [100] * 9 + [101], [0] * 9])
def test_small_cohorts_and_near_copies_have_no_outliers(values):
    distribution = Distribution(values)
    assert not any(map(distribution.outlier, values))
    assert (len(distribution.counts), sum(distribution.counts)) == (BINS, len(values))
