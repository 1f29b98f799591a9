"""Heidelberg .vol.

eyepy's reader decodes the patient's ID as ASCII and stops at an umlaut, so the fixed layout is
read here, stepping over the identity. The tests hold the two readers against each other.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Spacing
from octfluid.core.scan import check_size
from octfluid.formats.heidelberg import EYES, PATTERNS, display_form, windows_date
from octfluid.formats.raster import from_lines
from octfluid.formats.series import Series, require_bytes

HEADER_BYTES = 2048
HEADER = struct.Struct("<12x 3I 3d 2I 28x 4s Q i")
BSCAN_HEADER = struct.Struct("<12x I 4d")


def describe(paths: Sequence[Path]) -> list[Series]:
    (path,) = paths
    size = path.stat().st_size
    require_bytes(HEADER_BYTES, size)
    with path.open("rb") as file:
        columns, count, rows, *header = HEADER.unpack(file.read(HEADER.size))
        ascan_mm, bscan_mm, depth_mm, fundus_width, fundus_height, eye, time, pattern = header
        check_size((count, rows, columns))
        at, pixel_bytes = HEADER_BYTES + fundus_width * fundus_height, 4 * rows * columns
        require_bytes(at + count * pixel_bytes, size)
        offsets, lines = [], []
        for _ in range(count):
            require_bytes(at + BSCAN_HEADER.size, size)
            file.seek(at)
            header_bytes, *line = BSCAN_HEADER.unpack(file.read(BSCAN_HEADER.size))
            if header_bytes < 256:
                raise UnreadableError("a B-scan's header is damaged")
            offsets.append(at + header_bytes)
            lines.append([1000 * coordinate for coordinate in line])
            at += header_bytes + pixel_bytes
        require_bytes(at, size)

    geometry = Geometry(
        Spacing.from_header([1000 * bscan_mm, 1000 * depth_mm, 1000 * ascan_mm]),
        PATTERNS.get(pattern, "volume"),
        eye=EYES.get(eye.strip(b"\0 ").decode("latin-1")),
    )
    geometry, order = from_lines(geometry, np.array(lines))

    def load() -> np.ndarray:
        pixels = np.empty((count, rows, columns), np.float32)
        for bscan, index in zip(pixels, order, strict=True):
            linear = np.fromfile(path, "<f4", rows * columns, offset=offsets[index])
            bscan[:] = display_form(linear.reshape(rows, columns))
        return pixels

    return [Series((count, rows, columns), load, (path,), geometry, windows_date(time))]
