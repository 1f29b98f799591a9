"""DICOM Ophthalmic Tomography: one multi-frame file, or a file a frame.

No element that holds identity is touched, so pydicom never decodes one.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import OphthalmicTomographyImageStorage

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Spacing, direction_of, positions_from_numbers
from octfluid.core.scan import check_size
from octfluid.formats.heidelberg import EYES
from octfluid.formats.images import to_grey
from octfluid.formats.raster import as_pattern, from_lines, order_along, with_positions
from octfluid.formats.series import Series, require_bytes

ZEISS_ADVICE = (
    "this is Zeiss's private DICOM, whose pixels are scrambled. Export standard DICOM (Ophthalmic "
    "Tomography) or the B-scans as grey images instead"
)


@dataclass(frozen=True)
class Frame:
    path: Path
    header: Dataset
    index: int

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from this frame's functional groups, the shared ones, or the top level."""
        per_frame = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        places = [g[group][0] for g in (*per_frame[self.index :][:1], *shared) if g.get(group)]
        return next((p.get(keyword) for p in (*places, self.header) if p.get(keyword)), None)


def read_header(path: Path) -> Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def is_tomography(header: Dataset) -> bool:
    tomography = header.get("SOPClassUID") == OphthalmicTomographyImageStorage
    return (tomography or header.get("Modality") == "OPT") and "Rows" in header


def is_zeiss(header: Dataset) -> bool:
    return "zeiss" in str(header.get("Manufacturer", "")).lower()


def group_series(headers: dict[Path, Dataset]) -> list[list[Path]]:
    """Files of one frame join their series. A multi-frame file stands alone."""
    groups = defaultdict(list)
    for path, header in headers.items():
        key = (
            header.get("SeriesInstanceUID"),
            header.Rows,
            header.Columns,
            _eye(Frame(path, header, 0)),
        )
        whole = header.get("ConcatenationUID") or path
        groups[key if key[0] and _frame_count(header) == 1 else whole].append(path)
    return list(groups.values())


def describe(paths: Sequence[Path]) -> list[Series]:
    frames, geometry, warnings = ordered_frames(paths)
    header = frames[0].header
    shape = (len(frames), int(header.Rows), int(header.Columns))

    def load() -> np.ndarray:
        arrays = {path: _pixels(path) for path in paths}
        return np.stack([arrays[frame.path][frame.index] for frame in frames])

    names = ("AcquisitionDateTime", "AcquisitionDate", "ContentDate", "StudyDate")
    stamps = (re.match(r"(\d{4})(\d\d)(\d\d)", str(header.get(name, ""))) for name in names)
    day = next(("-".join(stamp.groups()) for stamp in stamps if stamp), None)
    return [Series(shape, load, tuple(paths), geometry, day, warnings)]


def ordered_frames(paths: Sequence[Path]) -> tuple[list[Frame], Geometry, tuple[str, ...]]:
    frames = [frame for path in paths for frame in _frames(path)]
    frames.sort(key=lambda frame: int(frame.header.get("InstanceNumber") or 0))
    first, measures = frames[0], "PixelMeasuresSequence"
    pixel_spacings = {tuple(frame.get(measures, "PixelSpacing") or (0, 0)) for frame in frames}
    if np.ptp(list(pixel_spacings), axis=0).max() > 1e-5:
        raise UnreadableError("the frames differ in pixel spacing")
    stated = first.get(measures, "SpacingBetweenSlices") or first.get(measures, "SliceThickness")
    spacing = Spacing.from_header(
        [1000 * abs(float(mm)) for mm in (stated or 0, *min(pixel_spacings))]
    )
    geometry, order = _place(frames, Geometry(spacing, eye=_eye(first)))

    warnings, step = [], geometry.spacing.bscan
    if step and spacing.bscan and abs(step / spacing.bscan - 1) > 0.05:
        warnings.append(
            f"The header's slice spacing is {spacing.bscan:g} µm, but its frames lie {step:g} µm "
            "apart. Their positions were used."
        )
    return [frames[index] for index in order], geometry, tuple(warnings)


def _frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _frames(path: Path) -> list[Frame]:
    header = read_header(path)
    if not is_tomography(header):
        other = "this DICOM file is not an Ophthalmic Tomography image"
        raise UnreadableError(ZEISS_ADVICE if is_zeiss(header) else other)
    count, syntax = _frame_count(header), header.file_meta.TransferSyntaxUID
    check_size((count, header.Rows, header.Columns))
    packed = not syntax.is_transfer_syntax or syntax.is_compressed or syntax.is_deflated
    frame_bytes = 16 if packed else header.Rows * header.Columns * header.BitsAllocated // 8
    require_bytes(count * frame_bytes, path.stat().st_size)
    return [Frame(path, header, index) for index in range(count)]


