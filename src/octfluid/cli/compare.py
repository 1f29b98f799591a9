"""octfluid compare"""

from pathlib import Path
from typing import Annotated

import typer

from octfluid.cli import options
from octfluid.cli.terminal import print_table

HEADINGS = ["region", "kind", "scan", "date", "amount", "range", "change", "verdict"]


def compare(
    results: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULT...",
            help="Result folders of one eye; or a run made with --list, to follow every eye in it.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the table and the page.")
    ] = Path("comparison"),
    verbose: options.Verbose = False,
) -> None:
    """Follow the fluid of an eye over its visits."""
    from octfluid.measurement.change import WHOLE
    from octfluid.report.compare_page import compare_results
    from octfluid.report.tables import figure

    courses, left_out = compare_results(results, output)
    for course in courses:
        rows = [
            [
                *(change.region, change.kind, visit.name, visit.date or "–"),
                f"{figure(change.amount.value)} {change.unit}",
                f"{figure(change.amount.low)} to {figure(change.amount.high)}",
                figure(change.difference),
                ": ".join(filter(None, (change.verdict, change.reason))),
            ]
            for figures in zip(*course.changes, strict=True)
            for visit, change in zip(course.visits, figures, strict=True)
            if change.amount
            and (change.region, change.kind) in ((WHOLE, change.kind), ("1mm", "fluid"))
        ]
        print_table(course.title, HEADINGS, rows)
        for caveat in course.caveats:
            print(f"note: {caveat}")
    for reason in left_out:
        print(f"left out: {reason}")
    print(f"\nEvery zone is in {output / 'compare.csv'}. Open {output / 'compare.html'}")
