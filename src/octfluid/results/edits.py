"""A grader's edits: the file that the report page saves, or a mask from an editor."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.lesions import LABEL_RGB, PED, is_fluid
from octfluid.core.scan import check_size
from octfluid.core.segmentation import Segmentation
from octfluid.formats import table
from octfluid.formats.masks import read_values
from octfluid.formats.nifti import MM_PER_UNIT, affine_of, open_nifti
from octfluid.formats.table import format_of, guarded
from octfluid.results.record import CORRECTION_VERSION

MAX_CORRECTION_BYTES = 200_000_000
ENOUGH_PIXELS = 500  # to tell from its marks whether a mask is for this scan


@dataclass(frozen=True)
class Edits:
    labels: np.ndarray
    fovea: tuple[float, float] | None = None


def read_edits(path: Path, result: Segmentation) -> Edits:
    if not path.is_file():
        raise OctfluidError(f"{path} does not exist")
    try:
        if path.suffix.lower() == ".json":
            return _from_page(path, result)
        return Edits(_checked(_from_editor(path, result), result))
    except OctfluidError as error:
        raise OctfluidError(f"{path}: {error}") from None


def _from_page(path: Path, result: Segmentation) -> Edits:
    if path.stat().st_size > MAX_CORRECTION_BYTES:
        raise UnreadableError(f"it is over the limit of {MAX_CORRECTION_BYTES:,} bytes")
    with guarded("correction"):
        saved = json.loads(path.read_bytes())
        if saved["format"] != "octfluid-correction":
            raise UnreadableError("it is not a correction saved from report.html")
        if saved["format_version"] != CORRECTION_VERSION:
            raise UnreadableError("it was saved by a newer octfluid: upgrade octfluid")
        if saved["scan_sha256"] != result.scan.sha256:
            raise OctfluidError(f"it was made for another scan ({saved['scan']})")
        labels = result.labels.copy()
        for index, runs in saved["bscans"].items():
            values, lengths = np.array(runs, np.int64).reshape(-1, 2).T
            in_range = int(index) >= 0 and values.min() >= 0 and values.max() <= PED
            if not in_range or lengths.min() < 0 or sum(runs[1::2]) != labels[0].size:
                raise UnreadableError("it is damaged")
            labels[int(index)] = np.repeat(values.astype(np.uint8), lengths).reshape(
                labels[0].shape
            )
        fovea = saved["fovea"] and (float(saved["fovea"][0]), float(saved["fovea"][1]))
        return Edits(_checked(labels, result), fovea)


def _from_editor(path: Path, result: Segmentation) -> np.ndarray:
    """Editors may crop, flip and reorder axes, so a volume is placed by its own coordinates."""
    with guarded("mask"):
        if path.suffix.lower() == ".nrrd":
            array, affine = _slicer_segmentation(path, result)
        elif format_of(path) == table.NIFTI:
            image = open_nifti(path)
            mm = MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
            array, affine = np.asanyarray(image.dataobj), np.diag([mm, mm, mm, 1]) @ image.affine
        else:
            return _without_colours(path)
        if len(result.labels) == 1:  # it was edited over scan.png, which has no place in space
            return np.squeeze(array).T[None]
        cropped = path.suffix.lower() == ".nrrd"
        return _onto_grid(array.reshape((*array.shape, 1)[:3]), affine, result, cropped)


def _without_colours(path: Path) -> np.ndarray:
    """A paint program saves the mask's colours, or white, in place of its labels."""
    values = read_values(path)
    if path.suffix.lower() != ".png":
        return values
    from PIL import Image

    with Image.open(path) as image:
        if image.mode not in ("P", "RGB", "RGBA"):
            return values
        colours = np.asarray(image.convert("RGB"))
    matches = (colours[..., None, :] == np.array(LABEL_RGB, np.uint8)).all(-1)
    return matches.argmax(-1)[None] if matches.any(-1).all() else values


