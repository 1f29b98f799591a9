"""Apply a grader's edits to a result folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from octfluid.cohort.publish import publish
from octfluid.cohort.summary import is_run, refresh_summary
from octfluid.core.errors import OctfluidError
from octfluid.measurement.fluid import measure
from octfluid.results.edits import read_edits, require_same_scan
from octfluid.results.folder import ResultFolder
from octfluid.results.record import Provenance, read_record
from octfluid.results.store import file_hash, image_name, open_result


def correct_result(
    path: Path,
    edits_file: Path | None,
    fovea: tuple[float, float] | None = None,
    force: bool = False,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The record before and after. Without `edits_file`, the folder's own mask file is taken."""
    path = path.resolve()
    read_record(path)
    with ResultFolder.locked(path) as folder:
        before, result = read_record(path), open_result(path)
        own_mask = path / image_name("mask", result.scan.shape)
        edits_file = (edits_file or own_mask).resolve()
        edits = read_edits(edits_file, result)
        if edits_file.suffix.lower() != ".json" and not force:
            _require_no_other_result(edits_file, before)
            require_same_scan(edits_file, edits.labels, result)

        corrected = result.correct(edits.labels)
        provenance = Provenance.of(before)
        fovea = fovea or edits.fovea or _chosen_fovea(before)
        correction = {
            "file_sha256": file_hash(edits_file.read_bytes()),
            "changed_pixels": int(np.count_nonzero(corrected.labels != corrected.automatic_labels)),
            "fovea": fovea,
        }
        provenance = replace(provenance, correction=correction, notes=())
        measurements = measure(corrected, fovea)
        set_aside = result.corrected or (edits_file != own_mask and folder.mask_was_edited(before))
        _require_same_dicom(provenance)
        after = publish(folder, corrected, measurements, provenance, set_aside=set_aside)
    if is_run(path.parent):
        refresh_summary(path.parent)
    return before, after


def _chosen_fovea(record: dict[str, Any]) -> tuple[float, float] | None:
    grid = record["measurements"]["grid"]
    return (grid["centre"][0], grid["centre"][1]) if grid and grid["centred_on"] == "user" else None


def _require_no_other_result(mask: Path, record: dict[str, Any]) -> None:
    try:
        home = read_record(mask.parent)
    except OctfluidError:
        return
    if home.get("scan_sha256") != record["scan_sha256"]:
        raise OctfluidError(
            f"{mask} lies in the result of another scan ({home['scan']}). If it is meant for this "
            "one, give --force"
        )


def _require_same_dicom(provenance: Provenance) -> None:
    """The SEG is written again from the source files' headers."""
    missing = [name for name in provenance.input.get("dicom_files", []) if not Path(name).is_file()]
    if missing:
        raise OctfluidError(
            f"seg.dcm cannot be brought up to date without its source, {missing[0]}"
        )
