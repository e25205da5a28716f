"""report.html in a real browser."""

import pytest
from PIL import Image

from capsnet_monai.reporting.overlays import as_data_url
from capsnet_monai.reporting.page import write_report
from capsnet_monai.reporting.views import ChestView
from tests.browser import CHROMIUM, chromium
from tests.radiographs import chest_model

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")

OVERLAY = as_data_url(Image.new("RGB", (40, 30)))


def row(name, heart=None, status="ok", message="", **more):
    return {"name": name, "input": f"/in/{name}.png", "status": status, "message": message, "heart_px": heart, **more}


COHORT = [
    *(row(f"s{number}", 950 + 10 * number) for number in (10, 2, 1, 4, 5, 6)),
    row("noted", 1020, message="it was inverted, and is corrected"),
    row("huge", 12000),
    row("Zoe\u0308", 980, "warning", "the heart fell into pieces"),
    row("broken", None, "failed", "truncated"),
]
DOUBTFUL_FIRST = ["broken", "Zoe\u0308", "huge", "s10", "s2", "s1", "s4", "s5", "s6", "noted"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Open a report. Its test fails on any error in the console, dialog, or request for another file."""
    path, surprises = tmp_path / "report.html", []

    def open_page(rows, **options):
        write_report(path, rows, ChestView(chest_model()), lambda row: OVERLAY)
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda surprise: surprises.append(surprise))
        page.on("request", lambda request: request.url in (path.as_uri(), OVERLAY) or surprises.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert surprises == []


def names(page):
    return page.locator("#list a:visible").all_text_contents()


def shown(page):
    return page.locator("section:visible h2 small").all_text_contents()


def test_doubtful_cases_come_first_and_the_first_is_shown(show):
    page = show(COHORT)
    assert names(page) == DOUBTFUL_FIRST
    assert shown(page) == ["/in/broken.png"]


def test_numbers_sort_as_numbers_with_empty_cells_last_by_mouse_or_keyboard(show):
    page = show(COHORT)
    rising = ["s1", "s2", "Zoe\u0308", "s4", "s5", "s6", "noted", "s10", "huge"]
    page.get_by_role("button", name="heart").click()
    assert names(page) == [*rising, "broken"]
    page.keyboard.press("Enter")
    assert names(page) == [*reversed(rising), "broken"]
    assert "heart" in page.locator("[aria-sort=descending]").text_content()
    page.get_by_role("button", name="case").click()
    assert names(page)[3:9] == ["s1", "s2", "s4", "s5", "s6", "s10"]
    page.get_by_role("button", name="status").click()
    assert names(page) == DOUBTFUL_FIRST


def test_filters_combine_and_stepping_stays_within_them(show):
    page = show(COHORT)
    page.get_by_label("Show").select_option(label="all doubtful")
    assert names(page) == DOUBTFUL_FIRST[:3]
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    assert (shown(page), page.locator("#position").text_content()) == (["/in/huge.png"], "3 of 3")
    page.get_by_role("button", name="Previous").click()
    assert shown(page) == ["/in/Zoe\u0308.png"]
    for text, found in {"ZOË": ["Zoe\u0308"], "trunc": ["broken"], "inverted": []}.items():
        page.get_by_role("searchbox").fill(text)
        assert (names(page), len(shown(page))) == (found, len(found))
    assert page.get_by_text("No case fits").is_visible()


def test_a_case_shows_its_overlay_its_message_and_its_place_in_the_cohort(show):
    page = show(COHORT)
    case = page.locator("section:visible")
    page.get_by_role("link", name="noted").click()
    assert "it was inverted" in case.inner_text()
    assert case.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 40
    assert case.get_by_label("outlier").count() == 0
    usual = case.locator("rect").bounding_box()["x"]
    page.get_by_role("link", name="huge").click()
    assert "+1100%" in case.inner_text()
    assert case.get_by_label("high outlier").is_visible()
    assert case.locator("rect").bounding_box()["x"] > usual + 100
    assert case.locator("use").bounding_box()["width"] > 100


def test_areas_in_pixels_and_in_mm2_are_never_compared(show):
    page = show([row("plain", 5000), row("scaled", 7000, heart_mm2=70.0)])
    assert page.locator("#list tbody td.number").all_text_contents() == ["5,000", "70"]
    assert page.locator("section svg").count() == 0


@pytest.mark.parametrize("rows", [COHORT[:1], COHORT[-1:]], ids=["ok", "failed"])
def test_a_lone_case_is_shown_without_a_cohort(show, rows):
    page = show(rows)
    assert shown(page) == [rows[0]["input"]]
    assert "cohort" not in page.locator("section").inner_text()


def test_odd_names_and_messages_stay_text(show):
    odd = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 7 * 7 }} &amp; 'a'", "=A1", "<!--"]
    page = show([row(name, 1, "warning", name) for name in odd])
    assert names(page) == page.locator("#list td.message").all_text_contents() == odd
    assert page.locator(".reason").all_text_contents() == odd
    assert page.locator("img").count() == len(odd)


def test_without_javascript_every_case_is_there(show):
    page = show(COHORT, java_script_enabled=False)
    assert names(page) == DOUBTFUL_FIRST
    assert shown(page) == [f"/in/{name}.png" for name in DOUBTFUL_FIRST]
    assert not page.get_by_role("searchbox").is_visible()