def _eye(frame: Frame) -> Any:
    keywords = ("ImageLaterality", "FrameLaterality", "Laterality")
    eyes = {EYES.get(str(frame.get("FrameAnatomySequence", word))) for word in keywords} - {None}
    return eyes.pop() if len(eyes) == 1 else None


def _place(frames: list[Frame], geometry: Geometry) -> tuple[Geometry, np.ndarray]:
    """By plane positions; else by lines on the localizer; else by the frames' numbers."""
    location = "OphthalmicFrameLocationSequence"
    as_stored = np.arange(len(frames))
    if frames[0].get(location, "OphthalmicImageOrientation") == "NONLINEAR":
        return as_pattern(geometry, "circle"), as_stored
    corners = [frame.get("PlanePositionSequence", "ImagePositionPatient") for frame in frames]
    axes = [frame.get("PlaneOrientationSequence", "ImageOrientationPatient") for frame in frames]
    if all(corners) and all(axes) and np.ptp(np.hstack([corners, axes]), axis=0).any():
        return _from_planes(geometry, np.array(corners, float), np.array(axes, float))

    lines = [frame.get(location, "ReferenceCoordinates") for frame in frames]
    if all(line and len(line) == 4 for line in lines):
        xy = np.array(lines, float)[:, [1, 0, 3, 2]]  # stored as row, column
        length = np.hypot(*(xy[0, 2:] - xy[0, :2]))
        if length and geometry.spacing.ascan:
            return _from_localizer(
                geometry, xy * geometry.spacing.ascan * frames[0].header.Columns / length
            )
    numbers = [int(frame.header.get("InstanceNumber") or 0) for frame in frames]
    if len({frame.path for frame in frames}) == len(frames) > 1:
        if len(set(numbers)) < len(numbers):
            raise UnreadableError("the files have neither positions nor numbers of their own")
        if steps := positions_from_numbers(numbers):
            positions = tuple(np.array(steps) * (geometry.spacing.bscan or 1))
            geometry = replace(geometry, positions=positions)
    return geometry, as_stored


def _from_localizer(geometry: Geometry, lines_um: np.ndarray) -> tuple[Geometry, np.ndarray]:
    """The localizer's scale is only inferred, so a stated spacing that is close to it wins."""
    placed, order = from_lines(geometry, lines_um)
    stated, step = geometry.spacing.bscan, placed.spacing.bscan
    if step is None:
        return placed, order
    if stated and abs(step / stated - 1) < 0.1:
        positions = placed.positions and tuple(np.array(placed.positions) * stated / step)
        return replace(placed, spacing=geometry.spacing, positions=positions), order
    spacing = replace(placed.spacing, origins=("estimated", "file", "file"))
    return replace(placed, spacing=spacing), order


def _from_planes(
    geometry: Geometry, corners: np.ndarray, axes: np.ndarray
) -> tuple[Geometry, np.ndarray]:
    along, down = axes[0, :3], axes[0, 3:]
    if (axes[:, :3] @ along).min() < np.cos(np.radians(3)):
        return as_pattern(geometry, "radial"), np.arange(len(axes))
    across = np.cross(along, down)
    order = order_along(corners @ across)
    offsets = (corners @ across)[order]
    across *= np.sign(offsets[-1] - offsets[0])
    geometry = with_positions(geometry, 1000 * offsets)
    if down[1] > 0.9:  # depth runs to the back of the head, so these are the patient's real axes
        geometry = replace(
            geometry,
            ascan_direction=direction_of(along[0], along[2]),
            bscan_direction=direction_of(across[0], across[2]),
        )
    if geometry.has_volume:
        affine = np.eye(4)
        steps_mm = np.array(geometry.spacing.steps[::-1], float) / 1000
        affine[:3] = np.column_stack(
            [np.array([along, down, across]).T * steps_mm, corners[order[0]]]
        )
        affine[:2] *= -1  # from LPS to RAS
        geometry = replace(geometry, affine=tuple(map(tuple, affine)))
    return geometry, order


def _pixels(path: Path) -> np.ndarray:
    dataset = pydicom.dcmread(path)
    try:
        pixels = dataset.pixel_array
    except Exception:
        if is_zeiss(dataset):
            raise UnreadableError(ZEISS_ADVICE) from None
        raise UnreadableError(
            "the pixels are truncated, or compressed in a way that is not read. Export them "
            "uncompressed or as JPEG 2000"
        ) from None
    pixels = pixels.reshape(_frame_count(dataset), dataset.Rows, dataset.Columns, -1)
    return to_grey(pixels)