def _onto_grid(
    array: np.ndarray, affine: np.ndarray, result: Segmentation, may_be_cropped: bool
) -> np.ndarray:
    to_grid = np.linalg.solve(affine_of(result.scan.geometry), affine)[:3]
    turn, corner = to_grid[:, :3].round().astype(int), to_grid[:, 3].round().astype(int)
    drift = np.abs(to_grid[:, :3] - turn) @ array.shape + np.abs(to_grid[:, 3] - corner)
    if drift.max() > 0.25 or not np.array_equal(turn @ turn.T, np.eye(3)):
        raise OctfluidError("its spacing or position is not this scan's: it is for another scan")
    far = corner + turn @ (np.array(array.shape) - 1)
    low, high, size = np.minimum(corner, far), np.maximum(corner, far) + 1, result.scan.shape[::-1]
    fits = (low >= 0).all() and (high <= size).all()
    if not fits or not (may_be_cropped or tuple(high - low) == size):
        raise OctfluidError("its size is not this scan's: it is for another scan")
    upright = array.transpose(np.abs(turn).argmax(1))[
        tuple(slice(None, None, s) for s in turn.sum(1))
    ]
    labels = np.zeros(result.scan.shape, array.dtype)
    labels.T[tuple(map(slice, low, high))] = upright
    return labels


def _slicer_segmentation(path: Path, result: Segmentation) -> tuple[np.ndarray, np.ndarray]:
    import nrrd

    header: Any = nrrd.read_header(str(path))
    if "data file" in header or "datafile" in header:
        raise UnreadableError("it points at another file: save it as one .seg.nrrd")
    if header["dimension"] != 3:
        raise UnreadableError("its segments overlap: export them to one label map")
    check_size(sorted(header["sizes"]))
    stored, _ = nrrd.read(str(path))
    array = stored.copy()
    # Slicer may renumber segments, so a name such as SRF counts for more than the number.
    by_name = {name.lower(): label for label, name in result.legend.items()}
    for key, name in header.items():
        if key.endswith("_Name") and name.lower() in by_name:
            array[stored == int(header[key.replace("_Name", "_LabelValue")])] = by_name[
                name.lower()
            ]
    affine = np.eye(4)
    affine[:3] = np.column_stack([header["space directions"].T, header["space origin"]])
    if header["space"] in ("left-posterior-superior", "LPS"):
        affine[:2] *= -1
    return array, affine


def _checked(labels: np.ndarray, result: Segmentation) -> np.ndarray:
    if labels.shape != result.scan.shape:
        sizes = [" × ".join(map(str, shape)) for shape in (labels.shape, result.scan.shape)]
        raise OctfluidError(f"it is {sizes[0]} and the scan is {sizes[1]}: it is for another scan")
    marks = set(np.unique(labels[labels != 0]).tolist())
    if not result.typed and len(marks) == 1:
        return (labels != 0).astype(np.uint8)
    if not marks <= ({1, 2, PED} if result.typed else {1}):
        known = (
            "1 IRF, 2 SRF and 3 PED" if result.typed else "1 for fluid, as this method has no types"
        )
        raise OctfluidError(f"it holds the values {sorted(marks)[:6]}; the labels are {known}")
    if labels[~result.readable].any():
        raise OctfluidError("it marks a B-scan that has no readable retina, and so is not measured")
    return labels.astype(np.uint8)


def require_same_scan(mask: Path, labels: np.ndarray, result: Segmentation) -> None:
    """By the fingerprint in our NIfTI masks. Where an editor dropped it, by where the marks lie."""
    fingerprint = None
    if format_of(mask) == table.NIFTI:
        fingerprint = re.search(rb"^octfluid (\w{12}):", open_nifti(mask).header["descrip"].item())
    if fingerprint:
        fault = (
            None if result.scan.sha256.startswith(fingerprint[1].decode()) else "its header says so"
        )
    else:
        fault = _misfit(labels, result)
    if fault:
        raise OctfluidError(
            f"{mask} seems to be for another scan: {fault}. If it is not, give --force"
        )


def _misfit(labels: np.ndarray, result: Segmentation) -> str | None:
    bscan, row, column = marked = np.nonzero(is_fluid(labels))
    smaller = min(len(row), int(np.count_nonzero(result.labels)))
    if smaller > ENOUGH_PIXELS and np.count_nonzero(result.labels[marked]) < 0.35 * smaller:
        return "it shares little with this scan's mask"
    astray = (row < result.ilm[bscan, column] - 10) | (row > result.rpe[bscan, column] + 10)
    if len(row) > ENOUGH_PIXELS and astray.mean() > 0.3 and result.algorithm.method != "paper":
        return "much of its fluid lies outside this retina"
    return None
