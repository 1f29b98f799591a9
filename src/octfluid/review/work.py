"""One grader's work on one scan: load it, save each edit, and finish it as a reading."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from octfluid.core.errors import OctfluidError
from octfluid.review.marks import Marks, Submission
from octfluid.review.open_scan import OpenScan
from octfluid.store.drafts import Drafts, content_name
from octfluid.store.grading import Grader, append_reading, own_readings
from octfluid.store.history import carries_over, current_readings
from octfluid.store.protocol import Protocol
from octfluid.store.reading import Action, Reading, check_comment, identifier_of
from octfluid.store.record import Basis

OTHER_METHOD = (
    "Your earlier marks were made with a method whose labels mean something else. They are kept, "
    "but cannot be shown here."
)
RERUN = "The scan was segmented again after you marked it. These are your marks, as you left them."
READ_ELSEWHERE = (
    "While these edits were unfinished, a reading was added for you from elsewhere. It is listed "
    "under Other versions."
)


class ConflictError(OctfluidError):
    """The work has changed since the page loaded it. The page's own version has been kept."""


class Work:
    """What one grader has done to one scan. The scan's folder must be locked while it is used."""

    def __init__(self, scan: OpenScan, grader: Grader, protocol: Protocol) -> None:
        self._scan, self._grader, self._protocol = scan, grader, protocol
        self._record = scan.stored.record
        self._drafts = Drafts(scan.stored.folder, self._record.scan_sha256, grader)
        self._draft = self._drafts.read()
        own = own_readings(scan.stored, grader, scan.automatic.algorithm)
        self._own = {name: reading for name, reading in own.items() if not reading.conflict}

    @property
    def version(self) -> str:
        """Something that changes with anything that would make an open page outdated."""
        draft = self._draft and content_name(self._draft)
        shown = (self._scan.revision, self._scan.starts_empty, self._record.settings.fovea)
        return identifier_of(repr((shown, tuple(self._own), draft)).encode())

    def load(self) -> dict[str, Any]:
        """The grader's marks as they left them, and the other versions that they may see."""
        reading, marks, notes = self._draft or self._last_reading, Marks(), []
        others = self._drafts.kept()
        if reading is not None:
            try:
                marks = self._scan.marks_of(reading)
                if reading.based_on.revision != self._scan.revision:
                    notes.append(RERUN)
            except OctfluidError:
                notes.append(OTHER_METHOD)
        if self._draft and (unseen := self._own.keys() - self._draft.replaces):
            notes.append(READ_ELSEWHERE)
            others |= {name: self._own[name] for name in unseen}
        return {
            "version": self.version,
            "marks": marks.model_dump(mode="json"),
            "isDraft": self._draft is not None,
            "notes": notes,
            "versions": self._described(others),
            "readings": self._described(self._to_adjudicate()),
        }

    def save(self, submission: Submission) -> dict[str, Any]:
        """Store a page's marks as the draft.

        Raises
        ------
        ConflictError
            If the page is outdated.
        """
        reading = self.as_reading(submission)
        self._require_present(submission, reading)
        if self._draft and (submission.keep_replaced or not self._can_show(self._draft)):
            self._drafts.keep(self._draft)
        if self._changes_nothing(reading):
            self._drafts.delete()
            self._draft = None
        else:
            self._drafts.write(reading)
            self._draft = reading
        saved = {"version": self.version, "isDraft": self._draft is not None}
        if submission.keep_replaced:
            saved["versions"] = self._described(self._drafts.kept())
        return saved

    def finish(self, submission: Submission) -> None:
        """Add a page's marks to the scan's history as a reading, and end the draft."""
        reading = self.as_reading(submission)
        self._require_present(submission, reading)
        if self._draft and not self._can_show(self._draft):
            self._drafts.keep(self._draft)
        # A grader who never saw the automatic mask has not approved it, even if theirs is equal.
        is_edit = reading.bscans or reading.surfaces or reading.fovea or self._scan.starts_empty
        action: Action = "ungradable" if submission.ungradable else "edit" if is_edit else "approve"
        own = own_readings(self._scan.stored, self._grader, self._scan.automatic.algorithm)
        finished = reading.model_copy(update={"action": action, "replaces": tuple(own)})
        append_reading(self._scan.stored, finished, own, clears_comment=True)
        self._drafts.delete()

    def delete_version(self, name: str) -> None:
        """Delete a version that was kept after a conflict."""
        self._drafts.delete_kept(name)

    def as_reading(self, submission: Submission) -> Reading:
        """A page's marks as an unfinished reading."""
        marks = submission.marks
        self._scan.check(marks)
        if submission.revision == self._scan.revision:
            self._scan.check_classes(marks)
        return Reading(
            scan_sha256=self._record.scan_sha256,
            grader=self._grader.name,
            time=datetime.now(UTC),
            action="edit",
            adjudicates=self._grader.adjudicates,
            comment=check_comment(marks.comment),
            based_on=Basis(revision=submission.revision, reading=marks.picked),
            replaces=tuple(self._own),
            bscans=self._scan.over_automatic(marks, submission.revision, submission.starts_empty),
            surfaces={name: bscans for name, bscans in marks.surfaces.items() if bscans},
            fovea=marks.fovea,
            run_fovea=self._record.settings.fovea,
            hidden=self._protocol.hidden,
        )

    @property
    def _last_reading(self) -> Reading | None:
        return next(reversed(self._own.values()), None)

    def _to_adjudicate(self) -> dict[str, Reading]:
        """The graders' current readings. Only an adjudicator is ever given another's."""
        if not self._grader.adjudicates:
            return {}
        readings = current_readings(self._scan.stored.history.readings())
        return {name: r for name, r in readings.items() if not (r.adjudicates or r.conflict)}

    def _require_present(self, submission: Submission, reading: Reading) -> None:
        if submission.version == self.version:
            return
        # The page may be sending again what was saved, because the answer did not reach it.
        is_repeated = self._draft and content_name(self._draft) == content_name(reading)
        if is_repeated and submission.revision == self._scan.revision:
            return
        if submission.marks != Marks():
            self._drafts.keep(reading)
        raise ConflictError("this scan has changed since this page loaded it")

    def _changes_nothing(self, reading: Reading) -> bool:
        """Whether these are the marks of the grader's last reading, or no marks at all."""
        before = Marks()
        if self._last_reading is not None:
            with suppress(OctfluidError):
                before = self._scan.marks_of(self._last_reading)
        return self._scan.marks_of(reading) == before

    def _can_show(self, reading: Reading) -> bool:
        if reading.action == "ungradable" and not (reading.bscans or reading.hidden):
            return True  # it has no mask, and holds whichever method has looked at the scan
        with suppress(OctfluidError):
            made_on = self._scan.stored.history.revision(reading.based_on.revision)
            return carries_over(made_on.algorithm, self._scan.automatic.algorithm)
        return False

    def _described(self, readings: dict[str, Reading]) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "grader": reading.grader,
                "time": reading.time and reading.time.isoformat(),
                "action": reading.action,
                "isFinished": name in self._own,
                "marks": self._scan.marks_of(reading).model_dump(mode="json"),
            }
            for name, reading in readings.items()
            if self._can_show(reading)
        ]
