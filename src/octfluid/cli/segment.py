"""octfluid segment"""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from octfluid.cli import options
from octfluid.cli.terminal import print_table, progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from octfluid.cohort.job import Outcome
    from octfluid.cohort.run import Study

MOST_ROWS = 20


def segment(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="INPUT...", help="Scans, or folders to search.")
    ] = None,
    scan_list: Annotated[
        Path | None,
        typer.Option("--list", help="A CSV or .xlsx of path, patient, eye, date and spacing."),
    ] = None,
    method: Annotated[str, typer.Option(metavar="net|ncm|paper", help="How to segment.")] = "net",
    model: Annotated[Path | None, typer.Option(help="A model from `octfluid train`.")] = None,
    stack: options.Stack = False,
    spacing: Annotated[
        str | None,
        typer.Option(metavar="B,D,A", help="µm between B-scans, depth samples and A-scans."),
    ] = None,
    eye: Annotated[
        str | None,
        typer.Option(
            metavar="OD|OS",
            help="The eye. Unless the file says otherwise, this also states that the B-scans are "
            "horizontal and not mirrored.",
        ),
    ] = None,
    fovea: options.Fovea = None,
    dicom_seg: Annotated[
        bool,
        typer.Option(
            "--dicom-seg", help="For DICOM, write a SEG. It holds the patient's identity."
        ),
    ] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Cores to use. Default: all.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Find and measure the fluid in scans.

    The same command again finishes an interrupted run. Exit code: 0 all done, 1 some scans
    failed, 2 bad options, 3 could not write.
    """
    from octfluid.cohort.executors import executor_for
    from octfluid.cohort.run import plan_study
    from octfluid.study.user_input import parse_spacing

    with executor_for(workers, scheduler) as executor:
        study = plan_study(
            inputs or [],
            output,
            scan_list=scan_list,
            method=method,
            model=model,
            stack=stack,
            spacing=None if spacing is None else parse_spacing(spacing),
            eye=eye,
            fovea=options.parse_fovea(fovea),
            dicom_seg=dicom_seg,
        )
        run_and_report(study, output, executor, 1 if scheduler else workers)


def run_and_report(
    study: "Study", output: Path, executor: "Executor | None", cores: int | None
) -> None:
    from octfluid.core.parallel import available_cores

    threads, done = max((cores or available_cores()) // len(study.jobs), 1), itertools.count(1)
    with progress("Segmenting", len(study.jobs)) as advance:

        def on_done(outcome: "Outcome") -> None:
            state = f"failed: {outcome.error}" if outcome.error else "done"
            advance(next(done), f"{outcome.scan}: {'up to date' if outcome.reused else state}")

        rows = study.run(executor, threads, on_done)
    _summarise(rows, output)
    if any(row["status"] != "ok" for row in rows):
        raise typer.Exit(1)


def _summarise(rows: list[dict[str, Any]], output: Path) -> None:
    from octfluid.report.tables import figure

    def fluid(row: dict[str, Any]) -> str:
        if row["fluid_nl"] is None:
            return f"{figure(row['fluid_pixels'])} px"
        value, low, high = (figure(row[f"fluid_nl{end}"]) for end in ("", "_low", "_high"))
        return f"{value} nL ({low} to {high})"

    measured = [row for row in rows if row["status"] == "ok"]
    if 0 < len(measured) <= MOST_ROWS:
        print_table("", ["scan", "fluid"], [[row["scan"], fluid(row)] for row in measured])
    for warning in list(dict.fromkeys(row["warnings"] for row in measured if row["warnings"]))[:5]:
        print(f"note: {warning}")
    failed = [row for row in rows if row["status"] != "ok"]
    if len(rows) > 1:  # their lines may have scrolled away
        for row in failed[:MOST_ROWS]:
            print(f"failed: {row['scan']}: {row['error']}")
    page = Path(rows[0]["scan"], "report.html") if len(rows) == 1 else "index.html"
    print(f"{len(measured)} measured, {len(failed)} failed: see {output / 'summary.csv'}")
    print(f"Open {output / page}")
