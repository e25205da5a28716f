"""Size and speed of a report of 500 brains in Chromium. Run it from the checkout as `python -m benchmarks.report`."""

import json
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from capsnet_monai.cli import main
from capsnet_monai.reporting.page import write_report
from capsnet_monai.runs.workflows import load_workflow
from tests.browser import chromium

CASES = 500
CLICK_UNTIL_PAINTED = """async (button) => {
  const start = performance.now();
  button.click();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def write_cohort(out: Path) -> None:
    """Vary the demo scan's result. Each overlay gets an address of its own, or the browser would decode only one."""
    main(["brain", "demo/icbm152_t1.nii.gz", "--out", str(out)])
    [record] = (json.loads(path.read_bytes()) for path in out.glob(".*/*.json"))
    view = load_workflow("brain", "inference", {}).parser.get_parsed_content("view")
    rows = [
        {**record["result"], "name": f"sub-{number:04}", "input": f"/data/sub-{number:04}.nii.gz"}
        | {column: record["result"][column] * random.gauss(1, 0.1) for column in view.columns}
        for number in range(CASES)
    ]
    write_report(out / "report.html", rows, view, lambda row: f"{record['overlay']}#{row['name']}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chromium() as browser:
        report = Path(folder, "report.html")
        write_cohort(report.parent)
        page, start = browser.new_page(), time.perf_counter()
        page.goto(report.as_uri())
        page.locator("section.current img").wait_for()
        print(f"{CASES} cases: {report.stat().st_size / 1e6:.0f} MB, loaded in {time.perf_counter() - start:.1f} s")
        for action, button in (("sorted", "left thalamus"), ("stepped", "Next")):
            times = sorted(page.get_by_role("button", name=button).evaluate(CLICK_UNTIL_PAINTED) for _ in range(5))
            print(f"{action} in {times[2]:.0f} ms (median of 5)")
