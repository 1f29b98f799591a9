"""Every step from an earlier stored format to the present one.

An old folder is upgraded in memory whenever it is read, so reading never needs the right to
write. It is upgraded on disk when it is next replaced, which happens whole or not at all.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import PED
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Segmentation
from octfluid.store.files import image_name, read_arrays, read_image
from octfluid.store.history import History
from octfluid.store.reading import UNNAMED, Reading, changed_bscans
from octfluid.store.record import FORMAT_VERSION, RECORD, Basis, Result

READABLE_VERSIONS = (1, FORMAT_VERSION)


def upgrade_record(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of a result.json of any readable version, in the present format."""
    return _record_from_1(stored) if stored["format_version"] == 1 else stored


def _record_from_1(old: dict[str, Any]) -> dict[str, Any]:
    new = old | {"format_version": 2}
    settings, subject = dict(old["settings"]), dict(old["subject"])
    if any(subject.values()):
        # Format 1 mixed a list's eye and spacing with the run's. As the list's, they are kept.
        for name in ("eye", "spacing"):
            subject[name], settings[name] = settings[name], None
        subject["spacing_may_be_an_option"] = subject["spacing"] is not None
    new |= {"settings": settings | {"overrules_header": True}, "subject": subject}
    if old["status"] != "ok":
        if subject["patient"]:
            new["error"] = old["error"].replace(old["input"]["path"], "the input")
        return new
    mask = {"name": image_name("mask", old["shape"]), "sha256": old["mask_file_sha256"]}
    new |= {
        "scan_date": None if subject["date"] else old["date"],
        "mask_files": [mask | {"geometry": old["geometry"]}],
        "notes": [note for note in old["notes"] if "grader's correction" not in note],
    }
    if old["corrected"]:
        state = "edited" if old["correction"]["changed_pixels"] else "approved"
        new["grading"] = {"state": state, "grader": UNNAMED}
    return new


def input_path_of_format_1(folder: Path) -> str | None:
    """Format 1 kept the input's path in result.json. It now belongs in inputs.json alone."""
    return json.loads((folder / RECORD).read_bytes())["input"].get("path")


def history_of_format_1(
    folder: Path, record: Result, earlier: list[tuple[Path, Result]]
) -> tuple[Result, History]:
    """Turn a result of format 1 into a revision, and its corrections into readings.

    Nothing here depends on the clock, so every copy of a study gets the very same readings.

    Parameters
    ----------
    folder : Path
    record : Result
        The folder's own record, upgraded.
    earlier : list of (Path, Result)
        The results of format 1 that were set aside before this one, oldest first.

    Returns
    -------
    record : Result
        With its revision.
    history : History
        With nothing written yet.
    """
    history = History(folder, record.scan_sha256)
    for path, old in earlier:
        if old.corrected and old.scan_sha256 == record.scan_sha256:
            with suppress(OctfluidError):  # a damaged one stays where it is
                _add_format_1(history, path, old)
    basis = _add_format_1(history, folder, record)
    update = {
        "revision": basis.revision,
        "algorithm": history.revision(basis.revision).algorithm,
        "mask_files": tuple(m.model_copy(update={"based_on": basis}) for m in record.mask_files),
    }
    return record.model_copy(update=update), history


def _add_format_1(history: History, folder: Path, record: Result) -> Basis:
    arrays = read_arrays(folder)
    labels, algorithm = arrays["labels"], record.algorithm
    automatic_labels = arrays.get("automatic_labels", labels)
    if PED in labels and PED not in automatic_labels:
        algorithm = replace(algorithm, finds_ped=False)  # format 1 set it when a grader drew PED
    automatic = Segmentation(
        Scan(np.zeros(record.shape, np.uint8)),  # a revision holds nothing of the scan
        algorithm,
        automatic_labels,
        read_image(folder, "indeterminacy", record),
        arrays["ilm"],
        arrays["rpe"],
        arrays["readable"],
        tuple(json.loads((folder / RECORD).read_bytes())["method_warnings"]),
        predates_quality=True,
    )
    basis = Basis(revision=history.add_automatic(automatic, record.octfluid_version))
    if record.correction is None:
        return basis

    # Format 1 had one correction for each kind of method, which replaced those before it.
    replaced = [
        name
        for name, reading in history.readings().items()
        if reading.time is None
        and history.revision(reading.based_on.revision).algorithm.typed == algorithm.typed
    ]
    grid = (record.measurements or {}).get("grid")
    centre = grid["centre"] if grid and grid["centred_on"] == "user" else None
    reading = Reading(
        scan_sha256=record.scan_sha256,
        grader=UNNAMED,
        time=None,
        action="edit" if record.correction.changed_pixels else "approve",
        based_on=basis,
        replaces=tuple(replaced),
        bscans=changed_bscans(labels, automatic_labels),
        fovea=centre or record.correction.fovea,
        run_fovea=record.settings.fovea,
        file_sha256=record.correction.file_sha256,
    )
    return Basis(revision=basis.revision, reading=history.add_reading(reading))
