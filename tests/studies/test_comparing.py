import math

import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_rel

from capsnet_monai.errors import InputError
from capsnet_monai.studies.comparing import compare, curve_names, describe_curve
from capsnet_monai.studies.pages import dice_table, fill_page
from capsnet_monai.studies.plans import Comparison
from capsnet_monai.studies.results import Result

PAIR = Comparison({"Clean": {"First": "a", "Second": "b"}}, {"Heart": ["heart"]})


def result(heart, subjects=None, curve=(), **others):
    return Result({}, 0.5, list(curve), subjects or list(range(len(heart))), {"plain": {"heart": heart, **others}})


def test_the_test_and_its_interval_are_scipys_on_the_seeds_means():
    a, b = np.random.default_rng(0).uniform(0.7, 0.9, (2, 3, 12))
    first, second = compare(PAIR, {"a": [result(list(row)) for row in a], "b": [result(list(row)) for row in b]})
    expected = ttest_rel(100 * b.mean(0), 100 * a.mean(0))
    assert second["p"] == pytest.approx(expected.pvalue)
    assert (second["difference_low"], second["difference_high"]) == pytest.approx(expected.confidence_interval())
    assert (first["lowest_seed"], first["mean"]) == pytest.approx((100 * a.mean(1).min(), 100 * a.mean()))
    assert second["p_seeds"] == pytest.approx(ttest_ind(a.mean(1), b.mean(1), equal_var=False).pvalue)
    assert "p" not in first


def test_one_collapsed_seed_convinces_the_test_over_cases_but_not_that_over_seeds():
    good = [result([0.9, 0.8, 0.85]), result([0.91, 0.8, 0.86])]
    _, second = compare(PAIR, {"a": good, "b": [good[0], result([0.0, 0.0, 0.0])]})
    assert second["p"] < 0.01
    assert second["p_seeds"] > 0.4


def test_a_second_scan_of_each_person_adds_no_certainty():
    a, b = [0.8, 0.7, 0.9], [0.85, 0.72, 0.91]
    once = compare(PAIR, {"a": [result(a)], "b": [result(b)]})
    twice = compare(PAIR, {"a": [result(a * 2, [0, 1, 2] * 2)], "b": [result(b * 2, [0, 1, 2] * 2)]})
    assert twice[1]["p"] == pytest.approx(once[1]["p"])


def test_a_case_without_a_score_is_in_no_pair():
    _, second = compare(PAIR, {"a": [result([0.8, None, 0.6])], "b": [result([0.9, 0.0, 0.9])]})
    assert (second["mean"], second["difference"]) == pytest.approx((60, 20))


def test_a_row_averages_its_structures():
    comparison = Comparison({"Clean": {"First": "a"}}, {"Both": ["heart", "lung"]})
    assert compare(comparison, {"a": [result([0.8, 0.6], lung=[1.0, 0.8])]})[0]["mean"] == pytest.approx(80)


@pytest.mark.parametrize(
    ("other", "message"), [(result([0.5]), "cannot be paired"), (Result({}, 0, [], [0, 1], {"plain": {}}), "'heart'")]
)
def test_results_that_do_not_fit_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        compare(PAIR, {"a": [result([0.8, 0.6])], "b": [other]})


def test_a_curve_is_described_in_points():
    figures = describe_curve(result([1], curve=[(10, 0.6), (20, 0.4), (30, 0.3), (40, 0.7)]))
    assert figures == pytest.approx({"mean": 50, "largest_fall": 30, "late_gain": 40, "last": 70})
    assert all(map(math.isnan, describe_curve(result([1])).values()))


def test_a_curve_names_its_condition_only_if_its_model_has_several_runs():
    comparison = Comparison({"Few": {"A": "a", "B": "b"}, "Many": {"A": "c", "B": "b/turned"}}, {})
    assert curve_names(comparison) == {"a": "A, Few", "b": "B", "c": "A, Many"}


def test_names_stay_text_in_a_table():
    comparison = Comparison({"Clean": {"a|b": "a", "<b>*": "b"}}, {"Heart": ["heart"]})
    table = dice_table(compare(comparison, {"a": [result([0.8]), result([0.6])], "b": [result([0.9])]}))
    assert table.splitlines()[2:] == [
        r"| a\|b | 70.0 | 60.0 to 80.0 |  |  |  |",
        r"| \<b>\* | 90.0 | One | +20.0 |  |  |",
    ]


def test_a_page_keeps_its_text_and_renews_its_tables(tmp_path):
    (tmp_path / "a.md").write_text("new \\1\n")
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- include a.md -->\nold\n<!-- end -->\nAfter\n")
    fill_page(page, tmp_path)
    assert page.read_text() == "Before\n<!-- include a.md -->\nnew \\1\n<!-- end -->\nAfter\n"


@pytest.mark.parametrize(
    "text",
    [
        "No table",
        "<!-- include b.md -->\n<!-- end -->",
        "<!-- include a.md -->\nProse\n<!-- include a.md -->\n<!-- end -->",
    ],
)
def test_a_page_with_a_faulty_block_is_left_alone(tmp_path, text):
    (tmp_path / "a.md").write_text("new\n")
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises(InputError, match=r"page\.md"):
        fill_page(page, tmp_path)
    assert page.read_text() == text
