import pytest

from tests.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open a report. Its test fails on any error in the console, dialog, or request for another file."""
    surprises = []

    def open_page(path, fragment="", context=None, **options):
        page = (context or browser.new_context(**options)).new_page()
        page.set_default_timeout(10_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda surprise: surprises.append(surprise))
        page.on(
            "request", lambda request: request.url.startswith((path.as_uri(), "data:")) or surprises.append(request)
        )
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert surprises == []
