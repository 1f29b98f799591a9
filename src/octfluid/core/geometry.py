"""Where a scan's voxels lie. What is not known stays None: it is never guessed."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from octfluid.core.errors import OctfluidError, UnreadableError

Origin = Literal["file", "user", "estimated", "unknown"]
Pattern = Literal["volume", "line", "radial", "circle"]
Eye = Literal["OD", "OS"]
Direction = Literal["superior", "inferior", "left", "right", "oblique"]  # the patient's left

AXES = ("B-scan", "depth", "A-scan")
# Each step in µm, then the extent it gives. Wide enough for mice and for wide-field scans.
PLAUSIBLE_STEP = ((1.0, 2000.0), (0.4, 20.0), (0.5, 100.0))
PLAUSIBLE_EXTENT = ((0.0, 30_000.0), (100.0, 15_000.0), (300.0, 40_000.0))
EYE_WORDS: dict[Eye, set[str]] = {
    "OD": {"od", "r", "re", "right", "right eye"},
    "OS": {"os", "l", "le", "left", "left eye"},
}


def parse_eye(word: str) -> Eye:
    for eye, words in EYE_WORDS.items():
        if word.strip().lower().replace(".", "") in words:
            return eye
    raise OctfluidError(f"the eye must be OD (right) or OS (left), got {word!r}")


@dataclass(frozen=True)
class Spacing:
    """Micrometres between B-scans, between depth samples and between A-scans."""

    bscan: float | None = None
    depth: float | None = None
    ascan: float | None = None
    origins: tuple[Origin, ...] = ("user", "user", "user")

    def __post_init__(self) -> None:
        for axis, step in zip(AXES, self.steps, strict=True):
            if step is not None and not (math.isfinite(step) and step > 0):
                raise OctfluidError(f"the {axis} spacing must be a positive number, got {step}")
        pairs = zip(self.steps, self.origins, strict=True)
        origins = tuple("unknown" if step is None else origin for step, origin in pairs)
        object.__setattr__(self, "origins", origins)

    @classmethod
    def of(cls, steps: "Spacing | Sequence[float | None] | None") -> "Spacing":
        """From three numbers, or two (depth, A-scan) for a single B-scan."""
        if isinstance(steps, Spacing):
            return steps
        values = [
            None if step is None else float(step) for step in ([] if steps is None else steps)
        ]
        if len(values) not in (0, 2, 3):
            raise OctfluidError(f"spacing needs 3 numbers (B-scan, depth, A-scan), got {steps}")
        bscan, depth, ascan = [None] * (3 - len(values)) + values
        return cls(bscan, depth, ascan)

    @classmethod
    def from_header(
        cls, steps: Sequence[float | None], origins: tuple[Origin, ...] = ("file",) * 3
    ) -> "Spacing":
        """Headers hold zero or NaN for 'not set', and single-precision noise."""
        bscan, depth, ascan = (
            float(f"{step:.6g}") if step and 0 < step < math.inf else None for step in steps
        )
        return cls(bscan, depth, ascan, origins)

    @property
    def steps(self) -> tuple[float | None, float | None, float | None]:
        return self.bscan, self.depth, self.ascan

    def implausibility(self, shape: Sequence[int]) -> str | None:
        for axis, step, count, (low, high), (least, most) in zip(
            AXES, self.steps, shape, PLAUSIBLE_STEP, PLAUSIBLE_EXTENT, strict=True
        ):
            if step is None or count == 1:
                continue
            if not (low <= step <= high and least <= step * count <= most):
                return f"a {axis} spacing of {step:g} µm spans {step * count / 1000:g} mm"
        if self.bscan and self.bscan == self.depth == self.ascan == 1:
            return "1 × 1 × 1 is a default, not a measurement"
        if self.ascan and self.origins[2] != "user" and abs(self.ascan * shape[2] - 1000) < 5:
            return "a width of exactly 1 mm is a converter's default"
        return None


@dataclass(frozen=True)
class Geometry:
    spacing: Spacing = field(default_factory=Spacing)
    pattern: Pattern = "volume"
    positions: tuple[float, ...] | None = None  # if uneven: µm, or steps without a spacing
    eye: Eye | None = None
    bscan_direction: Direction | None = None  # where a rising B-scan number leads
    ascan_direction: Direction | None = None
    affine: tuple[tuple[float, ...], ...] | None = None  # (A-scan, depth, B-scan) to RAS in mm

    def __post_init__(self) -> None:
        if self.pattern not in get_args(Pattern):
            raise OctfluidError(f"pattern must be one of {get_args(Pattern)}, got {self.pattern!r}")
        if self.eye is not None:
            object.__setattr__(self, "eye", parse_eye(self.eye))
        if self.positions is not None:
            if not (np.diff(self.positions) > 0).all():
                raise OctfluidError("the positions of the B-scans must rise")
            object.__setattr__(self, "positions", tuple(map(float, self.positions)))
        if self.affine is not None:
            object.__setattr__(self, "affine", tuple(tuple(map(float, r)) for r in self.affine))

    @property
    def pixel_area_mm2(self) -> float | None:
        _, depth, ascan = self.spacing.steps
        return depth * ascan / 1e6 if depth and ascan else None

    @property
    def has_volume(self) -> bool:
        return self.pattern == "volume" and all(self.spacing.steps)

    def bscan_positions(self, count: int) -> np.ndarray:
        """In µm, or in B-scans where the spacing is unknown."""
        if self.positions is not None:
            return np.array(self.positions) - self.positions[0]
        return np.arange(count) * (self.spacing.bscan or 1.0)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Geometry":
        return cls(**{**record, "spacing": Spacing(**record["spacing"])})


def even_or_uneven(positions_um: np.ndarray) -> tuple[float, tuple[float, ...] | None]:
    """The step of rising positions, and the positions themselves unless they are even."""
    gaps = np.diff(positions_um)
    even = np.linspace(positions_um[0], positions_um[-1], len(positions_um))
    if np.abs(positions_um - even).max() <= max(1.0, 0.02 * gaps.mean()):  # headers round to 1 µm
        return float(gaps.mean()), None
    return float(np.median(gaps)), tuple(positions_um - positions_um[0])


def direction_of(towards_left: float, towards_superior: float) -> Direction:
    """The body's axis within 15° of a vector on the fundus."""
    minor, major = sorted((abs(towards_left), abs(towards_superior)))
    if not minor < math.tan(math.radians(15)) * major:
        return "oblique"
    if abs(towards_left) == major:
        return "left" if towards_left > 0 else "right"
    return "superior" if towards_superior > 0 else "inferior"


def positions_from_numbers(numbers: Sequence[int]) -> tuple[float, ...] | None:
    """Positions in steps, where rising B-scan numbers such as 1, 2, 4 have gaps."""
    gaps = np.diff(numbers)
    if len(set(gaps)) < 2:
        return None
    if (gaps % gaps.min()).any() or gaps.sum() > 3 * len(numbers) * gaps.min():
        raise UnreadableError(
            "the B-scans' numbers have irregular gaps, so their places are unknown"
        )
    return tuple((np.array(numbers) - numbers[0]) / gaps.min())
