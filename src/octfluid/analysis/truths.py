"""The two sides of an evaluation: the masks that are scored, and the graders' truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.geometry import Geometry
from octfluid.formats.masks import Grading, MaskFile, find_graders
from octfluid.formats.pairing import grading_for, pair
from octfluid.store.folder import result_folders
from octfluid.store.inputs import read_inputs
from octfluid.store.record import Failure, Result
from octfluid.store.results import StoredScan, find_record, naming, open_result, read_record

# One grader's marks, by the name of the scan. They are read when the function is called.
Truth = dict[str, Callable[[], Grading]]


@dataclass(frozen=True)
class Prediction:
    """A mask to be scored. One from a plain folder of masks has only the first three fields."""

    load: Callable[[], tuple[np.ndarray, np.ndarray | None]]  # labels, and the scan if it is known
    shape: tuple[int, ...]
    input_name: str  # what its input is called, where that differs from a pseudonym
    typed: bool | None = None  # None: only the labels can tell
    numbers: Sequence[int] | None = None
    patient: str | None = None
    geometry: Geometry | None = None
    scan_sha256: str | None = None


def find_predictions(root: Path, faults: list[str]) -> dict[str, Prediction]:
    """A study's automatic results, whatever graders did to them, or a folder's masks."""
    folders = [folder.resolve() for folder in result_folders(root)]
    if not folders:
        return _plain_masks(root, faults)
    inputs, found = read_inputs(folders[0].parent), {}
    for folder in folders:
        with naming(folder):
            record = read_record(folder)
        if isinstance(record, Failure):
            faults.append(f"the scan {folder.name} failed: {record.error}")
            continue
        origin = inputs.get(folder.name)
        found[folder.name] = Prediction(
            partial(_automatic, folder),
            record.shape,
            origin.name if origin and origin.name else folder.name,
            record.algorithm.typed,
            record.input.bscan_numbers,
            record.subject.patient,
            record.geometry,
            record.scan_sha256,
        )
    return found


def _automatic(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    result = open_result(folder, automatic=True)
    return result.labels, result.scan.pixels


def _plain_masks(root: Path, faults: list[str]) -> dict[str, Prediction]:
    def load(mask: MaskFile) -> tuple[np.ndarray, None]:
        return mask.read().labels, None

    found = {}
    for mask in next(iter(find_graders(root).values())):
        if mask.name in found:
            faults.append(f"two masks in {root} are named {mask.name}")
        found[mask.name] = Prediction(partial(load, mask), mask.read().labels.shape, mask.name)
    return found


def find_truths(
    roots: Sequence[Path],
    predictions: Mapping[str, Prediction],
    ungraded: int | None,
    columns: slice,
    faults: list[str],
) -> dict[str, Truth]:
    """Each grader's marks. A root is a folder of masks, or a study whose final readings count."""
    masks_of: dict[str, list[MaskFile]] = {}
    readings_of: dict[str, Truth] = {}
    for root in roots:
        if folders := result_folders(root):
            name = root.resolve().name
            name = str(root) if name in masks_of or name in readings_of else name
            readings_of[name] = _readings(root, folders, predictions, columns, faults)
            continue
        for name, masks in find_graders(root).items():
            is_new = name not in masks_of and name not in readings_of
            keeps_name = masks[0].variable or is_new  # Duke files share their graders
            masks_of.setdefault(name if keeps_name else str(root), []).extend(masks)
    return {
        grader: _paired_masks(masks, predictions, ungraded, columns, faults)
        for grader, masks in masks_of.items()
    } | readings_of


def _paired_masks(
    masks: Sequence[MaskFile],
    predictions: Mapping[str, Prediction],
    ungraded: int | None,
    columns: slice,
    faults: list[str],
) -> Truth:
    """A mask is named like the scan's folder or, failing that, like its input."""
    by_folder = pair(list(predictions), masks).masks
    scan_of = {name: name for name in by_folder}
    for name, prediction in predictions.items():
        if name not in by_folder:
            scan_of[name if prediction.input_name in scan_of else prediction.input_name] = name
    pairs = pair(list(scan_of), masks)
    faults += pairs.faults
    truth: Truth = {}
    for alias, own_masks in pairs.masks.items():
        scan = predictions[scan_of[alias]]
        truth[scan_of[alias]] = partial(
            grading_for, own_masks, scan.shape, scan.numbers, ungraded, columns, scan.geometry
        )
    return truth


def _readings(
    root: Path,
    folders: Sequence[Path],
    predictions: Mapping[str, Prediction],
    columns: slice,
    faults: list[str],
) -> Truth:
    """A reading belongs to the result with the same pixels, or to the plain mask of its name."""
    graded: dict[str, Path] = {}
    for folder in folders:
        record = find_record(folder)
        if isinstance(record, Result) and (record.corrected or record.grading.readings):
            graded[record.scan_sha256] = graded[folder.resolve().name] = folder
    truth: Truth = {}
    for name, prediction in predictions.items():
        if home := graded.get(prediction.scan_sha256 or name):
            truth[name] = partial(_final_reading, home, prediction.shape, columns)
        else:
            faults.append(f"the scan {name} has no grader's reading in {root}")
    return truth


def _final_reading(folder: Path, shape: tuple[int, ...], columns: slice) -> Grading:
    with naming(folder):
        final = StoredScan(folder).final()
        if not final.result.corrected:
            state = "ungradable" if final.ungradable else final.grading.state
            raise OctfluidError(f"no reading gives its mask: it is {state}")
        if final.result.scan.shape != shape:
            raise OctfluidError("its size is not that of the mask of its name")
    graded = np.zeros(shape, bool)
    graded[final.result.readable, :, columns] = True
    return Grading(final.result.labels, graded)
