"""Score a study's automatic results, or a folder of masks, against graders."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from octfluid.analysis.truths import Prediction, find_predictions, find_truths
from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import LESION_CLASSES, SRF, is_fluid
from octfluid.formats.masks import Grading
from octfluid.formats.pairing import subjects_of
from octfluid.measurement.agreement import METRICS, Average, Counts, Table, average_over_graders

EXAMPLES = 3  # of the worst B-scans, and as many of the best
FLUID_TYPES = tuple(lesion for lesion in LESION_CLASSES if lesion.is_fluid)


@dataclass(frozen=True)
class Example:
    """One B-scan, with each grader's mask and the one that was scored."""

    title: str
    grey: np.ndarray
    masks: dict[str, np.ndarray]
    counts: Counts


@dataclass
class Evaluation:
    """The tables of an evaluation. What could not be paired or read is in `faults`, and in none."""

    graders: dict[str, Table] = field(default_factory=dict)
    between_graders: list[Table] = field(default_factory=list)
    by_type: list[Table] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def titled(self) -> list[tuple[str, Table]]:
        """Every table with its heading."""
        return [
            *((f"Against {table.title}", table) for table in self.graders.values()),
            *((f"By type: {table.title}", table) for table in self.by_type),
            *((f"Between graders: {table.title}", table) for table in self.between_graders),
        ]

    def overall(self) -> list[Average]:
        """Dice, sensitivity and precision over all graders."""
        return [average_over_graders(list(self.graders.values()), metric) for metric in METRICS]


def evaluate(
    results: Path,
    truths: Sequence[Path],
    *,
    subject: str | None = None,
    columns: slice = slice(None),
    ungraded: int | None = None,
) -> Evaluation:
    """Score masks against one or more graders.

    Parameters
    ----------
    results : Path
        A study, of which the automatic results are scored, or a folder of masks.
    truths : sequence of Path
        For each grader a folder of masks, or a study whose final readings are the truth.
    subject : str, optional
        A regular expression for the part of a scan's name that is its patient.
    columns : slice
        The A-scans that were graded.
    ungraded : int, optional
        The value in a mask that means "not graded".

    Returns
    -------
    Evaluation
    """
    faults: list[str] = []
    predictions = find_predictions(results, faults)
    graders = find_truths(truths, predictions, ungraded, columns, faults)
    tables = {name: Table(name) for name in graders}
    between = {(a, b): Table(f"{b} against {a}") for a, b in itertools.combinations(graders, 2)}
    by_type = {
        (name, lesion.number): Table(f"{lesion.name}, {name}")
        for name in graders
        for lesion in FLUID_TYPES
    }
    typed_graders, typed_result = set(), False
    examples: list[Example] = []

    for name, prediction in predictions.items():
        who = _subject(prediction, subject)
        try:
            labels, pixels = prediction.load()
            gradings = {grader: truth[name]() for grader, truth in graders.items() if name in truth}
        except OctfluidError as error:
            faults.append(str(error))
            continue
        typed_result |= bool(SRF in labels) if prediction.typed is None else prediction.typed
        for grader, grading in gradings.items():
            tables[grader].add(who, is_fluid(labels), is_fluid(grading.labels), grading.graded)
            if grading.shows_types:
                typed_graders.add(grader)
            for number in (lesion.number for lesion in FLUID_TYPES):
                found, marked = labels == number, grading.labels == number
                by_type[grader, number].add(who, found, marked, grading.graded)
        for (a, b), table in between.items():
            if a in gradings and b in gradings:
                both = gradings[a].graded & gradings[b].graded
                table.add(who, is_fluid(gradings[b].labels), is_fluid(gradings[a].labels), both)
        if gradings:
            examples = _extremes(examples + _examples(name, pixels, labels, gradings))
    typed = [t for (grader, _), t in by_type.items() if typed_result and grader in typed_graders]
    return Evaluation(tables, list(between.values()), typed, examples, faults)


def _subject(prediction: Prediction, pattern: str | None) -> str:
    if prediction.patient and not pattern:
        return prediction.patient
    return subjects_of({prediction.input_name: prediction.shape[0]}, pattern)[prediction.input_name]


def _examples(
    name: str, pixels: np.ndarray | None, labels: np.ndarray, gradings: dict[str, Grading]
) -> list[Example]:
    first, found = next(iter(gradings.values())), []
    for index in np.flatnonzero(first.graded.any((1, 2))):
        counts = Counts.of(
            is_fluid(labels[index]), is_fluid(first.labels[index]), first.graded[index]
        )
        title = name if len(labels) == 1 else f"{name}, B-scan {index + 1}"
        # Copies, so that a kept B-scan does not keep its whole volume in memory.
        masks = {grader: grading.labels[index].copy() for grader, grading in gradings.items()}
        masks["octfluid result"] = labels[index].copy()
        grey = np.zeros_like(labels[index]) if pixels is None else pixels[index].copy()
        found.append(Example(title, grey, masks, counts))
    return found


def _extremes(candidates: list[Example]) -> list[Example]:
    """Those with the most wrong pixels first, then those with the best Dice."""
    wet = [each for each in candidates if not np.isnan(each.counts.dice)]
    wet.sort(key=lambda each: -each.counts.false_positive - each.counts.false_negative)
    return wet[:EXAMPLES] + sorted(wet[EXAMPLES:], key=lambda each: -each.counts.dice)[:EXAMPLES]
