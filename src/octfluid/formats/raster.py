"""The geometry of B-scans from where they start and end on the fundus picture."""

from dataclasses import replace

import numpy as np

from octfluid.core.geometry import Geometry, Pattern, Spacing, direction_of, even_or_uneven


def order_along(offsets: np.ndarray) -> np.ndarray:
    """The file's own order if it runs one way, so that masks match it; otherwise rising."""
    gaps = np.diff(offsets)
    return np.arange(len(offsets)) if (gaps < 0).all() else np.argsort(offsets, kind="stable")


def with_positions(geometry: Geometry, offsets_um: np.ndarray) -> Geometry:
    """`offsets_um` are in scan order. B-scans repeated at one place make no volume."""
    distances = np.abs(offsets_um - offsets_um[0])
    if len(distances) < 2 or np.diff(distances).min() < 0.5:
        return as_pattern(geometry, "line")
    step, positions = even_or_uneven(distances)
    spacing = geometry.spacing
    origins = (spacing.origins[2] if spacing.ascan else "file", *spacing.origins[1:])
    # Stored positions are rounded more coarsely than a stated step that agrees with them.
    if not (spacing.bscan and abs(spacing.bscan / step - 1) < 0.005):
        spacing = Spacing.from_header((step, spacing.depth, spacing.ascan), origins)
    return replace(geometry, spacing=spacing, positions=positions)


def as_pattern(geometry: Geometry, pattern: Pattern) -> Geometry:
    return replace(geometry, pattern=pattern, spacing=replace(geometry.spacing, bscan=None))


def from_lines(geometry: Geometry, lines_um: np.ndarray) -> tuple[Geometry, np.ndarray]:
    """The geometry and the B-scans' order. Each line is x0, y0, x1, y1, with y running down."""
    as_stored = np.arange(len(lines_um))
    starts, along = lines_um[:, :2], lines_um[:, 2:] - lines_um[:, :2]
    lengths = np.hypot(*along.T)
    if geometry.pattern != "volume":
        return as_pattern(geometry, geometry.pattern), as_stored
    if not (np.isfinite(lines_um).all() and lengths.all()):
        return geometry, as_stored
    along = along / lengths[:, None]
    if (along @ along[0]).min() < np.cos(np.radians(3)):
        return as_pattern(geometry, "radial"), as_stored

    across = np.array([along[0, 1], -along[0, 0]])
    order = order_along(starts @ across)
    offsets = (starts @ across)[order]
    across *= np.sign(offsets[-1] - offsets[0])
    # On a fundus picture, right is the patient's left.
    geometry = replace(
        geometry,
        ascan_direction=direction_of(along[0, 0], -along[0, 1]),
        bscan_direction=direction_of(across[0], -across[1]),
    )
    return with_positions(geometry, offsets), order
