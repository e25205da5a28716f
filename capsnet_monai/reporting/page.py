"""report.html: one page that needs no other file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from capsnet_monai.files import write_text
from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.reporting.views import View

STATUSES_WORST_FIRST = ("failed", "warning", "ok")


def write_report(
    path: Path, rows: Sequence[Mapping[str, Any]], view: View, overlay_of: Callable[[Mapping[str, Any]], str]
) -> None:
    """Write the rows of measurements.csv, each with its ``overlay`` if it has one, doubtful cases first."""
    template = Environment(loader=PackageLoader(__package__), autoescape=True).get_template("report.html")
    page = template.generate(
        rows=sorted(rows, key=lambda row: STATUSES_WORST_FIRST.index(row["status"])),
        counts={status: sum(row["status"] == status for row in rows) for status in STATUSES_WORST_FIRST},
        colours={name: colour_of(value) for name, value in view.labels.items()},
        view=view,
        overlay_of=overlay_of,
    )
    write_text(path, page)
