"""report.html: one page that needs no other file."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capsnet_monai.reporting.cohort import BINS, Distribution, Measure
from capsnet_monai.reporting.colours import colour_of
from capsnet_monai.reporting.panels import Picture
from capsnet_monai.reporting.sessions import contrast_of, series_of_subjects
from capsnet_monai.reporting.templating import template
from capsnet_monai.reporting.views import View
from capsnet_monai.transforms.quality import in_words
from capsnet_monai.utils.files import write_text

Row = Mapping[str, Any]

STATUSES_WORST_FIRST = ("failed", "warning", "ok")


@dataclass(eq=False)
class _Case:
    """A row, and how it compares with the others. ``series`` are the cases of its subject, if there are several."""

    row: Row
    figures: dict[Measure, float]
    cohorts: dict[Measure, Distribution] = field(default_factory=dict)
    outliers: dict[Measure, str] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    series: Sequence["_Case"] = ()
    number: int = 0

    def size(self, measure: Measure) -> str:
        """Areas in pixels can be compared only among images of one size."""
        return "×".join(map(str, self.row.get("shape", ()))) if measure.unit == "px" else ""

    @property
    def span(self) -> tuple["_Case", "_Case"]:
        """The change that it shows: since the first session, or for that one until the last."""
        return self.series[0], self.series[-1] if self is self.series[0] else self

    @property
    def session(self) -> str:
        sessions = [case.row.get("session") for case in self.series]
        return str(self.row["session"] if all(sessions) and len(set(sessions)) == len(sessions) else self.row["name"])

    def change(self, measure: Measure) -> str:
        before, after = self.span
        if measure not in before.figures or measure not in after.figures or before.size(measure) != after.size(measure):
            return ""
        start, change = before.figures[measure], after.figures[measure] - before.figures[measure]
        return f"{change:+z,.{measure.decimals}f}" + (f" ({change / start:+z.1%})" if start else "")


def write_report(
    path: Path,
    rows: Sequence[Row],
    view: View,
    overlay_of: Callable[[Row], str | Sequence[Picture]],
    decisions: Sequence[Mapping[str, Any]] = (),
) -> None:
    """Write the rows of measurements.csv, each with a ``name``: failed cases first, then warnings, then outliers.

    Args:
        overlay_of: gives a row's pictures, or one as a data URL. The page is streamed, so few are in memory at a time.
        decisions: for each row of review.csv, its ``cells`` and the ``mask`` that it decides on.
    """
    cases = [_Case(row, view.figures(row)) for row in rows]
    cohorts = _compare(cases, set(view.listed))
    for indices in series_of_subjects(rows):
        series = [cases[index] for index in indices]
        for case in series:
            case.series = series
    cases.sort(key=lambda case: (STATUSES_WORST_FIRST.index(case.row["status"]), not case.reasons))
    for number, case in enumerate(cases, 1):
        case.number = number
    measures = [measure for measure in view.measures if any(measure in case.figures for case in cases)]
    listed = [measure for measure in view.listed if measure in measures]
    colours = {name: colour_of(value) for name, value in view.labels.items()}
    page = template("report.html").generate(
        cases=cases,
        histograms={values: number for number, (measure, values) in enumerate(cohorts) if measure in listed},
        listed=listed,
        places={measure: index for index, measure in enumerate(measures)},
        groups=list(dict.fromkeys(measure.group for measure in measures if measure.group)),
        bins=BINS,
        counts={status: sum(row["status"] == status for row in rows) for status in STATUSES_WORST_FIRST},
        colours=colours,
        view=view,
        overlay_of=overlay_of,
        data={
            "measures": [{**vars(one), "listed": one in listed, "colour": colours.get(one.name)} for one in measures],
            "decisions": list(decisions),
        },
        data_of=lambda case: _script_data(case, measures),
    )
    write_text(path, page)


def _compare(cases: Sequence[_Case], listed: set[Measure]) -> list[tuple[Measure, Distribution]]:
    """Place each figure among those that are comparable with it."""
    members: dict[tuple[Measure, str, str], list[_Case]] = defaultdict(list)
    for case in cases:
        for measure in case.figures:
            members[measure, case.size(measure), contrast_of(case.row)].append(case)
    cohorts = []
    for (measure, size, _), own in members.items():
        values = Distribution([case.figures[measure] for case in own])
        cohorts.append((measure, values))
        for case in own:
            case.cohorts[measure] = values
            if side := values.outlier(case.figures[measure]):
                case.outliers[measure] = side
                case.reasons += [_in_words(measure, case.figures[measure], values, size)] * (measure in listed)
    return cohorts


def _in_words(measure: Measure, value: float, values: Distribution, size: str) -> str:
    quantity = in_words(measure.name) + {"mm³": " volume", "mm²": " area", "px": " area"}.get(measure.unit, "")
    distance = f"{abs(value / values.median - 1):.0%} " if values.median else ""
    side = "above" if value > values.median else "below"
    cohort = f"{values.size} cases" + f" of {size} pixels" * bool(size)
    figures = f"{measure.text(value)} against {measure.text(values.median)} {measure.unit}".rstrip()
    return f"The {quantity} is {distance}{side} the median of {cohort}: {figures}."


def _script_data(case: _Case, measures: Sequence[Measure]) -> dict[str, Any]:
    return {
        **{key: case.row.get(key, "") for key in ("name", "input", "mask", "checksum", "subject")},
        "values": [float(case.figures[measure]) if measure in case.figures else None for measure in measures],
        "outliers": {
            index: case.outliers[measure] for index, measure in enumerate(measures) if measure in case.outliers
        },
        "series": [other.number for other in case.series],
    }
