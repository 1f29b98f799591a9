"""An evaluation as the paper's tables, and as CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from octfluid.analysis.evaluation import Evaluation, Example
from octfluid.core.atomic import write_atomically
from octfluid.formats.discovery import make_output_folder
from octfluid.measurement.agreement import METRICS, Average
from octfluid.report.pictures import contact_sheet, overlay
from octfluid.report.tables import encode_csv

EXAMPLE_SIZE = (480, 320)  # pixels
HEADINGS = ["subject", "Dice, %", "sensitivity, %", "precision, %"]
COLUMNS = [
    *("table", "subject"),
    *(metric + end for metric in METRICS for end in ("", "_low", "_high")),
    *("true_positive", "false_positive", "false_negative", "dry_bscans", "false_alarms"),
]


def write_evaluation(found: Evaluation, output: Path) -> None:
    """Write scores.csv, and figure.png with the worst and the best B-scans."""
    make_output_folder(output)
    write_atomically(output / "scores.csv", scores_csv(found))
    if found.examples:
        write_atomically(output / "figure.png", comparison_png(found.examples))


def printed_tables(found: Evaluation) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """Each table as its title, its headings and its rows of text."""
    for title, table in found.titled():
        rows = [
            [name, *(_percent(getattr(c, m)) for m in METRICS)]
            for name, c in table.subjects.items()
        ]
        rows.append(["average (95% interval)", *(_interval(table.average(m)) for m in METRICS)])
        rows.append(["pooled", *(_percent(getattr(table.pooled(), m)) for m in METRICS)])
        rows.append(
            ["false alarms", f"{table.false_alarms} of {table.dry_bscans} dry B-scans", "", ""]
        )
        yield title, HEADINGS, rows
    if len(found.graders) > 1:
        yield (
            "Over all graders",
            HEADINGS,
            [["average (95% interval)", *map(_interval, found.overall())]],
        )


def scores_csv(found: Evaluation) -> bytes:
    """Every table in one, with a row for each subject, the pool and the average."""

    def averaged(averages: list[Average]) -> dict[str, Any]:
        return {"subject": "average"} | {
            metric + end: value
            for metric, average in zip(METRICS, averages, strict=True)
            for end, value in zip(("", "_low", "_high"), vars(average).values(), strict=True)
        }

    rows = []
    for title, table in found.titled():
        for name, counts in [*table.subjects.items(), ("pooled", table.pooled())]:
            scores = {metric: getattr(counts, metric) for metric in METRICS}
            rows.append({"table": title, "subject": name} | scores | vars(counts))
        alarms = {"dry_bscans": table.dry_bscans, "false_alarms": table.false_alarms}
        rows.append({"table": title} | averaged([table.average(m) for m in METRICS]) | alarms)
    rows.append({"table": "Over all graders"} | averaged(found.overall()))
    return encode_csv(COLUMNS, rows)


def _percent(share: float) -> str:
    return "undefined" if np.isnan(share) else f"{100 * share:.2f}"


def _interval(average: Average) -> str:
    if np.isnan(average.low):
        return _percent(average.mean)
    return f"{_percent(average.mean)} ({100 * average.low:.1f} to {100 * average.high:.1f})"


def comparison_png(examples: Sequence[Example]) -> bytes:
    """The paper's Figure 1: a row a B-scan, with the scan, each expert and the result."""
    sources = list(dict.fromkeys(name for example in examples for name in example.masks))
    panels = []
    for example in examples:
        blank = np.zeros_like(example.grey)
        panels.append(
            (f"{example.title}  (Dice {example.counts.dice:.2f})", overlay(example.grey, blank))
        )
        for name in sources:
            caption = name if name in example.masks else f"{name}: not graded"
            panels.append((caption, overlay(example.grey, example.masks.get(name, blank))))
    return contact_sheet(panels, len(sources) + 1, EXAMPLE_SIZE)
