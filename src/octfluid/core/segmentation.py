"""A scan's lesion mask with its indeterminacy and surfaces, on the scan's own grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image

from octfluid.core.drawing import ShownInNotebooks, by_fluid, marked_bscan
from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import PED, PED_CLASS, LesionClass, allowed_classes, is_fluid
from octfluid.core.quality import FLAWS, MILD_FLAWS, NO_FLAW
from octfluid.core.scan import Scan

DOUBT_STEPS = 255  # the stored value of an indeterminacy of 1


@dataclass(frozen=True)
class Algorithm:
    """What made a segmentation.

    Attributes
    ----------
    method : str
        "net", "ncm" or "paper".
    typed : bool
        Whether it tells IRF from SRF. If not, label 1 means fluid of any type.
    finds_ped : bool
        Whether it assesses PED.
    model, model_sha256 : str or None
        The name and hash of the network, for a method that has one.
    """

    method: str
    typed: bool = False
    finds_ped: bool = False
    model: str | None = None
    model_sha256: str | None = None

    @property
    def classes(self) -> tuple[LesionClass, ...]:
        """The lesion classes that the method assesses."""
        allowed = allowed_classes(self.typed)
        return tuple(lesion for lesion in allowed if lesion != PED_CLASS or self.finds_ped)


@dataclass(frozen=True, eq=False)
class Segmentation(ShownInNotebooks):
    """The lesions and surfaces that were found in a scan. Its arrays are read-only.

    A surface is a float32 array (B-scan, A-scan) of depths in pixels from the image's top edge,
    so that row 10 reaches from 10.0 to 11.0. It is NaN where it was not traced.

    Attributes
    ----------
    scan : Scan
    algorithm : Algorithm
    labels : ndarray of uint8, (B-scan, depth, A-scan)
        0 for no lesion, otherwise the number of one of `classes`.
    doubt : ndarray of uint8, (B-scan, depth, A-scan)
        The indeterminacy as it is stored, from 0 to `DOUBT_STEPS`.
    ilm, rpe : surface
        The inner limiting membrane, and the outer edge of the retinal pigment epithelium.
    readable : ndarray of bool, (B-scan,)
        Whether a retina was found. A B-scan without one is missing, not dry.
    warnings : tuple of str
    automatic_labels : ndarray or None
        The method's own labels, once `labels` has been corrected.
    bruch : surface
        Bruch's membrane. NaN throughout for a method that does not trace it.
    automatic_ilm, automatic_rpe, automatic_bruch : surface or None
        The method's own surfaces, once `labels` has been corrected.
    flaws : ndarray of uint8, (B-scan, A-scan)
        0 where an A-scan can be read, otherwise the number of a `core.quality.Flaw`. The labels and
        surfaces there are the method's best guess, on which `measure` bases no figure.
    mild_flaws : ndarray of uint8, (B-scan, A-scan)
        The same for flaws that leave an A-scan readable, but its outlines less exact. `measure`
        withholds the amounts that are too small or too faint to bear that.
    predates_quality : bool
        True for a stored result of version 1. Its quality was never judged, so it has no flaws and
        keeps all its figures.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> result = make_phantom((1, 240, 256)).as_segmentation()
    >>> result.legend
    {1: 'IRF', 2: 'SRF', 3: 'PED'}
    >>> bool(result.fluid.any())
    True
    """

    scan: Scan
    algorithm: Algorithm
    labels: np.ndarray
    doubt: np.ndarray
    ilm: np.ndarray
    rpe: np.ndarray
    readable: np.ndarray
    warnings: tuple[str, ...] = ()
    automatic_labels: np.ndarray | None = None
    bruch: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    automatic_rpe: np.ndarray | None = None
    automatic_bruch: np.ndarray | None = None
    flaws: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    automatic_ilm: np.ndarray | None = None
    predates_quality: bool = False
    mild_flaws: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))

    def __post_init__(self) -> None:
        bscans, _, columns = self.scan.shape
        if not self.bruch.size:
            object.__setattr__(self, "bruch", np.full((bscans, columns), np.nan, np.float32))
        object.__setattr__(self, "warnings", tuple(self.warnings))
        for name in ("labels", "doubt", "automatic_labels"):
            self._check_and_freeze(name, self.scan.shape, np.uint8)
        for name in ("ilm", "rpe", "bruch", "automatic_ilm", "automatic_rpe", "automatic_bruch"):
            self._check_and_freeze(name, (bscans, columns), np.float32)
        self._check_and_freeze("readable", (bscans,), np.bool_)
        self._check_label_numbers()
        for name, known in (("flaws", FLAWS), ("mild_flaws", MILD_FLAWS)):
            if not getattr(self, name).any():
                object.__setattr__(self, name, np.zeros((bscans, columns), np.uint8))
            self._check_and_freeze(name, (bscans, columns), np.uint8)
            numbers, found = [NO_FLAW, *(flaw.number for flaw in known)], getattr(self, name)
            if (unknown := found[~np.isin(found, numbers)]).size:
                raise OctfluidError(f"{name} may be one of {numbers}; got {unknown[0]}")

    def _check_and_freeze(self, name: str, shape: tuple[int, ...], kind: type) -> None:
        array = getattr(self, name)
        if array is None:
            return
        if array.shape != shape or array.dtype != kind:
            raise OctfluidError(
                f"{name} must be {kind.__name__} of shape {shape}, got {array.dtype} of "
                f"shape {array.shape}"
            )
        object.__setattr__(self, name, read_only(array))

    def _check_label_numbers(self) -> None:
        allowed = allowed_classes(self.typed) if self.corrected else self.algorithm.classes
        unknown = set(range(1, int(self.labels.max()) + 1)) - {lesion.number for lesion in allowed}
        for number in sorted(unknown, reverse=True):
            if (self.labels == number).any():
                known = ", ".join(f"{lesion.number} {lesion.name}" for lesion in allowed)
                raise OctfluidError(f"labels may be 0 none, {known}; got {number}")

    def __repr__(self) -> str:
        source = self.algorithm.method + (", corrected" if self.corrected else "")
        wet = sum(bool(is_fluid(bscan).any()) for bscan in self.labels)
        facts = [
            f"labels {self.legend}",
            f"fluid marked in {wet} of {len(self.labels)} B-scans",
        ]
        if self.unreadable.any():
            facts.append(f"{self.unreadable.mean():.1%} unreadable")
        return f"<Segmentation by {source}: {', '.join(facts)}>"

    def _preview(self) -> Image.Image:
        return marked_bscan(self, by_fluid(self)[0])

    @cached_property
    def unreadable(self) -> np.ndarray:
        """As (B-scan, A-scan), True where there is a flaw or no retina."""
        return read_only((self.flaws != NO_FLAW) | ~self.readable[:, None])

    @cached_property
    def classes(self) -> tuple[LesionClass, ...]:
        """The classes that were assessed: the method's, and PED if a grader has drawn any."""
        if self.corrected and (self.labels == PED).any():
            return allowed_classes(self.typed)
        return self.algorithm.classes

    @property
    def legend(self) -> dict[int, str]:
        """The name of each label that was assessed."""
        return {lesion.number: lesion.name for lesion in self.classes}

    @property
    def typed(self) -> bool:
        """Whether the labels tell IRF from SRF."""
        return self.algorithm.typed

    @property
    def corrected(self) -> bool:
        """Whether the labels are a grader's."""
        return self.automatic_labels is not None

    @cached_property
    def fluid(self) -> np.ndarray:
        """True where there is fluid of any type. PED is not fluid."""
        return read_only(is_fluid(self.labels))

    @cached_property
    def indeterminacy(self) -> np.ndarray:
        """0 where the verdict on a pixel is sure, 1 where it could go either way."""
        return read_only(self.doubt / np.float32(DOUBT_STEPS))

    @cached_property
    def automatic(self) -> "Segmentation":
        """The result as the method gave it, before any correction."""
        if self.automatic_labels is None:
            return replace(self)  # a twin, since a cached `self` would keep its arrays alive
        return replace(
            self,
            labels=self.automatic_labels,
            ilm=self.ilm if self.automatic_ilm is None else self.automatic_ilm,
            rpe=self.rpe if self.automatic_rpe is None else self.automatic_rpe,
            bruch=self.bruch if self.automatic_bruch is None else self.automatic_bruch,
            automatic_labels=None,
            automatic_ilm=None,
            automatic_rpe=None,
            automatic_bruch=None,
        )

    def correct(self, labels: np.ndarray) -> "Segmentation":
        """Give the same result with a grader's labels.

        Where the grader changed a PED, the RPE moves to its new top, or down to Bruch's membrane
        if it was erased, so that thickness and labels still agree. The outcome depends only on
        the automatic result and on `labels`, and not on any correction in between. A grader's
        labels overrule the flaws, so `measure` withholds no figure for those.

        Parameters
        ----------
        labels : ndarray of uint8
            The whole mask. It may hold PED even if the method does not assess it.

        Returns
        -------
        Segmentation

        Examples
        --------
        >>> from octfluid.phantom import Disease, make_phantom
        >>> result = make_phantom((1, 240, 256), Disease(detachment=150)).as_segmentation()
        >>> without_ped = result.correct(result.labels * result.fluid)
        >>> bool((without_ped.bruch - without_ped.rpe).max() < 1)
        True
        """
        automatic = self.automatic
        edited = replace(
            automatic,
            labels=labels.copy(),
            automatic_labels=automatic.labels,
            automatic_ilm=automatic.ilm,
            automatic_rpe=automatic.rpe,
            automatic_bruch=automatic.bruch,
        )
        rpe, bruch = automatic.rpe.copy(), automatic.bruch.copy()
        for index, (before, after) in enumerate(zip(automatic.labels, labels, strict=True)):
            if not np.array_equal(before == PED, after == PED):
                surfaces = automatic.ilm[index], rpe[index], bruch[index]
                rpe[index], bruch[index] = _follow_ped(before, after, *surfaces)
        return replace(edited, rpe=rpe, bruch=bruch)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of an array that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def _follow_ped(
    before: np.ndarray, after: np.ndarray, ilm: np.ndarray, rpe: np.ndarray, bruch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One B-scan's RPE and Bruch's membrane, after its labels went from `before` to `after`."""
    edited = ((before == PED) != (after == PED)).any(0) & np.isfinite(rpe)
    (old_top, old_bottom), (top, bottom) = _ped_edges(before), _ped_edges(after)
    had_ped, has_ped = np.isfinite(old_top), np.isfinite(top)

    # Bruch's membrane stays under a new PED that a brush has left a little short of it.
    floor_moved = edited & has_ped & (bottom != old_bottom) & (had_ped | (bottom > bruch))
    bruch = np.where(floor_moved & np.isfinite(bruch), np.maximum(bottom, ilm), bruch)

    floor = np.where(np.isfinite(bruch), bruch, np.fmax(rpe, old_bottom))
    rpe = np.where(edited & had_ped & ~has_ped, floor, rpe)
    rpe = np.where(edited & has_ped & (top != old_top), np.maximum(top, ilm), rpe)
    return np.where(rpe > bruch, bruch, rpe), bruch


def _ped_edges(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper and lower edge of the PED in each A-scan of a B-scan, NaN where there is none.

    Fluid lies over the RPE, so a mark of PED with fluid under it says nothing of the RPE.
    """
    over_fluid = np.logical_or.accumulate(is_fluid(labels)[::-1])[::-1]
    ped = (labels == PED) & ~over_fluid
    top, bottom = np.where(ped.any(0), [ped.argmax(0), len(ped) - ped[::-1].argmax(0)], np.nan)
    return top, bottom
