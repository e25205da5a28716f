"""From the keys on the page to the column `review`, in a real browser."""

import pytest

from tests.cohorts import three_films
from tests.phantoms import read_rows
from tests.radiographs import pixels, save_picture

NOTE = '=too small, "really"; <b>Zoë</b>'


@pytest.fixture
def study(tiny_chest_weights, tmp_path):
    study = three_films(tiny_chest_weights, tmp_path)
    assert study.run() == 0
    return study


@pytest.fixture
def page(study, visit):
    return visit(study.out / "report.html")


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def decisions(page):
    return page.locator("#list .decision").all_text_contents()


def download(page, study):
    with page.expect_download() as downloading:
        page.get_by_role("button", name="Download").click()
    assert downloading.value.suggested_filename == "review.csv"
    downloading.value.save_as(study.out / "review.csv")
    return read_rows(study.out / "review.csv")


def test_decisions_and_notes_survive_a_reload_and_reach_the_table(study, page):
    press(page, "ajrn")
    page.keyboard.type(NOTE)
    press(page, ["Enter", "j", "a", "u", "k"])
    page.reload()
    assert (decisions(page), page.get_by_label("Note").input_value()) == (["accept", "reject", ""], NOTE)
    assert page.locator("#progress").text_content() == "2 of 3 reviewed, 2 not yet in review.csv"
    assert [row["note"] for row in download(page, study)] == ["", f"'{NOTE}"]
    assert study.collect() == 0
    assert study.column("review") == ["accept", "reject", ""]
    page.reload()
    assert page.locator("#progress").text_content() == "2 of 3 reviewed"
    assert page.locator(".current .remark").text_content() == NOTE


def test_the_download_has_the_earlier_rows_and_columns_also_of_other_runs(study, visit):
    typed = "input;decision;rater\na.png;accept;first\nb.png;accept;second\nlost.png;reject;third\n"
    (study.out / "review.csv").write_text(typed)
    study.run("in/b.png", "in/c.png")
    page = visit(study.out / "report.html")
    assert decisions(page) == ["accept", ""]
    press(page, "rja")
    rows = download(page, study)
    assert [(row["decision"], row["rater"]) for row in rows] == [
        ("accept", "first"),
        ("reject", "third"),
        ("reject", "second"),
        ("accept", ""),
    ]
    study.collect()
    assert study.column("review") == ["accept", "reject", "accept"]


@pytest.mark.parametrize("is_downloaded", [True, False], ids=["in the file", "in the browser"])
def test_a_decision_on_a_mask_that_has_changed_is_stale_until_it_is_made_again(study, page, is_downloaded):
    press(page, "a")
    if is_downloaded:
        download(page, study)
    save_picture(pixels(study.out / "a_seg.png") % 3, study.out / "a_seg.png")
    study.collect()
    page.reload()
    assert decisions(page)[0] == "stale"
    for expected in ("stale", "accept"):
        download(page, study)
        study.collect()
        assert study.column("review")[0] == expected
        press(page, "a")


def test_a_decision_made_after_the_download_stays_and_one_typed_later_wins(study, page):
    press(page, "aja")
    download(page, study)
    press(page, "r")
    path = study.out / "review.csv"
    path.write_text(path.read_text().replace("a.png,accept", "a.png,reject"))
    study.collect()
    page.reload()
    assert study.column("review")[:2] == ["reject", "accept"]
    assert decisions(page)[:2] == ["reject", "reject"]


def test_two_tabs_lose_no_decision_and_another_folder_has_none(study, page, visit):
    other = visit(study.out / "report.html", "#case2", page.context)
    press(page, "a")
    other.locator("#list .accept").wait_for()
    press(other, "r")
    page.locator("#list .reject").wait_for()
    assert [row["decision"] for row in download(page, study)] == ["accept", "reject"]
    study.run(flags=["--out", study.root / "second"])
    assert decisions(visit(study.root / "second/report.html", context=page.context)) == [""] * 3


def test_the_cases_to_review_leave_the_list_as_one_steps_on(page):
    page.get_by_label("Show").select_option(label="to review")
    press(page, "jaoe")
    page.reload()
    assert page.locator(".current .input").text_content().endswith("b.png")
    press(page, "ej")
    assert page.locator("#list a:visible").all_text_contents() == ["a", "c"]
    assert page.locator(".current .input").text_content().endswith("c.png")


def test_a_tab_that_was_left_open_catches_up_with_a_later_report(study, page, visit):
    press(page, "aj")
    download(page, study)
    study.collect()
    with page.expect_event("load"):
        visit(study.out / "report.html", context=page.context)
    press(page, "r")
    assert [row["decision"] for row in download(page, study)] == ["accept", "reject"]
