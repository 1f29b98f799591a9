"""An OCT scan: pixels with their geometry, and nothing of the patient's identity."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.geometry import Geometry, Spacing, parse_eye

MAX_VOXELS = 2**30
MAX_BSCANS = 4096
MAX_BSCAN_PIXELS = 2**25


def check_size(shape: Sequence[int]) -> None:
    """Refuse a (B-scan, depth, A-scan) size before any memory is taken for it."""
    bscans, rows, columns = map(int, shape)
    size = f"{bscans} × {rows} × {columns}"
    if min(shape) < 1:
        raise UnreadableError(f"a size of {size} holds no pixels")
    if bscans > MAX_BSCANS or rows * columns > min(MAX_BSCAN_PIXELS, MAX_VOXELS / bscans):
        raise UnreadableError(
            f"{size} is over the limit of {MAX_BSCANS:,} B-scans, {MAX_BSCAN_PIXELS:,} pixels a "
            f"B-scan and {MAX_VOXELS:,} in all"
        )


def grey_limits(pixels: np.ndarray) -> tuple[float, float]:
    low, high = float(np.fmin.reduce(pixels, None)), float(np.fmax.reduce(pixels, None))
    if np.isinf([low, high]).any():  # as the logarithm of a zero leaves it
        return grey_limits(np.where(np.isinf(pixels), np.nan, pixels))
    return low, high


def stretch(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """To 0..255. NaN becomes white, like the padding of an export."""
    gain = 255 / (high - low) if high > low else 0
    # Just over a half, so that exact ties round alike from integers and from floats.
    stretched = (pixels - np.float32(low)) * np.float32(gain) + np.float32(0.5005)
    return np.fmin(stretched.clip(0), 255).astype(np.uint8)


def array_hash(volume: np.ndarray) -> str:
    digest = hashlib.sha256(str(volume.shape).encode())
    for bscan in volume:
        digest.update(np.ascontiguousarray(bscan).data)
    return digest.hexdigest()


@dataclass(frozen=True, init=False, eq=False)
class Scan:
    """Pixels as (B-scan, depth, A-scan); a 2-D array is one B-scan.

    `spacing` is in µm in the same order, and replaces that of `geometry`. Giving `eye` also
    states that the B-scans are horizontal and not mirrored, unless `geometry` knows better.
    """

    pixels: np.ndarray
    geometry: Geometry
    date: str | None  # of the examination, as YYYY-MM-DD
    warnings: tuple[str, ...]

    def __init__(
        self,
        array: ArrayLike,
        spacing: Spacing | Sequence[float | None] | None = None,
        *,
        eye: str | None = None,
        geometry: Geometry | None = None,
        date: str | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        pixels = np.asarray(array)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "uif":
            raise OctfluidError(
                "a scan is a 2-D or 3-D array of numbers (B-scan, depth, A-scan), got "
                f"{pixels.dtype} of shape {pixels.shape}"
            )
        if pixels.ndim == 3 and pixels.shape[2] in (3, 4):
            raise OctfluidError("the array looks like a colour picture: give one grey channel")
        pixels = pixels[None] if pixels.ndim == 2 else pixels.view()
        pixels.flags.writeable = False
        check_size(pixels.shape)
        geometry, notes = settle(geometry or Geometry(), spacing, eye, pixels.shape)
        object.__setattr__(self, "pixels", pixels)
        object.__setattr__(self, "geometry", geometry)
        object.__setattr__(self, "date", date)
        object.__setattr__(self, "warnings", (*warnings, *notes))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def spacing(self) -> Spacing:
        return self.geometry.spacing

    @cached_property
    def display(self) -> np.ndarray:
        """8-bit pixels, as pictures and result folders hold them."""
        if self.pixels.dtype == np.uint8:
            return self.pixels
        display = np.empty(self.shape, np.uint8)
        limits = grey_limits(self.pixels)
        for index, bscan in enumerate(self.pixels):
            display[index] = stretch(bscan, *limits)
        return display

    @cached_property
    def sha256(self) -> str:
        """Of the display pixels alone, which ties a correction to its scan."""
        return array_hash(self.display)

    def with_(
        self, spacing: Spacing | Sequence[float | None] | None = None, eye: str | None = None
    ) -> "Scan":
        """The same scan with the user's spacing or eye."""
        kept = [note for note in self.warnings if spacing is None or "--spacing" not in note]
        return Scan(
            self.pixels, spacing, eye=eye, geometry=self.geometry, date=self.date, warnings=kept
        )


def settle(
    geometry: Geometry,
    spacing: Spacing | Sequence[float | None] | None,
    eye: str | None,
    shape: tuple[int, ...],
) -> tuple[Geometry, list[str]]:
    """Lay the user's facts over the file's, and drop a spacing that no eye could have."""
    if geometry.positions is not None and len(geometry.positions) != shape[0]:
        raise OctfluidError(f"{len(geometry.positions)} positions for {shape[0]} B-scans")
    if eye is not None:
        if geometry.eye not in (None, parse_eye(eye)):
            raise OctfluidError(f"the file says that the eye is {geometry.eye}, not {eye}")
        geometry = replace(
            geometry, eye=parse_eye(eye), ascan_direction=geometry.ascan_direction or "left"
        )
    if spacing is not None:
        geometry = _respace(geometry, Spacing.of(spacing))
    if shape[0] == 1 and geometry.pattern == "volume":
        geometry = replace(geometry, pattern="line")
    if fault := geometry.spacing.implausibility(shape):
        note = f"The spacing is not plausible and was not used: {fault}. Give --spacing in µm."
        return _respace(geometry, Spacing()), [note]
    return geometry, []


def _respace(geometry: Geometry, spacing: Spacing) -> Geometry:
    """Uneven positions keep their proportions."""
    positions = geometry.positions
    if positions is not None:
        scale = (spacing.bscan or 1.0) / (geometry.spacing.bscan or 1.0)
        positions = tuple(position * scale for position in positions)
    return replace(geometry, spacing=spacing, positions=positions, affine=None)
