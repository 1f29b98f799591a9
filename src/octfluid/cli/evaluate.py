"""octfluid evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from octfluid.cli import options
from octfluid.cli.terminal import print_table
from octfluid.core.errors import OctfluidError


def evaluate(
    results: Annotated[Path, typer.Argument(help="A run of `segment`, or a folder of masks.")],
    truth: Annotated[
        list[Path],
        typer.Option(
            "--truth",
            "-t",
            help="A grader's masks; repeat it for each grader. Or a run with graders' readings, or "
            "Duke or RETOUCH as downloaded.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for scores.csv and figure.png.")
    ] = None,
    columns: options.Columns = None,
    ungraded: options.Ungraded = None,
    subject: options.SubjectPattern = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Score the rest when some masks cannot be paired.")
    ] = False,
    verbose: options.Verbose = False,
) -> None:
    """Score masks against one or more graders.

    Of a run, the automatic masks are scored, whatever graders have done to them.
    """
    from octfluid.analysis import evaluation
    from octfluid.report.scores import printed_tables, write_evaluation

    found = evaluation.evaluate(
        results, truth, subject=subject, columns=options.parse_columns(columns), ungraded=ungraded
    )
    faults = "\n  ".join(found.faults)
    if not any(table.subjects for table in found.graders.values()):
        raise OctfluidError(f"nothing could be scored:\n  {faults or 'no pixel is graded'}")
    if faults and not partial:
        raise OctfluidError(f"these cannot be scored (--partial scores the rest):\n  {faults}")
    for title, headings, rows in printed_tables(found):
        print_table(title, headings, rows)
    if faults:
        print(f"\nNot scored:\n  {faults}")
    if output:
        write_evaluation(found, output)
        print(f"\nWrote {output / 'scores.csv'}" + " and figure.png" * bool(found.examples))
