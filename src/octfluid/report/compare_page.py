"""compare.csv, and the pages that follow each eye over its visits."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from octfluid.analysis.follow_up import Course, follow_eyes
from octfluid.core.atomic import write_atomically
from octfluid.formats.discovery import make_output_folder
from octfluid.measurement.change import WHOLE, Change, Examination
from octfluid.report.enface import RAMPS, EnFace, scale_top
from octfluid.report.render import render
from octfluid.report.tables import encode_csv

COLUMNS = (
    *("patient", "eye", "scan", "date", "region", "kind", "unit", "value", "low", "high"),
    *("scanned", "change", "verdict", "reason"),
)
MAX_TITLE_LETTERS = 60  # in the name of an eye's page
MAP_SCALE_STEP = 50  # the colour scale ends at a multiple of this, in the maps' unit


def compare_results(paths: Sequence[Path], output: Path) -> tuple[list[Course], list[str]]:
    """Write compare.csv and compare.html. `paths` and the return value are `follow_eyes`'s."""
    courses, left_out = follow_eyes(paths)
    make_output_folder(output)
    rows = (row for course in courses for row in _rows(course))
    write_atomically(output / "compare.csv", encode_csv(COLUMNS, rows))

    def write(name: str, page: str) -> None:
        write_atomically(output / name, page.encode(errors="replace"))

    if len(courses) == 1:
        write("compare.html", _eye_page(courses[0], left_out))
        return courses, left_out
    links = []
    for number, course in enumerate(courses, 1):
        name = f"{number}_{re.sub(r'[^A-Za-z0-9-]+', '_', course.title)[:MAX_TITLE_LETTERS]}.html"
        write(name, _eye_page(course, []))
        links.append((name, course))
    write("compare.html", render("eyes.html", title="Follow-up", links=links, left_out=left_out))
    return courses, left_out


def _rows(course: Course) -> list[dict[str, Any]]:
    return [
        {"patient": visit.patient, "eye": visit.geometry.eye, "scan": visit.name}
        | {"date": visit.date}
        | {name: getattr(change, name) for name in ("region", "kind", "unit", "scanned")}
        | (vars(change.amount) if change.amount else {})
        | {"change": change.difference, "verdict": change.verdict, "reason": change.reason}
        for visit, changes in zip(course.visits, course.changes, strict=True)
        for change in changes
    ]


def _eye_page(course: Course, left_out: Sequence[str]) -> str:
    rows = list(zip(*course.changes, strict=True))  # a row a figure, a column a visit
    return render(
        "compare.html",
        title=course.title,
        visits=course.visits,
        rows=rows,
        charts=[_chart(row, course.visits) for row in rows if row[0].region == WHOLE],
        maps=_maps(course.visits),
        ramp=RAMPS["fluid"],
        notes=[*course.caveats, *(f"Left out: {reason}" for reason in left_out)],
    )


def _chart(row: tuple[Change, ...], visits: Sequence[Examination]) -> dict[str, Any]:
    """Points as shares of the chart's width and height. No line joins what is not comparable."""
    times = [date.fromisoformat(visit.date).toordinal() for visit in visits if visit.date]
    if len(set(times)) < len(visits):
        times = list(range(len(visits)))
    unit = next(change.unit for change in reversed(row) if change.unit)
    shown = [change.amount if change.unit == unit else None for change in row]
    top = max((amount.high for amount in shown if amount), default=0) or 1
    points = [
        {"x": (time - times[0]) / (times[-1] - times[0]), "label": visit.date or visit.name}
        | {name: value / top for name, value in vars(amount).items()}
        | {"amount": amount.value, "joined": change.difference is not None}
        for time, visit, change, amount in zip(times, visits, row, shown, strict=True)
        if amount
    ]
    return {"kind": row[0].kind, "unit": unit, "points": points, "last": row[-1]}


def _maps(visits: Sequence[Examination]) -> list[dict[str, Any]]:
    """All on one colour scale, as far as their units allow."""
    volumes = [visit for visit in visits if visit.geometry.pattern == "volume"]
    maps = []
    for visit in volumes:
        own = visit.measurements.maps
        alike = [v.measurements.maps for v in volumes if v.measurements.maps.unit == own.unit]
        top = scale_top(
            np.concatenate([each.fluid_height.ravel() for each in alike]), MAP_SCALE_STEP
        )
        enface = EnFace.of(visit.geometry, visit.measurements)
        uri = enface.picture(own.fluid_height, "fluid", 0, top)
        maps.append({"visit": visit, "enface": enface, "uri": uri, "high": top, "unit": own.unit})
    return maps
