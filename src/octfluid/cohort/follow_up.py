"""Compare the visits of one eye, or of every eye in a run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from octfluid.core.atomic import write_atomically
from octfluid.core.errors import OctfluidError
from octfluid.formats.discovery import make_output_folder
from octfluid.measurement.change import Change, Examination, follow, in_order
from octfluid.report.compare_page import compare_page
from octfluid.report.render import render
from octfluid.report.tables import encode_csv
from octfluid.results.record import RECORD, read_record, result_folders
from octfluid.results.store import open_visit

COLUMNS = [
    *("patient", "eye", "scan", "date", "region", "kind", "unit", "value", "low", "high"),
    *("scanned", "change", "verdict", "reason"),
]


@dataclass(frozen=True)
class Course:
    title: str
    visits: list[Examination]
    changes: list[list[Change]]


def compare_results(paths: Sequence[Path], output: Path) -> tuple[list[Course], list[str]]:
    """Write compare.csv and compare.html. Also returns the results left out, each with why."""
    eyes, left_out = _eyes(paths)
    courses = []
    for title, folders in eyes.items():
        visits = in_order([_examination(folder) for folder in folders])
        courses.append(Course(title, visits, follow(visits)))

    make_output_folder(output)
    rows = [row for course in courses for row in _rows(course)]
    write_atomically(output / "compare.csv", encode_csv(COLUMNS, rows))
    links = []
    for number, course in enumerate(courses, 1):
        name = f"{number}_{re.sub(r'[^A-Za-z0-9-]+', '_', course.title)[:60]}.html"
        name = name if len(courses) > 1 else "compare.html"
        page = compare_page(
            course.title, course.visits, course.changes, left_out if len(courses) == 1 else []
        )
        write_atomically(output / name, page.encode(errors="replace"))
        links.append((name, course))
    if len(courses) > 1:
        page = render("eyes.html", title="Follow-up", links=links, left_out=left_out)
        write_atomically(output / "compare.html", page.encode(errors="replace"))
    return courses, left_out


def _eyes(paths: Sequence[Path]) -> tuple[dict[str, list[Path]], list[str]]:
    """Results named one by one are one eye. A run is split by its list's patient and eye."""
    found = [result_folders(path) for path in paths]
    for path, folders in zip(paths, found, strict=True):
        if not folders:
            raise OctfluidError(f"{path} holds no result: it has no {RECORD}")
    if all(len(folders) == 1 for folders in found):
        return {"Follow-up": [folders[0] for folders in found]}, []

    eyes, left_out = defaultdict(list), []
    titles: dict[str, str] = {}
    for folder in (folder for folders in found for folder in folders):
        record = read_record(folder)
        if record["status"] != "ok":
            left_out.append(f"{folder.name}: it failed ({record['error']})")
            continue
        facts = {"patient": record["subject"]["patient"], "eye": record["geometry"]["eye"]}
        if missing := [
            name for name, fact in (facts | {"date": record["date"]}).items() if not fact
        ]:
            left_out.append(f"{folder.name}: no {' or '.join(missing)}")
            continue
        title = f"{facts['patient']} {facts['eye']}"
        eyes[titles.setdefault(title.casefold(), title)].append(folder)
    left_out += [
        f"{f[0].name}: the only visit of {title}" for title, f in eyes.items() if len(f) == 1
    ]
    followed = {title: folders for title, folders in eyes.items() if len(folders) > 1}
    if not followed:
        raise OctfluidError(
            "no eye has two visits with a patient, an eye and a date. Give those in `segment "
            "--list`, or name the result folders of one eye"
        )
    return followed, left_out


def _examination(folder: Path) -> Examination:
    visit = open_visit(folder)
    record, algorithm = visit.record, visit.record["algorithm"]
    return Examination(
        folder.resolve().name,
        record["date"],
        record["subject"]["patient"],
        visit.geometry,
        tuple(record["shape"]),
        visit.measurements,
        (algorithm["method"], algorithm["model_sha256"]),
        record["corrected"],
    )


def _rows(course: Course) -> list[dict[str, Any]]:
    return [
        {
            "patient": visit.patient,
            "eye": visit.geometry.eye,
            "scan": visit.name,
            "date": visit.date,
        }
        | {name: getattr(change, name) for name in ("region", "kind", "unit", "scanned")}
        | (vars(change.amount) if change.amount else {})
        | {"change": change.difference, "verdict": change.verdict, "reason": change.reason}
        for visit, changes in zip(course.visits, course.changes, strict=True)
        for change in changes
    ]
