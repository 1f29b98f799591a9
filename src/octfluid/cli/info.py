"""octfluid info"""

from pathlib import Path
from typing import Annotated

import typer

from octfluid.cli import options
from octfluid.cli.terminal import print_table

HEADINGS = [
    "scan",
    "series",
    "format",
    "pattern",
    "eye",
    "date",
    "size (B × D × A)",
    "spacing, µm",
    "origin",
]


def info(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Scans or folders.")],
    stack: options.Stack = False,
) -> None:
    """List what files and folders hold, before any work."""
    from octfluid.core.errors import OctfluidError
    from octfluid.core.scan import settle
    from octfluid.formats.discovery import discover

    rows, notes, failures = [], [], []
    for source in discover(inputs, stack):
        try:
            series = source.describe()
            geometry, warnings = settle(series.geometry, None, None, series.shape)
        except OctfluidError as error:
            failures.append(f"{source.name}: unreadable: {error}")
            continue
        steps = ", ".join(f"{step:.5g}" if step else "?" for step in geometry.spacing.steps)
        facts = [source.name, str(source.series or 1), source.format.name, geometry.pattern]
        facts += [geometry.eye or "unknown", series.date or "unknown"]
        facts += [
            " × ".join(map(str, series.shape)),
            steps + " (uneven)" * bool(geometry.positions),
        ]
        facts.append(", ".join(geometry.spacing.origins))
        rows.append(facts)
        notes += [f"{source.name}: {warning}" for warning in (*series.warnings, *warnings)]
    if rows:
        print_table("", HEADINGS, rows)
    for line in notes + failures:
        print(line)
    if failures:
        raise typer.Exit(1)
