"""Follow the visits of one eye, or of every eye in a study."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from octfluid.core.errors import OctfluidError
from octfluid.measurement.change import Change, Examination, follow, in_order
from octfluid.store.folder import result_folders
from octfluid.store.record import RECORD, Failure
from octfluid.store.results import Visit, naming, open_visit, read_record


@dataclass(frozen=True)
class Course:
    """One eye's visits in order, and for each visit its figures against the visit before."""

    title: str
    visits: tuple[Examination, ...]
    changes: tuple[tuple[Change, ...], ...]

    @property
    def caveats(self) -> list[str]:
        """What a reader of the verdicts must know."""
        notes = []
        if not all(visit.geometry.eye for visit in self.visits):
            notes.append(
                "The eye of some visits is unknown, so it could not be checked. See --eye."
            )
        if not all(visit.date for visit in self.visits):
            notes.append("Some visits have no date, so all stand in the order given.")
        if len(versions := sorted({visit.version for visit in self.visits})) > 1:
            notes.append(
                f"The visits come from different versions of octfluid ({', '.join(versions)})"
                ". Segment them again with one version to compare them."
            )
        return notes


def follow_eyes(paths: Sequence[Path]) -> tuple[list[Course], list[str]]:
    """Follow results over time.

    Parameters
    ----------
    paths : sequence of Path
        Results named one by one are one eye. Studies are split by their lists' patient and eye.

    Returns
    -------
    courses : list of Course
    left_out : list of str
        Each result of a study that is in no course, with the reason.
    """
    found = [result_folders(path) for path in paths]
    for path, folders in zip(paths, found, strict=True):
        if not folders:
            raise OctfluidError(f"{path} holds no result: it has no {RECORD}")
    if all(len(folders) == 1 for folders in found):
        return [_course("Follow-up", [_named_visit(folders[0]) for folders in found])], []

    left_out: list[str] = []
    eyes: dict[str, list[Examination]] = defaultdict(list)
    for visit in _listed_visits([folder for folders in found for folder in folders], left_out):
        eyes[f"{visit.patient} {visit.geometry.eye}".casefold()].append(visit)
    courses = []
    for visits in eyes.values():
        title = f"{visits[0].patient} {visits[0].geometry.eye}"
        if len(visits) > 1:
            courses.append(_course(title, visits))
        else:
            left_out.append(f"{visits[0].name}: the only visit of {title}")
    if not courses:
        raise OctfluidError(
            "no eye has two visits with a patient, an eye and a date. Give those in `segment "
            "--list`, or name the result folders of one eye"
        )
    return courses, left_out


def _named_visit(folder: Path) -> Examination:
    with naming(folder):
        return _examination(folder, open_visit(folder))


def _listed_visits(folders: Sequence[Path], left_out: list[str]) -> Iterator[Examination]:
    """The results that have a patient, an eye and a date, each scan once."""
    by_content: dict[str | None, Examination] = {}
    for folder in folders:
        try:
            if isinstance(record := read_record(folder), Failure):
                raise OctfluidError(f"it failed ({record.error})")
            facts = {"patient": record.subject.patient, "eye": record.geometry.eye}
            if missing := [
                name for name, fact in (facts | {"date": record.date}).items() if not fact
            ]:
                raise OctfluidError(f"no {' or '.join(missing)}")
            visit = _examination(folder, open_visit(folder))
        except OctfluidError as error:
            left_out.append(f"{folder.name}: {error}")
            continue
        # Copies of a study, and moved studies of format 1, hold a scan more than once.
        if (twin := by_content.get(record.input.content)) is not None:
            if visit.corrected and not twin.corrected:
                visit, twin = twin, visit
            left_out.append(f"{visit.name}: it is the same scan as {twin.name}")
            visit = twin
        by_content[record.input.content] = visit
    yield from by_content.values()


def _course(title: str, visits: Sequence[Examination]) -> Course:
    """Folders in different studies may share a name, so later ones get a number."""
    seen: Counter[str] = Counter()
    distinct = []
    for visit in visits:
        seen[visit.name] += 1
        number = seen[visit.name]
        distinct.append(replace(visit, name=f"{visit.name} ({number})") if number > 1 else visit)
    ordered = in_order(distinct)
    return Course(title, tuple(ordered), tuple(map(tuple, follow(ordered))))


def _examination(folder: Path, visit: Visit) -> Examination:
    record = visit.record
    return Examination(
        name=folder.resolve().name,
        date=record.date,
        patient=record.subject.patient,
        geometry=record.geometry,
        shape=record.shape,
        measurements=visit.measurements,
        algorithm=(record.algorithm.method, record.algorithm.model_sha256),
        corrected=visit.corrected,
        version=record.octfluid_version,
    )
