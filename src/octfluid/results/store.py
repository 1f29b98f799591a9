"""The data files of a result folder, written and opened again."""

import hashlib
import io
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.geometry import Geometry
from octfluid.core.lesions import LABEL_RGB
from octfluid.core.scan import Scan, array_hash
from octfluid.core.segmentation import DOUBT_STEPS, Algorithm, Segmentation
from octfluid.formats.table import guarded
from octfluid.measurement.figures import Maps, Measurements
from octfluid.results.record import RECORD, Provenance, read_record

ARRAYS = "arrays.npz"
Encoders = dict[str, Callable[[], bytes]]


@dataclass(frozen=True)
class Visit:
    """A result's record and figures, without its pixels."""

    folder: Path
    record: dict[str, Any]
    measurements: Measurements

    @property
    def geometry(self) -> Geometry:
        return Geometry.from_json(self.record["geometry"])


def image_name(kind: str, shape: tuple[int, ...] | list[int]) -> str:
    return f"{kind}.png" if shape[0] == 1 else f"{kind}.nii.gz"


def data_files(result: Segmentation, measurements: Measurements) -> Encoders:
    """File names, and how to make each."""
    geometry, shape = result.scan.geometry, result.scan.shape
    legend = ", ".join(f"{label} {name}" for label, name in result.legend.items())

    def image(volume: np.ndarray, what: str, slope: float = 1) -> Callable[[], bytes]:
        if shape[0] == 1:
            return lambda: _png(volume[0], palette=what == legend)
        from octfluid.formats.nifti import encode_nifti

        return lambda: encode_nifti(
            volume, geometry, f"octfluid {result.scan.sha256[:12]}: {what}", slope
        )

    # The labels are kept here too, because an editor saves over the mask file by default.
    arrays = {"labels": result.labels, "ilm": result.ilm, "rpe": result.rpe}
    arrays |= {"readable": result.readable, "fluid_height": measurements.maps.fluid_height}
    arrays |= {"thickness": measurements.maps.thickness}
    files = {
        image_name("scan", shape): image(result.scan.display, "scan"),
        image_name("mask", shape): image(result.labels, legend),
        image_name("indeterminacy", shape): image(result.doubt, "indeterminacy", 1 / DOUBT_STEPS),
        ARRAYS: lambda: _npz(arrays),
    }
    if result.automatic_labels is not None:
        files[image_name("mask_automatic", shape)] = image(result.automatic_labels, legend)
        arrays["automatic_labels"] = result.automatic_labels
    return files


def make_record(
    result: Segmentation, measurements: Measurements, provenance: Provenance
) -> dict[str, Any]:
    scan = result.scan
    warnings = [*provenance.notes, *scan.warnings, *result.warnings, *measurements.warnings]
    return provenance.record(
        "ok",
        corrected=result.corrected,
        date=provenance.subject.date or scan.date,
        warnings=warnings,
        algorithm=asdict(result.algorithm),
        labels={str(label): name for label, name in result.legend.items()},
        shape=list(scan.shape),
        scan_sha256=scan.sha256,
        labels_sha256=array_hash(result.labels),
        scan_warnings=list(scan.warnings),
        method_warnings=list(result.warnings),
        geometry=scan.geometry.to_json(),
        measurements=measurements.to_json(),
    )


def file_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def open_result(folder: Path | str) -> Segmentation:
    """The segmentation that a result folder holds, corrected if it has been."""
    folder = Path(folder)
    record = _ok_record(folder)
    try:
        with guarded("result"), np.load(folder / ARRAYS) as arrays:
            pixels, doubt = (_image(folder, kind, record) for kind in ("scan", "indeterminacy"))
            geometry, notes = Geometry.from_json(record["geometry"]), record["scan_warnings"]
            return Segmentation(
                Scan(pixels, geometry=geometry, date=record["date"], warnings=notes),
                Algorithm(**record["algorithm"]),
                arrays["labels"],
                doubt,
                arrays["ilm"],
                arrays["rpe"],
                arrays["readable"],
                tuple(record["method_warnings"]),
                arrays.get("automatic_labels"),
            )
    except UnreadableError as error:
        raise UnreadableError(f"a file of the result {folder} is unusable: {error}") from None


def open_visit(folder: Path) -> Visit:
    record = _ok_record(folder)
    unit = "µm" if record["geometry"]["spacing"]["depth"] else "px"
    with guarded("result"), np.load(folder / ARRAYS) as arrays:
        maps = Maps(arrays["fluid_height"], arrays["thickness"], unit)
        return Visit(folder, record, Measurements.from_json(record["measurements"], maps))


def _ok_record(folder: Path) -> dict[str, Any]:
    record = read_record(folder)
    if record["status"] != "ok":
        raise OctfluidError(f"{folder / RECORD} records a failure: {record['error']}")
    return record


def _image(folder: Path, kind: str, record: dict[str, Any]) -> np.ndarray:
    path = folder / image_name(kind, record["shape"])
    if path.suffix == ".png":
        with Image.open(path) as image:
            return np.asarray(image)[None]
    from octfluid.formats.nifti import open_nifti

    return np.asarray(open_nifti(path).dataobj.get_unscaled().T)  # type: ignore[attr-defined]


def _png(pixels: np.ndarray, palette: bool) -> bytes:
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette:  # programs read the labels, and people see colours
        image.putpalette([channel for colour in LABEL_RGB for channel in colour])
    image.save(buffer, "PNG", compress_level=1, **({"bits": 8} if palette else {}))
    return buffer.getvalue()


def _npz(arrays: dict[str, np.ndarray]) -> bytes:
    """As numpy.savez_compressed, but faster, and with no time stamp to tell two runs apart."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return buffer.getvalue()
