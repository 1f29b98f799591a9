"""The library's front door: what the commands do, as functions."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from octfluid.analysis.follow_up import Course, follow
from octfluid.analysis.own_repeats import fit_to_repeats
from octfluid.analysis.repeatability import Repeatability
from octfluid.analysis.summary import Row
from octfluid.analysis.visits import find_eyes
from octfluid.core.atomic import write_atomically
from octfluid.core.errors import OctfluidError
from octfluid.core.parallel import available_cores
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Segmentation
from octfluid.formats import read
from octfluid.formats.eyepy_volume import from_eyepy
from octfluid.methods import segment_scan
from octfluid.report.compare_folder import Options
from octfluid.report.compare_table import comparison_rows
from octfluid.report.comparisons import make_comparison
from octfluid.report.overview import changing, write_overview
from octfluid.report.scan_files import scan_files
from octfluid.store.catalogue import gather_input_paths
from octfluid.store.corrections import Interpreter
from octfluid.store.final import current_opinions
from octfluid.store.folder import ScanFolder, result_folders
from octfluid.store.grading import Grader, add_reading
from octfluid.store.publish import publish_failure, republish
from octfluid.store.reading import check_comment, check_grader
from octfluid.store.record import Result
from octfluid.store.results import StoredScan, is_behind, is_whole, naming, read_record
from octfluid.store.study_folder import is_a_study, require_study
from octfluid.study.job import IN_USE, Outcome
from octfluid.study.plan import Plan, plan_study
from octfluid.study.run import run_plan


def segment(
    scan: Any, method: str = "net", *, model: Path | str | None = None, threads: int | None = None
) -> Segmentation:
    """Find the fluid in one scan.

    Parameters
    ----------
    scan : Scan, array, eyepy volume or path
        An array is (B-scan, depth, A-scan), or one B-scan.
    method : {"net", "ncm", "paper"}
        The network, neutrosophic c-means, or the published recipe.
    model : path, optional
        A file from `octfluid train`, in place of the shipped network.
    threads : int, optional
        By default, one for each core. The number never changes the result.

    Returns
    -------
    Segmentation

    Raises
    ------
    NoRetinaError
        If the image holds no retina, which is not the same as a dry eye.

    Examples
    --------
    >>> import octfluid
    >>> result = octfluid.segment("demo/scans/phantom.nii.gz")
    >>> bool(result.fluid.any())
    True
    """
    if isinstance(scan, str | Path):
        scan = read(scan)
    elif hasattr(scan, "localizer_transform"):
        scan = from_eyepy(scan)
    elif not isinstance(scan, Scan):
        scan = Scan(scan)
    return segment_scan(scan, method, model, threads)


def segment_study(
    inputs: Sequence[Path | str] | Path | str,
    output: Path | str,
    *,
    executor: Executor | None = None,
    **options: Any,
) -> list[Row]:
    """Segment many scans into a study folder, as `octfluid segment` does.

    The same call again finishes what is missing. A scan that fails does not stop the others.

    Parameters
    ----------
    inputs : path or sequence of paths
        Scans, and folders to search. It may be empty if there is a `scan_list`.
    output : path
        The study's folder.
    executor : concurrent.futures.Executor, optional
        Where the scans run. By default they run one after another in this process.
    scan_list : path, optional
        A CSV or .xlsx of path, patient, eye, date and spacing.
    method, model
        As for `segment`.
    stack : bool
        Each folder of numbered images is one volume.
    spacing : sequence of float, optional
        µm as (B-scan, depth, A-scan). It fills what a file lacks, and replaces the file's own only
        if one input is named and that is one scan.
    eye : {"OD", "OS"}, optional
    bscan_order : str, optional
        Which way the B-scans run, such as "superior-to-inferior".
    fovea : (float, float), optional
        The centre of the grid as (B-scan, A-scan), from 0.
    dicom_seg : bool
        For DICOM input, also write a DICOM SEG. It holds the patient's identity.
    keep_burned_in : bool
        Store the pictures even of a scan whose header says that they show the patient's identity.

    Returns
    -------
    list of dict
        The rows of summary.csv for these scans. Inputs of equal content are one scan.

    Examples
    --------
    >>> import octfluid
    >>> (row,) = octfluid.segment_study("demo/scans", "demo/results", eye="OD")
    >>> row["scan"], row["status"]
    ('phantom', 'ok')
    """
    plan = plan_study(_as_paths(inputs), Path(output), **options)
    rows: dict[str, Row] = {job.folder.name: {} for job in plan.jobs}

    def keep(row: Row) -> None:
        if row["scan"] in rows:
            rows[row["scan"]] = row

    run_study(plan, executor, 1 if executor else available_cores(), on_row=keep)
    return list(rows.values())


def run_study(
    plan: Plan,
    executor: Executor | None = None,
    threads: int = 1,
    on_done: Callable[[Outcome], None] = lambda outcome: None,
    on_row: Callable[[Row], None] = lambda row: None,
) -> None:
    """Carry out a plan, and write the summary of what there is even if the run is stopped."""
    try:
        run_plan(plan, scan_files, executor, threads, on_done)
    finally:
        write_overview(plan.output, on_row)


@dataclass(frozen=True)
class Corrected:
    """What `correct_result` did.

    Attributes
    ----------
    before, after : Result
        The scan's record.
    reading : str
        The name of the new reading's file in readings/, without its ending.
    replaced : tuple of str
        The same of the grader's earlier readings, which no longer count.
    """

    before: Result
    after: Result
    reading: str
    replaced: tuple[str, ...]


def correct_result(
    folder: Path | str,
    edits: Path | str | None = None,
    fovea: tuple[float, float] | None = None,
    force: bool = False,
    *,
    grader: str | None = None,
    comment: str = "",
    ungradable: bool = False,
    adjudicate: bool = False,
) -> Corrected:
    """Add a grader's reading to a scan and measure again, as `octfluid correct` does.

    Parameters
    ----------
    folder : path
        The result folder of one scan.
    edits : path, optional
        A mask from an editor, a correction that an earlier report.html saved, or a file in the
        folder's readings/. By default it is the folder's own mask if that was edited; if not, the
        reading approves the result as it is.
    fovea : (float, float), optional
        The centre of the grid as (B-scan, A-scan), from 0.
    force : bool
        Take a file that looks like another scan's, or that undoes this grader's earlier edits.
    grader : str, optional
        Who made the reading. Readings of different graders stand side by side.
    comment : str
    ungradable : bool
        Declare that the scan cannot be graded, which withholds its figures.
    adjudicate : bool
        This reading decides, whatever the graders' readings say.

    Returns
    -------
    Corrected

    Raises
    ------
    OctfluidError
        If the edits do not fit the scan. Also if they conflict with what happened since they were
        made: they are then kept as a reading that does not count.

    Examples
    --------
    >>> import shutil, octfluid
    >>> folder = shutil.copytree("demo/results/phantom", "graded/phantom")
    >>> octfluid.correct_result(folder, grader="Reader 1").after.grading.state
    'approved'
    """
    if ungradable and (edits or fovea):
        raise OctfluidError("an ungradable scan takes no mask and no fovea")
    who, comment = Grader(check_grader(grader), adjudicate), check_comment(comment)
    folder, edits = Path(folder).resolve(), None if edits is None else Path(edits).resolve()
    with naming(folder):
        is_format_1 = StoredScan(folder).is_format_1
    if is_format_1 and is_a_study(folder.parent):
        gather_input_paths(folder.parent)

    with changing(folder), ScanFolder.locked(folder) as locked:
        if is_format_1:
            republish(locked, scan_files)
        stored = StoredScan(folder)
        interpreter = Interpreter(stored, who, force)
        verdict = interpreter.ungradable() if ungradable else interpreter.verdict(edits, fovea)
        reading = add_reading(stored, who, replace(verdict, comment=comment))
        applied = None if verdict.conflict else verdict.file_sha256
        after = republish(locked, scan_files, applied_mask_sha256=applied)
        _, not_applied = current_opinions(after, stored.history, stored.automatic)
    if reading in not_applied:
        raise OctfluidError(not_applied[reading].removesuffix("."))
    return Corrected(stored.record, after, reading, stored.history.readings()[reading].replaces)


def refresh_study(study: Path | str) -> list[str]:
    """Bring a study's files up to date without its inputs, as `octfluid refresh` does.

    This upgrades results of an earlier format, applies readings that were copied in, finishes an
    interrupted correction, and writes the summary and the index.

    Parameters
    ----------
    study : path

    Returns
    -------
    list of str
        For each scan that could not be brought up to date, its name and the cause.

    Examples
    --------
    >>> import octfluid
    >>> octfluid.refresh_study("demo/results")
    []
    """
    study, faults = Path(study).absolute(), []
    require_study(study)
    gather_input_paths(study)
    for folder in result_folders(study):
        try:
            with ScanFolder.locked(folder) as locked:
                record = read_record(folder)
                if not isinstance(record, Result):
                    publish_failure(locked, record, scan_files)
                elif not is_whole(folder, record) or is_behind(folder, record):
                    republish(locked, scan_files)
        except OctfluidError as error:
            faults.append(f"{folder.name}: {error}")
        except PermissionError:
            faults.append(f"{folder.name}: {IN_USE}")
    write_overview(study)
    return faults


def compare(
    results: Sequence[Path | str] | Path | str,
    output: Path | str | None = None,
    *,
    repeatability: Path | str | None = None,
    dry_below_nl: float | None = None,
) -> list[Row]:
    """Follow eyes over their visits, as `octfluid compare` does.

    Parameters
    ----------
    results : path or sequence of paths
        Result folders of one eye, or studies that were made with a list.
    output : path, optional
        The folder for compare.csv and the pages. Without it, nothing is written.
    repeatability : path, optional
        A file from `measure_repeatability`, in place of the shipped limits.
    dry_below_nl : float, optional
        A visit with less fluid is dry. By default it is 3 nL.

    Returns
    -------
    list of dict
        The rows of compare.csv. What is not known is None.

    Examples
    --------
    >>> import shutil, octfluid
    >>> again = shutil.copytree("demo/results/phantom", "visits/again")
    >>> rows = octfluid.compare(["demo/results/phantom", again])
    >>> rows[-1]["scan"], rows[-1]["verdict"], rows[-1]["registration"]
    ('again', 'within range', 'vessels')
    """
    paths, options = _as_paths(results), Options.of(repeatability, dry_below_nl)
    rows: list[Row] = []

    def keep(course: Course) -> None:
        rows.extend(comparison_rows(course))

    if output is None:
        for eye in find_eyes(paths)[0]:
            keep(follow(eye, options.repeatability, options.dry_below_nl))
    else:
        make_comparison(paths, Path(output), options, keep)
    return rows


def measure_repeatability(
    results: Sequence[Path | str] | Path | str, output: Path | str | None = None
) -> Repeatability:
    """Fit the limits of change to your own repeat scans, as `octfluid repeatability` does.

    Parameters
    ----------
    results : path or sequence of paths
        Studies in which scans with the same patient, eye and date are repeats.
    output : path, optional
        The file to write, for `compare`.

    Returns
    -------
    Repeatability

    Raises
    ------
    OctfluidError
        If there are fewer than three pairs of repeats.

    Examples
    --------
    >>> import shutil, octfluid
    >>> scans = [shutil.copytree("demo/results/phantom", f"repeats/{n}") for n in range(4)]
    >>> octfluid.measure_repeatability(scans).curves["fluid nL"].pairs
    3
    """
    if output is not None and (Path(output).is_dir() or not Path(output).parent.is_dir()):
        raise OctfluidError(f"{output} cannot be written: name a file in a folder that exists")
    limits = fit_to_repeats(_as_paths(results))
    if output is not None:
        write_atomically(Path(output), limits.encode())
    return limits


def _as_paths(paths: Sequence[Path | str] | Path | str) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
