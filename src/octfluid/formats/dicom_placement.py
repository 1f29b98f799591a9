"""Where the frames of a DICOM series lie.

A header may say so three times: by the frames' planes in the patient, by their lines on the
localizer, and by a slice spacing. Writers invent one or another, so the three are compared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import LPS_TO_RAS, UM_PER_MM, Direction, Geometry, Spacing, as_matrix
from octfluid.core.scan import SPACING_OPTION
from octfluid.formats.dicom_header import Frame
from octfluid.formats.placeholders import is_default_step
from octfluid.formats.raster import (
    Placement,
    are_coordinates,
    are_parallel,
    as_pattern,
    direction_of,
    from_lines,
    from_offsets,
    positions_from_numbers,
)

SAME_SPACING_MM = 1e-5
STATED_STEP_SHARE = 0.05  # a stated step that differs by more from the frames' is named
LOCALIZER_SHARE = 0.1  # the localizer's scale is only inferred, so it may be this far out
BACKWARDS = 0.9  # the cosine from which depth counts as running to the back of the head
OPPOSITES: Mapping[Direction | None, Direction] = {
    "superior": "inferior",
    "inferior": "superior",
    "left": "right",
    "right": "left",
}
CONTRADICTION = "The frames' plane positions contradict their lines on the localizer"


def stated_spacing(frames: Sequence[Frame]) -> Spacing:
    """The spacing that the header gives in so many words."""
    in_plane = [frame.pixel_spacing_mm for frame in frames if frame.pixel_spacing_mm] or [(0, 0)]
    if np.ptp(in_plane, axis=0).max() > SAME_SPACING_MM:
        raise UnreadableError("the frames differ in pixel spacing")
    return Spacing.from_header([UM_PER_MM * mm for mm in (frames[0].slice_step_mm, *in_plane[0])])


def place(frames: Sequence[Frame], stated: Geometry, columns: int) -> Placement:
    """Place frames by their planes; else by their lines; else by their files' numbers.

    Parameters
    ----------
    frames : sequence of Frame
        In the order of their instance numbers.
    stated : Geometry
        With the header's own spacing and scan pattern.
    columns : int
        A-scans in a frame.

    Returns
    -------
    Placement
    """
    curved = [frame.orientation == "NONLINEAR" for frame in frames]
    if any(curved):
        pattern = as_pattern(stated, "circle" if all(curved) else "radial")
        return Placement.as_stored(pattern, len(frames))
    if stated.pattern != "volume":
        return Placement.as_stored(as_pattern(stated, stated.pattern), len(frames))
    by_planes, by_lines = _by_planes(frames, stated), _by_lines(frames, stated, columns)
    if by_planes and by_lines:
        placed = _reconcile(by_planes, by_lines)
    else:
        placed = by_planes or by_lines or _by_numbers(frames, stated)

    said, step = stated.spacing.bscan, placed.geometry.spacing.bscan
    if said and step and not is_default_step(step) and abs(step / said - 1) > STATED_STEP_SHARE:
        return _warn(
            placed,
            f"The header's slice spacing is {said:g} µm, but its frames lie {step:g} µm apart. "
            "Their positions were used.",
        )
    return placed


def _warn(placed: Placement, warning: str) -> Placement:
    return replace(placed, warnings=(*placed.warnings, warning))


def _reconcile(by_planes: Placement, by_lines: Placement) -> Placement:
    """What the two disagree on is unknown, unless the planes are plainly made up."""
    planes, lines = by_planes.geometry, by_lines.geometry
    if planes.pattern != lines.pattern:
        if lines.pattern == "line":  # every frame was given the same line, which says nothing
            return _warn(by_planes, f"{CONTRADICTION}, which are all alike. The planes were used.")
        other = by_lines if planes.pattern in ("volume", "line") else by_planes
        return _warn(other, f"{CONTRADICTION}. It was read as a {other.geometry.pattern} scan.")
    if planes.pattern != "volume":
        return by_planes
    if is_default_step(planes.spacing.bscan):
        return _warn(by_lines, f"{CONTRADICTION}, and are a converter's 1 mm. The lines were used.")

    placed = by_planes
    step, other_step = planes.spacing.bscan or 0, lines.spacing.bscan or 0
    in_order = by_planes.order.tolist() in (by_lines.order.tolist(), by_lines.order[::-1].tolist())
    if not in_order or abs(other_step - step) > LOCALIZER_SHARE * step:
        planes = planes.with_spacing(replace(planes.spacing, bscan=None))
        how = f"{step:g} against {other_step:g} µm apart" if in_order else "in another order"
        placed = _warn(
            placed,
            f"{CONTRADICTION} ({how}), so the B-scan spacing is unknown. Give the true spacing "
            f"with {SPACING_OPTION} B,D,A.",
        )
    by_lines_runs = lines.bscan_direction
    if by_planes.order[0] != by_lines.order[0]:
        by_lines_runs = OPPOSITES.get(by_lines_runs, by_lines_runs)
    bscans = {planes.bscan_direction, by_lines_runs} - {None}
    ascans = {planes.ascan_direction, lines.ascan_direction} - {None}
    if len(bscans) > 1 or len(ascans) > 1:
        placed = _warn(placed, f"{CONTRADICTION} in direction, so some zones lack their names.")
    planes = replace(
        planes,
        bscan_direction=bscans.pop() if in_order and len(bscans) == 1 else None,
        ascan_direction=ascans.pop() if len(ascans) == 1 else None,
    )
    return replace(placed, geometry=planes)


def _by_planes(frames: Sequence[Frame], geometry: Geometry) -> Placement | None:
    """None if the planes are absent, or all the same."""
    if not all(frame.corner_mm and frame.axes for frame in frames):
        return None
    corners, axes = np.array([f.corner_mm for f in frames]), np.array([f.axes for f in frames])
    along, down = axes[0, :3], axes[0, 3:]
    across = np.cross(along, down)
    planes = np.hstack([corners, axes])
    is_orthonormal = np.allclose(np.linalg.norm([along, down, across], axis=1), 1, atol=0.01)
    if not (are_coordinates(planes) and is_orthonormal and np.ptp(planes, axis=0).any()):
        return None
    if not are_parallel(axes[:, :3]):
        return Placement.as_stored(as_pattern(geometry, "radial"), len(frames))

    offsets = corners @ across
    placed = from_offsets(geometry, UM_PER_MM * offsets)
    geometry, first, last = placed.geometry, placed.order[0], placed.order[-1]
    across *= np.sign(offsets[last] - offsets[first])
    if down[1] > BACKWARDS:  # so these are the patient's real axes
        geometry = replace(geometry, ascan_direction=direction_of(along[0], along[2]))
        if geometry.pattern == "volume":
            geometry = replace(geometry, bscan_direction=direction_of(across[0], across[2]))
    if geometry.has_volume:
        steps_mm = np.array(geometry.spacing.steps[::-1], float) / UM_PER_MM
        affine = np.eye(4)
        affine[:3] = np.column_stack([np.array([along, down, across]).T * steps_mm, corners[first]])
        geometry = replace(geometry, affine=as_matrix(LPS_TO_RAS @ affine))
    return replace(placed, geometry=geometry)


def _by_lines(frames: Sequence[Frame], geometry: Geometry, columns: int) -> Placement | None:
    """The localizer's scale is inferred from a line's length, so a stated step near it wins."""
    if not (geometry.spacing.ascan and all(len(frame.line) == 4 for frame in frames)):
        return None
    lines = np.array([frame.line for frame in frames])[:, [1, 0, 3, 2]]  # stored as row, column
    lengths = np.hypot(*(lines[:, 2:] - lines[:, :2]).T)
    lines_um = lines * geometry.spacing.ascan * columns / lengths[0]
    if not (are_coordinates(lines_um) and lengths.all()):
        return None
    placed = from_lines(geometry, lines_um)
    said, found = geometry.spacing.bscan, placed.geometry.spacing
    if found.bscan is None:
        return placed
    if said and abs(found.bscan / said - 1) < LOCALIZER_SHARE:
        return replace(placed, geometry=placed.geometry.with_spacing(geometry.spacing))
    estimated = replace(found, origins=("estimated", "file", "file"))
    return replace(placed, geometry=placed.geometry.with_spacing(estimated))


def _by_numbers(frames: Sequence[Frame], geometry: Geometry) -> Placement:
    """Frames of one file follow each other. Between files, a gap in the numbers is a B-scan."""
    numbers = [frame.instance_number for frame in frames]
    if len({frame.path for frame in frames}) == len(frames) > 1:
        if len(set(numbers)) < len(numbers):
            raise UnreadableError("the files have neither positions nor numbers of their own")
        if steps := positions_from_numbers(numbers):
            positions = tuple(np.array(steps) * (geometry.spacing.bscan or 1))
            geometry = replace(geometry, positions=positions)
    return Placement.as_stored(geometry, len(frames))
