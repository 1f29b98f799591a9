"""summary.csv and index.html, made afresh from the folders of a study."""

import csv
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from octfluid.analysis.summary import COLUMNS, Row, empty_row, summary_row
from octfluid.core.atomic import UNFINISHED_FILES
from octfluid.core.errors import OctfluidError
from octfluid.formats.discovery import by_number
from octfluid.report.comparisons import update_comparisons, withdraw_from_comparisons
from octfluid.report.index_page import index_page
from octfluid.report.render import render
from octfluid.report.scan_files import scan_files
from octfluid.report.tables import as_text, csv_lines
from octfluid.store.folder import ScanFolder, result_folders
from octfluid.store.inputs import InputEntry, read_inputs
from octfluid.store.publish import republish
from octfluid.store.record import Record, Result
from octfluid.store.results import find_record, is_behind, read_record
from octfluid.store.study_folder import INDEX, SUMMARY, is_a_study, study_lock, write_text

UNFINISHED = "a change to this scan is not finished. If this stays, run `octfluid refresh`"


def write_overview(study: Path, on_row: Callable[[Row], None] = lambda row: None) -> None:
    """Write a study's summary and index, and bring its comparisons up to date.

    Any reading that is not yet in its figures gets there. The rows pass through a temporary file,
    so a study of any size takes little memory.

    Parameters
    ----------
    study : Path
    on_row : callable
        Hears of each row.
    """
    try:
        _write_summary_and_index(study, on_row)
    finally:
        update_comparisons(study)


def _write_summary_and_index(study: Path, on_row: Callable[[Row], None]) -> None:
    with study_lock(study), tempfile.TemporaryFile("w+") as spool:
        for leftover in study.glob(UNFINISHED_FILES):
            leftover.unlink()
        columns = dict.fromkeys(COLUMNS)
        filled: Counter[str] = Counter()  # for each column, the rows that have a value in it
        statuses: Counter[str] = Counter()
        for row in _rows(study):
            columns |= dict.fromkeys(row)
            filled.update(name for name, value in row.items() if value is not None)
            statuses[row["status"]] += 1
            spool.write(json.dumps(row) + "\n")
            on_row(row)

        def write_index() -> None:
            page = index_page(study.name, _spooled(spool), filled, statuses, None)
            write_text(study / INDEX, page)

        with ExitStack() as finish:
            finish.callback(write_index)  # also when a spreadsheet holds the summary open
            write_text(study / SUMMARY, csv_lines(list(columns), _spooled(spool)))


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Surround a change to one scan, so that its study never shows an outdated figure for it.

    The scan's figures are withdrawn first, and so are missing, not wrong, if the process is killed.
    """
    study = folder.parent
    bring_up_to_date = write_overview if is_a_study(study) else update_comparisons
    try:
        withdraw(folder)
        yield
    finally:
        bring_up_to_date(study)


def withdraw(folder: Path) -> None:
    """Take a scan's figures out of its study's tables and pages, until `write_overview` runs."""
    study = folder.parent
    with suppress(PermissionError):  # `write_overview` reports it, here and below
        withdraw_from_comparisons(folder)
    if not is_a_study(study):
        return
    with study_lock(study), suppress(PermissionError):
        write_text(study / INDEX, [render("unfinished.html", title=study.name)])
        _withdraw_row(study / SUMMARY, folder.name)


def _withdraw_row(summary: Path, scan: str) -> None:
    if not summary.exists():
        return
    # Closed before it is replaced, which Windows insists on.
    lines = summary.read_bytes().decode(errors="replace").splitlines(keepends=True)
    table = csv.DictReader(lines)
    withdrawn = empty_row(as_text(scan), "unfinished", UNFINISHED)
    rows = (withdrawn if row.get("scan") == as_text(scan) else row for row in table)
    write_text(summary, csv_lines(table.fieldnames or COLUMNS, rows, escape=False))


def _spooled(spool: IO[str]) -> Iterator[Row]:
    spool.seek(0)
    return map(json.loads, spool)


def _rows(study: Path) -> Iterator[Row]:
    inputs = read_inputs(study)
    names = {folder.name for folder in result_folders(study)}
    unwritten = {name for name, origin in inputs.items() if origin.problem} - names
    for name in sorted(names | unwritten, key=lambda name: (by_number(name), name)):
        if name in unwritten:
            yield empty_row(name, "failed", inputs[name].problem or "")
        else:
            yield _row(study / name, inputs.get(name))


def _row(folder: Path, origin: InputEntry | None) -> Row:
    try:
        return summary_row(folder.name, _current_record(folder), origin)
    except OctfluidError as error:
        return empty_row(folder.name, "failed", str(error))
    except PermissionError:
        return empty_row(folder.name, "unfinished", UNFINISHED)


def _current_record(folder: Path) -> Record:
    record = find_record(folder)
    if record is None or (isinstance(record, Result) and is_behind(folder, record)):
        with ScanFolder.locked(folder) as locked:  # another process may be changing it just now
            record = read_record(folder)
            if isinstance(record, Result) and is_behind(folder, record):
                return republish(locked, scan_files)
    return record
