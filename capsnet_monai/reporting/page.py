"""report.html: one page that needs no other file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from capsnet_monai.reporting.cohort import BINS, Distribution
from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.reporting.views import View
from capsnet_monai.utils.files import write_text

Row = Mapping[str, Any]

STATUSES_WORST_FIRST = ("failed", "warning", "ok")


def write_report(path: Path, rows: Sequence[Row], view: View, overlay_of: Callable[[Row], str]) -> None:
    """Write the rows of measurements.csv, each with a ``name``: failed cases first, then warnings, then outliers.

    Args:
        overlay_of: gives a row's picture as a data URL. The page is streamed, so only one is in memory at a time.
    """
    cases: list[dict[str, Any]] = [{"row": row, "figures": view.figures(row)} for row in rows]
    cohort = {
        measure: Distribution(values)
        for measure in view.measures
        if (values := [case["figures"][measure] for case in cases if measure in case["figures"]])
    }
    for case in cases:
        case["outliers"] = {
            measure: side for measure, value in case["figures"].items() if (side := cohort[measure].outlier(value))
        }
        case["is_outlier"] = any(measure in case["outliers"] for measure in view.listed)
    cases.sort(key=lambda case: (STATUSES_WORST_FIRST.index(case["row"]["status"]), not case["is_outlier"]))
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.get_template("report.html").generate(
        cases=cases,
        cohort=cohort,
        listed=[measure for measure in view.listed if measure in cohort],
        bins=BINS,
        counts={status: sum(row["status"] == status for row in rows) for status in STATUSES_WORST_FIRST},
        colours={name: colour_of(value) for name, value in view.labels.items()},
        view=view,
        overlay_of=overlay_of,
    )
    write_text(path, page)
