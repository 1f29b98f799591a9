"""A scan's fluid mask with its indeterminacy and surfaces, on the scan's own grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.lesions import PED, PED_CLASS, LesionClass, allowed_classes, is_fluid
from octfluid.core.scan import Scan

DOUBT_STEPS = 255


@dataclass(frozen=True)
class Algorithm:
    method: str
    typed: bool = False  # without types, label 1 means fluid of any kind
    finds_ped: bool = False
    model: str | None = None
    model_sha256: str | None = None

    @property
    def classes(self) -> tuple[LesionClass, ...]:
        """The lesion classes that the method assesses."""
        allowed = allowed_classes(self.typed)
        return tuple(lesion for lesion in allowed if lesion != PED_CLASS or self.finds_ped)


@dataclass(frozen=True, eq=False)
class Segmentation:
    scan: Scan
    algorithm: Algorithm
    labels: np.ndarray  # uint8: 0 none, 1 IRF, 2 SRF, 3 PED
    doubt: np.ndarray  # the indeterminacy as it is stored: uint8, 0 to DOUBT_STEPS
    ilm: np.ndarray  # (B-scan, A-scan) depth in pixels; NaN where there is no retina
    rpe: np.ndarray
    readable: np.ndarray  # for each B-scan; one without a retina is missing, not dry
    warnings: tuple[str, ...] = ()
    automatic_labels: np.ndarray | None = None  # kept once `labels` has been corrected
    # Bruch's membrane, like `ilm`. NaN throughout for a method that does not trace it.
    bruch: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def __post_init__(self) -> None:
        bscans, _, columns = self.scan.shape
        if not self.bruch.size:
            object.__setattr__(self, "bruch", np.full((bscans, columns), np.nan, np.float32))
        expected = {
            "labels": (self.scan.shape, np.uint8),
            "doubt": (self.scan.shape, np.uint8),
            "ilm": ((bscans, columns), np.float32),
            "rpe": ((bscans, columns), np.float32),
            "bruch": ((bscans, columns), np.float32),
            "readable": ((bscans,), np.bool_),
        }
        for name, (shape, kind) in expected.items():
            array = getattr(self, name)
            if array.shape != shape or array.dtype != kind:
                raise OctfluidError(
                    f"{name} must be {kind.__name__} of shape {shape}, got {array.dtype} of "
                    f"shape {array.shape}"
                )
        allowed = allowed_classes(self.typed) if self.corrected else self.algorithm.classes
        for number in set(range(1, int(self.labels.max()) + 1)) - {c.number for c in allowed}:
            if (self.labels == number).any():
                known = ", ".join(f"{lesion.number} {lesion.name}" for lesion in allowed)
                raise OctfluidError(f"labels may be 0 none, {known}; got {number}")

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
        return self.algorithm.typed

    @property
    def corrected(self) -> bool:
        return self.automatic_labels is not None

    @cached_property
    def fluid(self) -> np.ndarray:
        return is_fluid(self.labels)

    @cached_property
    def indeterminacy(self) -> np.ndarray:
        """0 where the verdict on a pixel is sure, 1 where it could go either way."""
        return self.doubt / np.float32(DOUBT_STEPS)

    def correct(self, labels: np.ndarray) -> "Segmentation":
        """The same result with a grader's labels. The first automatic mask is kept."""
        automatic = self.labels if self.automatic_labels is None else self.automatic_labels
        return replace(self, labels=labels, automatic_labels=automatic)
