"""Put a result, or a failure, into its folder with its pictures and its page."""

from pathlib import Path
from typing import Any

from octfluid.core.parallel import thread_map
from octfluid.core.segmentation import Segmentation
from octfluid.measurement.figures import Measurements
from octfluid.report.pictures import overlay_png, thumbnail_jpeg
from octfluid.report.scan_page import failure_page, scan_page
from octfluid.results.folder import ResultFolder
from octfluid.results.record import Provenance
from octfluid.results.store import data_files, file_hash, image_name, make_record


def publish(
    folder: ResultFolder,
    result: Segmentation,
    measurements: Measurements,
    provenance: Provenance,
    *,
    set_aside: bool,
    threads: int | None = None,
) -> dict[str, Any]:
    record = make_record(result, measurements, provenance)
    encoders = {
        "report.html": lambda: scan_page(result, measurements, record).encode(errors="replace"),
        "overlay.png": lambda: overlay_png(result),
        "thumbnail.jpg": lambda: thumbnail_jpeg(result),
    } | data_files(result, measurements)
    if provenance.input.get("dicom_files"):
        from octfluid.formats.dicom_seg import encode_seg

        sources = [Path(name) for name in provenance.input["dicom_files"]]
        encoders["seg.dcm"] = lambda: encode_seg(result, sources)
    contents = thread_map(lambda encode: encode(), encoders.values(), threads)
    files = dict(zip(encoders, contents, strict=True))
    record["mask_file_sha256"] = file_hash(files[image_name("mask", result.scan.shape)])
    folder.replace(record, files, set_aside)
    return record


def publish_failure(folder: ResultFolder, provenance: Provenance, cause: str) -> dict[str, Any]:
    record = provenance.record("failed", error=cause)
    page = failure_page(record).encode(errors="replace")
    folder.replace(record, {"report.html": page}, holds_graders_work(folder))
    return record


def holds_graders_work(folder: ResultFolder) -> bool:
    """True also when that cannot be told, as for a damaged record or a newer format."""
    record = folder.record()
    return record is None or bool(record.get("corrected")) or folder.mask_was_edited(record)
