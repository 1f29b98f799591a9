"""The one rule that picks a scan's final result from its readings.

1. The adjudicated reading.
2. Else the only reading, or the first of readings that agree.
3. Else, while graders disagree, the automatic result, marked as disputed.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import allowed_classes
from octfluid.core.segmentation import Segmentation
from octfluid.measurement.fluid import measure
from octfluid.store.history import READINGS, History, current_readings
from octfluid.store.reading import SURFACES, Reading
from octfluid.store.record import Grading, Position, ReadingState, ScanFacts

# Two readings agree when neither differs from the other by enough to matter to a figure.
LABEL_TOLERANCE = 0.05  # for each class, a share of the pixels that either grader gave it
SURFACE_TOLERANCE_PX = 2.0  # the mean distance in any one B-scan; some 4 to 8 µm
CENTRE_TOLERANCE_UM = 100.0  # a tenth of the central subfield's width

STATE_OF_ACTION: dict[str, ReadingState] = {
    "edit": "edited",
    "approve": "approved",
    "ungradable": "ungradable",
}


@dataclass(frozen=True)
class Opinion:
    """A reading, laid over the present automatic result."""

    name: str
    reading: Reading
    result: Segmentation
    fovea: Position | None


@dataclass(frozen=True)
class Final:
    """A scan's final result, and how it came about."""

    result: Segmentation
    fovea: Position | None
    reading: Reading | None
    grading: Grading

    @property
    def ungradable(self) -> bool:
        return self.reading is not None and self.reading.action == "ungradable"


def choose_final(facts: ScanFacts, history: History, automatic: Segmentation) -> Final:
    """Apply the rule. Every reading that is current and does not count is named in a warning."""
    opinions, not_applied = current_opinions(facts, history, automatic)
    warnings = list(not_applied.values())
    adjudicated = [opinion for opinion in opinions if opinion.reading.adjudicates]
    deciding = adjudicated or opinions
    is_disputed = not all(agree(*pair) for pair in itertools.combinations(deciding, 2))
    if is_disputed:
        graders = ", ".join(opinion.reading.grader for opinion in deciding)
        warnings.append(
            f"Disputed: the readings of {graders} disagree, so the figures are the automatic ones "
            "until one is adjudicated."
        )
    if is_disputed or not deciding:
        grading = Grading(
            state="disputed" if is_disputed else "automatic",
            warnings=tuple(warnings),
            readings=history.reading_names(),
        )
        return Final(automatic, facts.settings.fovea, None, grading)

    first, reading = deciding[0], deciding[0].reading
    state = STATE_OF_ACTION[reading.action]
    if adjudicated or len(deciding) > 1:
        state = "adjudicated" if adjudicated else "agreed"
    if reading.based_on.revision != facts.revision and reading.action != "ungradable":
        warnings.append(
            f"The reading of {reading.grader} was made on an earlier automatic result, and was "
            "kept over the new one."
        )
    grading = Grading(
        state=state,
        final=first.name,
        grader=reading.grader,
        comment=reading.comment,
        warnings=tuple(warnings),
        readings=history.reading_names(),
    )
    return Final(first.result, first.fovea, reading, grading)


def current_opinions(
    facts: ScanFacts, history: History, automatic: Segmentation
) -> tuple[list[Opinion], dict[str, str]]:
    """The readings that count, oldest first, and by name why each other current one does not."""
    readings = history.readings()
    opinions = []
    not_applied = {
        name: f"{READINGS}/{name}.json is damaged, of another scan or from a newer octfluid, and "
        "is not applied."
        for name in history.reading_names()
        if name not in readings
    }
    for name, reading in current_readings(readings).items():
        try:
            if reading.conflict:
                raise OctfluidError(reading.conflict)
            # A scan is ungradable whichever method has looked at it.
            result = (
                automatic if reading.action == "ungradable" else history.apply(reading, automatic)
            )
        except OctfluidError as error:
            not_applied[name] = (
                f"A reading of {reading.grader} is kept in {READINGS}/{name}.json but not applied: "
                f"{error}."
            )
            continue
        opinions.append(Opinion(name, reading, result, grid_centre(reading, facts)))
    return opinions, not_applied


def grid_centre(reading: Reading, facts: ScanFacts) -> Position | None:
    """The grader's centre or the run's, whichever was given last. None leaves it to be found."""
    of_run = facts.settings.fovea
    if of_run is not None and of_run != reading.run_fovea:
        return of_run
    return reading.fovea or of_run


def agree(first: Opinion, second: Opinion) -> bool:
    """Whether two readings lie within the tolerances of each other."""
    ungradable = [opinion.reading.action == "ungradable" for opinion in (first, second)]
    if any(ungradable):
        return all(ungradable)
    return (
        _labels_agree(first.result, second.result)
        and _surfaces_agree(first.result, second.result)
        and _centres_agree(first, second)
    )


def _labels_agree(first: Segmentation, second: Segmentation) -> bool:
    for lesion in allowed_classes(first.typed):
        one, other = first.labels == lesion.number, second.labels == lesion.number
        if np.count_nonzero(one ^ other) > LABEL_TOLERANCE * np.count_nonzero(one | other):
            return False
    return True


def _surfaces_agree(first: Segmentation, second: Segmentation) -> bool:
    for name in SURFACES:
        # Where only one grader has the surface, its whole depth counts as the distance.
        one, other = (np.nan_to_num(getattr(result, name)) for result in (first, second))
        if np.abs(one - other).mean(axis=1).max() > SURFACE_TOLERANCE_PX:
            return False
    return True


def _centres_agree(first: Opinion, second: Opinion) -> bool:
    if first.fovea == second.fovea:
        return True
    one, other = (measure(opinion.result, opinion.fovea).grid for opinion in (first, second))
    if one is None or other is None:
        return True  # without a grid, no figure depends on the centre
    spacing = first.result.scan.spacing
    apart_um = np.subtract(one.centre, other.centre) * (spacing.bscan or 0, spacing.ascan or 0)
    return bool(np.hypot(*apart_um) <= CENTRE_TOLERANCE_UM)
