"""Score a run, or a folder of masks, against graders."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octfluid.core.atomic import write_atomically
from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import IRF, SRF, is_fluid
from octfluid.formats.discovery import make_output_folder
from octfluid.formats.masks import Grading, MaskFile, find_graders
from octfluid.formats.pairing import grading_for, pair, subjects_of
from octfluid.measurement.agreement import Counts, Table
from octfluid.report.pictures import Comparison, comparison_png
from octfluid.report.scores import Evaluation, scores_csv
from octfluid.results.record import read_record, result_folders
from octfluid.results.store import open_result

FIGURE_ROWS = 3  # of the worst B-scans, and as many of the best


@dataclass(frozen=True)
class Prediction:
    load: Callable[[], tuple[np.ndarray, np.ndarray | None]]  # labels, and the scan if it is known
    bscans: int
    typed: bool | None = None  # None: only the labels can tell
    numbers: Sequence[int] | None = None
    patient: str | None = None


def evaluate(
    results: Path,
    truths: Sequence[Path],
    *,
    subject: str | None = None,
    columns: slice = slice(None),
    ungraded: int | None = None,
) -> Evaluation:
    """Whatever could not be paired or read is in `faults`, and in no table."""
    predictions, faults = _predictions(results)
    pairs = {name: pair(list(predictions), masks) for name, masks in _graders(truths).items()}
    faults += [fault for each in pairs.values() for fault in each.faults]
    subjects = subjects_of({name: p.bscans for name, p in predictions.items()}, subject)
    tables = {name: Table(name) for name in pairs}
    between = {(a, b): Table(f"{b} against {a}") for a, b in itertools.combinations(pairs, 2)}
    kinds = {IRF: "IRF", SRF: "SRF"}
    typed = {(name, label): Table(f"{kinds[label]}, {name}") for name in pairs for label in kinds}
    typed_graders, typed_result = set(), False
    examples: list[Comparison] = []

    for name, prediction in predictions.items():
        try:
            labels, pixels = prediction.load()
            gradings = {
                grader: grading_for(
                    each.masks[name], labels.shape, prediction.numbers, ungraded, columns
                )
                for grader, each in pairs.items()
                if name in each.masks
            }
        except OctfluidError as error:
            faults.append(str(error))
            continue
        who = subjects[name] if subject or not prediction.patient else prediction.patient
        typed_result |= bool(labels.max() >= SRF) if prediction.typed is None else prediction.typed
        for grader, grading in gradings.items():
            tables[grader].add(who, is_fluid(labels), is_fluid(grading.labels), grading.graded)
            typed_graders |= {grader} if grading.shows_types else set()
            for label in kinds:
                typed[grader, label].add(
                    who, labels == label, grading.labels == label, grading.graded
                )
        for (a, b), table in between.items():
            if a in gradings and b in gradings:
                both = gradings[a].graded & gradings[b].graded
                table.add(who, is_fluid(gradings[b].labels), is_fluid(gradings[a].labels), both)
        if gradings:
            examples = _extremes(examples + _comparisons(name, pixels, labels, gradings))
    by_type = [t for (grader, _), t in typed.items() if typed_result and grader in typed_graders]
    return Evaluation(tables, list(between.values()), by_type, examples, faults)


def write_evaluation(found: Evaluation, output: Path) -> None:
    make_output_folder(output)
    write_atomically(output / "scores.csv", scores_csv(found))
    if found.examples:
        write_atomically(output / "figure.png", comparison_png(found.examples))


def _graders(truths: Sequence[Path]) -> dict[str, list[MaskFile]]:
    graders: dict[str, list[MaskFile]] = {}
    for root in truths:
        for name, masks in find_graders(root).items():
            shared = masks[0].variable or name not in graders  # Duke files share their graders
            graders.setdefault(name if shared else str(root), []).extend(masks)
    return graders


def _predictions(root: Path) -> tuple[dict[str, Prediction], list[str]]:
    found, faults = {}, []
    for folder in result_folders(root):
        record = read_record(folder)
        if record["status"] != "ok":
            faults.append(f"the scan {folder.name} failed: {record['error']}")
            continue

        def load(folder: Path = folder) -> tuple[np.ndarray, np.ndarray]:
            result = open_result(folder)
            return result.labels, result.scan.pixels

        facts = (record["input"]["bscan_numbers"], record["subject"]["patient"])
        found[folder.resolve().name] = Prediction(
            load, record["shape"][0], record["algorithm"]["typed"], *facts
        )
    if found or faults:
        return found, faults
    for mask in next(iter(find_graders(root).values())):

        def read(mask: MaskFile = mask) -> tuple[np.ndarray, None]:
            return mask.read().labels, None

        if mask.name in found:
            faults.append(f"two masks in {root} are named {mask.name}")
        found[mask.name] = Prediction(read, len(read()[0]))
    return found, faults


def _comparisons(
    name: str, pixels: np.ndarray | None, labels: np.ndarray, gradings: dict[str, Grading]
) -> list[Comparison]:
    first, found = next(iter(gradings.values())), []
    for index in np.flatnonzero(first.graded.any((1, 2))):
        counts = Counts.of(
            is_fluid(labels[index]), is_fluid(first.labels[index]), first.graded[index]
        )
        title = name if len(labels) == 1 else f"{name}, B-scan {index + 1}"
        masks = {grader: grading.labels[index].copy() for grader, grading in gradings.items()}
        grey = np.zeros_like(labels[index]) if pixels is None else pixels[index].copy()
        found.append(
            Comparison(title, grey, masks | {"octfluid result": labels[index].copy()}, counts)
        )
    return found


def _extremes(candidates: list[Comparison]) -> list[Comparison]:
    """Those with the most wrong pixels first, then those with the best Dice."""
    wet = [each for each in candidates if not np.isnan(each.counts.dice)]
    wet.sort(key=lambda each: -each.counts.false_positive - each.counts.false_negative)
    return wet[:FIGURE_ROWS] + sorted(wet[FIGURE_ROWS:], key=lambda e: -e.counts.dice)[:FIGURE_ROWS]
