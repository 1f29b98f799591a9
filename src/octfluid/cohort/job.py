"""All the work on one scan, as a worker does it."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from octfluid.core.errors import OctfluidError
from octfluid.core.segmentation import Segmentation
from octfluid.formats import table
from octfluid.formats.discovery import Source
from octfluid.results.folder import ResultFolder
from octfluid.results.record import Provenance, Subject, read_record
from octfluid.version import __version__


@dataclass(frozen=True)
class Settings:
    """All that can change a result, apart from the input."""

    method: str = "net"
    model_sha256: str | None = None
    spacing: tuple[float | None, ...] | None = None
    eye: str | None = None
    fovea: tuple[float, float] | None = None  # (B-scan, A-scan), from 0
    dicom_seg: bool = False


@dataclass(frozen=True)
class Job:
    source: Source
    folder: Path
    settings: Settings
    subject: Subject = field(default_factory=Subject)
    model: Path | None = None
    threads: int = 1

    def provenance(self) -> Provenance:
        source = self.source
        origin = {"path": str(source.path), "format": source.format.name, "series": source.series}
        settings = json.loads(json.dumps(asdict(self.settings)))
        return Provenance(self.folder.name, origin, settings, self.subject)


@dataclass(frozen=True)
class Outcome:
    scan: str
    error: str | None = None
    reused: bool = False


def run_job(job: Job) -> Outcome:
    """Only a failure to write raises, since that would fail every other scan too."""
    with ResultFolder.locked(job.folder) as folder:
        try:
            return Outcome(job.folder.name, reused=_bring_up_to_date(job, folder))
        except OctfluidError as error:
            cause = str(error)
        except MemoryError:
            cause = "there is not enough memory; try fewer --workers"
        except OSError:
            raise
        except Exception as error:
            cause = f"octfluid met an unexpected {type(error).__name__}; please report it"
    return record_failure(job, cause)


def record_failure(job: Job, cause: str) -> Outcome:
    from octfluid.cohort.publish import publish_failure

    with ResultFolder.locked(job.folder) as folder:
        publish_failure(folder, job.provenance(), cause)
    return Outcome(job.folder.name, cause)


def _bring_up_to_date(job: Job, folder: ResultFolder) -> bool:
    """True if the folder already held this very result."""
    series, provenance = job.source.describe(), job.provenance()
    provenance.input.update(
        sha256=job.source.sha256(series), bscan_numbers=series.numbers and list(series.numbers)
    )
    if job.settings.dicom_seg:
        if job.source.format == table.DICOM:
            provenance.input["dicom_files"] = [str(path) for path in series.files]
        else:
            provenance = replace(provenance, notes=("No DICOM SEG: the input is not DICOM.",))
    old = folder.record()
    if old and _answers(old, provenance) and folder.is_whole(old):
        return True

    # Imported only now, so that a resumed run passes quickly over what is done.
    from octfluid.cohort.publish import holds_graders_work, publish
    from octfluid.measurement.fluid import measure
    from octfluid.methods import segment_scan

    settings = job.settings
    scan = job.source.read(series).with_(settings.spacing, settings.eye)
    result = segment_scan(scan, settings.method, job.model, job.threads)
    if result.algorithm.model_sha256 != settings.model_sha256:
        raise OctfluidError("the model file changed during the run, or differs on this worker")
    result, correction = _carry_correction(folder, result)
    set_aside = folder.path.exists() and holds_graders_work(folder)
    notes = provenance.notes
    if correction:
        notes += ("The grader's correction of this scan was kept over the new automatic mask.",)
    elif set_aside:
        notes += (f"The result that was here is kept in {folder.next_earlier()}.",)
    provenance = replace(provenance, correction=correction, notes=notes)
    fovea = settings.fovea or (correction or {}).get("fovea")
    measurements = measure(result, fovea)
    publish(folder, result, measurements, provenance, set_aside=set_aside, threads=job.threads)
    return False


def _answers(record: dict[str, Any], wanted: Provenance) -> bool:
    if (record["status"], record["octfluid_version"]) != ("ok", __version__):
        return False
    held = Provenance.of(record)
    return (held.input, held.settings, held.subject) == (
        wanted.input,
        wanted.settings,
        wanted.subject,
    )


def _carry_correction(
    folder: ResultFolder, result: Segmentation
) -> tuple[Segmentation, dict[str, Any] | None]:
    """A correction belongs to the pixels, so it outlives a change of settings or model."""
    from octfluid.results.store import open_result

    for path in (folder.path, *folder.earlier()):
        try:
            record = read_record(path)
            if not record.get("corrected") or record["scan_sha256"] != result.scan.sha256:
                continue
            earlier = open_result(path)
        except OctfluidError:
            continue
        if earlier.typed == result.typed:  # otherwise its labels would change their meaning
            return result.correct(earlier.labels), record["correction"]
    return result, None
