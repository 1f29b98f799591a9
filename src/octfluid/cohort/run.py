"""Segment many scans into one output folder. The same call again finishes what is missing."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from octfluid.cohort.job import Job, Outcome, Settings, record_failure, run_job
from octfluid.cohort.names import claim_names
from octfluid.cohort.summary import refresh_summary
from octfluid.core.errors import OctfluidError
from octfluid.core.geometry import Spacing, parse_eye
from octfluid.core.parallel import available_cores
from octfluid.formats.discovery import Source, discover, make_output_folder
from octfluid.formats.table import Format
from octfluid.methods import check_method
from octfluid.methods.model import SHIPPED_MODEL, load_model, model_hash
from octfluid.results.folder import WORK, recover_interrupted
from octfluid.results.record import RECORD, Subject


@dataclass(frozen=True)
class Study:
    output: Path
    jobs: list[Job]

    def run(
        self,
        executor: Executor | None = None,
        threads: int = 1,
        on_done: Callable[[Outcome], None] = lambda outcome: None,
    ) -> list[dict[str, Any]]:
        """The summary's rows of these jobs. `threads` is for each job."""
        jobs = [replace(job, threads=threads) for job in self.jobs]
        try:
            if executor is None:
                for job in jobs:
                    on_done(run_job(job))
            else:
                _run_on(executor, jobs, on_done)
        finally:
            rows = {row["scan"]: row for row in refresh_summary(self.output)}
        return [rows[job.folder.name] for job in jobs]


def segment_study(
    inputs: Sequence[Path | str] | Path | str,
    output: Path | str,
    *,
    executor: Executor | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """What `octfluid segment` does, on any `concurrent.futures` executor. Returns summary rows.

    The options are those of `plan_study`. Without an executor, scans run one after another here.
    """
    paths = [inputs] if isinstance(inputs, str | Path) else inputs
    study = plan_study(paths, Path(output), **options)
    return study.run(executor, 1 if executor else available_cores())


def plan_study(
    inputs: Sequence[Path | str],
    output: Path,
    *,
    scan_list: Path | str | None = None,
    method: str = "net",
    model: Path | str | None = None,
    stack: bool = False,
    spacing: Sequence[float | None] | None = None,
    eye: str | None = None,
    fovea: tuple[float, float] | None = None,
    dicom_seg: bool = False,
) -> Study:
    """Check the options and find the scans, before any work."""
    check_method(method, model)
    model_sha256 = None
    if method == "net":
        model_sha256 = load_model(model).sha256 if model else model_hash(SHIPPED_MODEL)
    steps = None if spacing is None else Spacing.of(spacing).steps
    settings = Settings(method, model_sha256, steps, eye and parse_eye(eye), fovea, dicom_seg)

    planned = {
        source.key: (source, settings, Subject()) for source in _found(inputs, stack, settings)
    }
    if scan_list is not None:
        planned |= _listed(Path(scan_list), stack, settings)
    if not planned:
        raise OctfluidError("name scans or folders to segment, or a --list")
    output = _prepare(output.absolute())
    names = claim_names(output, [source for source, _, _ in planned.values()])
    model_path = Path(model).absolute() if model else None
    jobs = [
        Job(source, output / name, own_settings, subject, model_path)
        for name, (source, own_settings, subject) in zip(names, planned.values(), strict=True)
    ]
    return Study(output, jobs)


def _found(inputs: Sequence[Path | str], stack: bool, settings: Settings) -> list[Source]:
    """Of a file with series of both eyes, a named eye takes its own."""
    sources = discover(inputs, stack)
    has_eye = {source.path for source in sources if settings.eye and source.eye == settings.eye}
    return [s for s in sources if s.path not in has_eye or s.eye in (None, settings.eye)]


def _listed(
    path: Path, stack: bool, common: Settings
) -> dict[str, tuple[Source, Settings, Subject]]:
    from octfluid.study.sheet import read_sheet

    planned: dict[str, tuple[Source, Settings, Subject]] = {}
    for row in read_sheet(path):
        settings = replace(common, spacing=row.spacing or common.spacing, eye=row.eye or common.eye)
        try:
            sources = _found([row.path], stack, settings)
        except OctfluidError as error:  # one bad folder fails its own row, not the study
            sources = [Source(row.path.name, row.path, Format("folder", (), advice=str(error)), ())]
        for source in sources:
            entry = (source, settings, Subject(row.patient, row.date))
            if planned.setdefault(source.key, entry) != entry:
                raise OctfluidError(
                    f"{path}, row {row.number}: {row.path} is listed twice, differently"
                )
    return planned


def _prepare(output: Path) -> Path:
    if (output / RECORD).exists():
        raise OctfluidError(f"{output} is the result of one scan: give the run's folder to -o")
    if not (output / WORK).exists():
        for name in ("summary.csv", "index.html"):
            if (output / name).exists() and not any(output.glob(f"*/{RECORD}")):
                raise OctfluidError(f"{output / name} is not octfluid's: choose another -o")
    make_output_folder(output)
    (output / WORK).mkdir(exist_ok=True)
    recover_interrupted(output)
    return output


def _run_on(executor: Executor, jobs: list[Job], on_done: Callable[[Outcome], None]) -> None:
    futures = {executor.submit(run_job, job): job for job in jobs}
    try:
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except OSError:
                raise
            except CancelledError:
                raise OctfluidError("the executor stopped; run the same command again") from None
            except Exception as error:
                cause = f"the worker died on this scan ({type(error).__name__})"
                outcome = record_failure(futures[future], cause)
            on_done(outcome)
    finally:
        for future in futures:
            future.cancel()
