"""report.html: one page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from capsnet_monai.files import write_text
from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.reporting.views import View

STATUSES_WORST_FIRST = ("failed", "warning", "ok")


def as_data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def write_report(path: Path, rows: Sequence[Mapping[str, Any]], view: View) -> None:
    """Write the rows of measurements.csv, each with its ``overlay`` if it has one, doubtful cases first."""
    template = Environment(loader=PackageLoader(__package__), autoescape=True).get_template("report.html")
    page = template.render(
        rows=sorted(rows, key=lambda row: STATUSES_WORST_FIRST.index(row["status"])),
        counts={status: sum(row["status"] == status for row in rows) for status in STATUSES_WORST_FIRST},
        colours={name: colour_of(value) for name, value in view.labels.items()},
        view=view,
    )
    write_text(path, page)
