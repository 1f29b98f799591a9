"""Heidelberg .e2e: every series, through eyepy's record layouts.

The directory is walked here, because eyepy's own walk passes silently over a truncated file and
can loop for ever on a damaged one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from eyepy.io.he import e2e_format as layout

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Spacing
from octfluid.formats.heidelberg import EYES, PATTERNS, UM_PER_DEGREE, display_form
from octfluid.formats.raster import from_lines
from octfluid.formats.series import Series, require_bytes

FIRST_DIRECTORY, DIRECTORY_BYTES, ENTRY_BYTES, CONTAINER_BYTES, IMAGE_BYTES = 88, 52, 44, 60, 20
BSCAN_IMAGE = 35652097
INVALID = 1.99


def describe(paths: Sequence[Path]) -> list[Series]:
    (path,) = paths
    entries = defaultdict(list)
    with path.open("rb") as file:
        for entry in _entries(file, path.stat().st_size):
            entries[entry.patient_id, entry.study_id, entry.series_id].append(entry)
        found = [_series(path, file, entries[key]) for key in sorted(entries)]
    return [series for series in found if series]


def _entries(file: BinaryIO, size: int) -> Iterator[Any]:
    """Each directory names the one before it, and the next follows its last record."""

    def directory(at: int) -> Any:
        require_bytes(at + DIRECTORY_BYTES, size)
        file.seek(at)
        return layout.header_format.parse(file.read(DIRECTORY_BYTES))

    last = directory(FIRST_DIRECTORY - DIRECTORY_BYTES).current
    require_bytes(last, size)
    file.seek(FIRST_DIRECTORY)
    magic, waiting, seen = file.read(12), [last, FIRST_DIRECTORY], set()
    while waiting:
        at = waiting.pop()
        file.seek(at)
        if at in seen or file.read(12) != magic:
            continue
        seen.add(at)
        header = directory(at)
        require_bytes(at + DIRECTORY_BYTES + header.num_entries * ENTRY_BYTES, size)
        entries = layout.folderheader_format[header.num_entries].parse_stream(file)
        entries = [entry for entry in entries if entry.start >= entry.pos and entry.size]
        end = max((entry.start + CONTAINER_BYTES + entry.size for entry in entries), default=0)
        require_bytes(end, size)
        waiting += [header.prev, end]
        yield from entries


def _series(path: Path, file: BinaryIO, entries: list[Any]) -> Series | None:
    def content(source: BinaryIO, entry: Any, limit: int) -> bytes:
        source.seek(entry.start + CONTAINER_BYTES)
        return source.read(min(entry.size, limit))

    eye, facts, pictures = None, {}, {}
    for entry in entries:
        if entry.type == layout.TypesEnum.laterality:
            eye = EYES.get(content(file, entry, 15)[14:].decode("latin-1"))
        elif entry.type == layout.TypesEnum.bscanmeta:
            facts[entry.slice_id] = layout.type10004_format.parse(content(file, entry, 1024))
        elif entry.type == layout.TypesEnum.image:
            _, kind, values, rows, columns = np.frombuffer(content(file, entry, IMAGE_BYTES), "<u4")
            if kind == BSCAN_IMAGE:
                require_bytes(
                    IMAGE_BYTES + 2 * max(int(values), int(rows) * int(columns)), entry.size
                )
                pictures[entry.slice_id] = (entry, (int(rows), int(columns)))
    if not pictures:
        return None
    slices = sorted(pictures)
    if len({size for _, size in pictures.values()}) > 1 or not facts.keys() >= set(slices):
        raise UnreadableError("a series has B-scans of different sizes, or without a position")

    first, (rows, columns) = facts[slices[0]], pictures[slices[0]][1]
    lines = [[f.start_x, f.start_y, f.end_x, f.end_y] for f in map(facts.__getitem__, slices)]
    lines_um = UM_PER_DEGREE * np.array(lines)
    pattern = PATTERNS.get(first.scan_pattern, "volume")
    length = np.hypot(*(lines_um[0, 2:] - lines_um[0, :2]))
    if pattern == "circle":  # the line runs from the circle's rim to its centre
        length *= 2 * np.pi
    spacing = Spacing.from_header(
        [None, 1000 * first.scale_y, length / columns], ("estimated", "file", "estimated")
    )
    geometry, order = from_lines(Geometry(spacing, pattern, eye=eye), lines_um)

    def load() -> np.ndarray:
        pixels = np.empty((len(slices), rows, columns), np.float32)
        with path.open("rb") as source:
            for bscan, index in zip(pixels, order, strict=True):
                record = content(source, pictures[slices[index]][0], IMAGE_BYTES + 2 * bscan.size)
                bscan[:] = display_form(layout.type1073741824_format.parse(record).data, INVALID)
        return pixels

    day = first.acquisitionTime[:10]
    return Series(
        (len(slices), rows, columns), load, (path,), geometry, day if day > "1980" else None
    )
