"""Slabs of retina that the B-scans stand for, and the ETDRS grid laid over them."""

from dataclasses import dataclass

import numpy as np

from octfluid.core.geometry import Direction, Geometry
from octfluid.measurement.figures import Amount, Zone

RADII_UM = (500, 1500, 3000)
SLICE_UM = 15  # slabs are cut this fine, so a zone's border may run through one
OPPOSITE = {"superior": "inferior", "inferior": "superior", "left": "right", "right": "left"}
MIN_SCANNED_FOR_THICKNESS = 0.5


@dataclass(frozen=True)
class Slabs:
    """Each readable B-scan reaches halfway to the next, and half a step past the ends."""

    bscans: np.ndarray
    positions: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, geometry: Geometry, readable: np.ndarray) -> "Slabs":
        positions = geometry.bscan_positions(len(readable))[readable]
        half = (geometry.spacing.bscan or 1.0) / 2
        middles = (positions[1:] + positions[:-1]) / 2
        edges = np.concatenate([[positions[0] - half], middles, [positions[-1] + half]])
        return cls(np.flatnonzero(readable), positions, edges)

    def widths(self, count: int) -> np.ndarray:
        widths = np.zeros(count)
        widths[self.bscans] = np.diff(self.edges)
        return widths

    def slices(self, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each thin slice's B-scan, position and width, and whether it is within a step of it."""
        widths = np.diff(self.edges)
        counts = np.ceil(widths / SLICE_UM).astype(int)
        thin = np.repeat(widths / counts, counts)
        at = self.edges[0] + np.cumsum(thin) - thin / 2
        near = np.abs(at - np.repeat(self.positions, counts)) <= step
        return np.repeat(self.bscans, counts), at, thin, near


def side_names(geometry: Geometry) -> tuple[str, str, str, str]:
    """Names for the sides of the first and last B-scan, and the first and last A-scan."""

    def ends(direction: Direction | None, neutral: tuple[str, str]) -> tuple[str, str]:
        if direction in ("superior", "inferior"):
            return OPPOSITE[direction], direction
        if direction in ("left", "right") and geometry.eye:
            towards_nose = (direction == "left") == (geometry.eye == "OD")
            return ("temporal", "nasal") if towards_nose else ("nasal", "temporal")
        return neutral

    return (
        *ends(geometry.bscan_direction, ("first_bscans", "last_bscans")),
        *ends(geometry.ascan_direction, ("image_left", "image_right")),
    )


def measure_zones(
    heights: dict[str, np.ndarray],
    thickness_um: np.ndarray,
    geometry: Geometry,
    slabs: Slabs,
    centre: tuple[float, float],
) -> tuple[dict[str, Zone], dict[str, Zone]]:
    """The nine zones and the three circles. `heights` are (value low high, B-scan, A-scan) px."""
    step, depth, lateral = (float(step or 0) for step in geometry.spacing.steps)
    count, columns = thickness_um.shape
    bscans, at, widths, near = slabs.slices(step)
    y = (at - np.interp(centre[0], np.arange(count), geometry.bscan_positions(count)))[:, None]
    x = ((np.arange(columns) - centre[1]) * lateral)[None, :]
    ring = np.searchsorted(RADII_UM, np.hypot(x, y))
    side = np.where(np.abs(y) > np.abs(x), y > 0, 2 + (x > 0))
    zone = np.where(ring == 0, 0, np.minimum(4 * ring - 3 + side, 9)).ravel()

    def by_zone(values: np.ndarray) -> np.ndarray:
        """The integral over each zone's area in µm², of a value for each slice and A-scan."""
        return np.bincount(zone, (values * (widths * lateral)[:, None]).ravel(), 10)[:9]

    seen = np.isfinite(thickness_um[bscans]) & near[:, None]
    scanned, tissue = by_zone(seen), by_zone(np.where(seen, thickness_um[bscans], 0))
    nl = {
        kind: np.array([by_zone(bound[bscans]) for bound in bounds]) * depth / 1e6
        for kind, bounds in heights.items()
    }
    discs = np.pi * np.square(RADII_UM)
    areas = np.concatenate([discs[:1], np.repeat(np.diff(discs) / 4, 4)])

    def summary(members: slice) -> Zone:
        share = float(scanned[members].sum() / areas[members].sum())
        amounts = {kind: Amount(*map(float, v[:, members].sum(1))) for kind, v in nl.items()}
        holds_fluid = any(amount.high for amount in amounts.values())
        thickness = None
        if share >= MIN_SCANNED_FOR_THICKNESS:
            thickness = float(tissue[members].sum() / scanned[members].sum())
        # The grid of slices misses a circle's area by a few thousandths.
        share = 1.0 if share > 0.99 else round(share, 3)
        return Zone(share, amounts if share or holds_fluid else {}, thickness)

    sides = side_names(geometry)
    names = ["centre"] + [f"{band}_{side}" for band in ("inner", "outer") for side in sides]
    zones = {name: summary(slice(index, index + 1)) for index, name in enumerate(names)}
    circles = {f"{mm}mm": summary(slice(0, stop)) for mm, stop in ((1, 1), (3, 5), (6, 9))}
    return zones, circles
