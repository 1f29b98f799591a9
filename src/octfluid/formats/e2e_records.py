"""The container of a Heidelberg .e2e file: a chain of directories that list records.

The layout is that of LibE2E, eyepy and OCT-Converter, since Heidelberg publishes none.
"""

import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

from octfluid.core.errors import UnreadableError
from octfluid.formats.series import read_bytes, read_struct

# Some exports start with a prefix, and their offsets count from its end.
PREFIX, PREFIX_BYTES = b"E2EMultipleVolumeFile", 64
FILE_MAGIC, DIRECTORY_MAGIC, RECORD_MAGIC = b"CMDb", b"MDbDir", b"MDbData"
FILE_HEADER_BYTES, RECORD_HEADER_BYTES = 36, 60
DIRECTORY = struct.Struct("<36x 3I 4x")  # its entries; the last directory; the one before it
# The entry's own offset; the record's offset and size; patient, study, series, slice; the type.
ENTRY = struct.Struct("<3I 4x 4i 4x I 4x")
MAX_ENTRIES = 2_000_000  # some 50 a B-scan are usual


@dataclass(frozen=True)
class Record:
    """One entry of a directory."""

    series: tuple[int, int, int]  # the database's numbers for the patient, the study and the series
    slice: int
    type: int
    offset: int  # of the body, in the file
    size: int
    is_present: bool  # False for a dangling entry, whose record is not in the file

    def read(self, file: BinaryIO, layout: struct.Struct) -> tuple[Any, ...] | None:
        """The fields at the start of the body, or None if the record is too short or absent."""
        if not self.is_present or self.size < layout.size:
            return None
        return read_struct(file, self.offset, layout)


@dataclass(frozen=True)
class Contents:
    """All the records that a file lists, and whether the file has lost its end."""

    records: tuple[Record, ...]
    is_truncated: bool


def read_contents(file: BinaryIO) -> Contents:
    """Walk the directories.

    The main directory names the last one, and each names the one before it. Each also follows the
    last record of the one before, which finds those of a file that has lost its end.
    """
    size = file.seek(0, 2)
    base = PREFIX_BYTES if _starts_with(file, 0, PREFIX) else 0
    if not _starts_with(file, base, FILE_MAGIC):
        raise UnreadableError("it is not a Heidelberg .e2e file")
    _, last, _ = read_struct(file, base + FILE_HEADER_BYTES, DIRECTORY)
    is_truncated = base + last + DIRECTORY.size > size

    records: list[Record] = []
    waiting, seen, listed = [base + last, base + FILE_HEADER_BYTES + DIRECTORY.size], set(), 0
    while waiting:
        at = waiting.pop()
        if at in seen or at + DIRECTORY.size > size or not _starts_with(file, at, DIRECTORY_MAGIC):
            continue
        seen.add(at)
        count, _, previous = read_struct(file, at, DIRECTORY)
        held = min(count, (size - at - DIRECTORY.size) // ENTRY.size)
        listed += held
        if listed > MAX_ENTRIES:
            raise UnreadableError(f"it is over the limit of {MAX_ENTRIES:,} records")
        found = _records(file, read_bytes(file, at + DIRECTORY.size, held * ENTRY.size), base, size)
        is_truncated |= held < count or any(
            record.offset - RECORD_HEADER_BYTES < size < record.offset + record.size
            for record in found
        )
        end = max((record.offset + record.size for record in found if record.is_present), default=0)
        waiting += [base + previous, end]
        records += found
    if is_truncated and not any(record.is_present for record in records):
        raise UnreadableError("the file is truncated: it holds none of its records")
    return Contents(tuple(sorted(records, key=lambda record: record.offset)), is_truncated)


def _records(file: BinaryIO, entries: bytes, base: int, file_size: int) -> list[Record]:
    records = []
    for own, start, size, patient, study, series, number, kind in ENTRY.iter_unpack(entries):
        if start <= own or not size:  # an unused entry
            continue
        offset = base + start + RECORD_HEADER_BYTES
        is_present = offset + size <= file_size and _starts_with(file, base + start, RECORD_MAGIC)
        records.append(Record((patient, study, series), number, kind, offset, size, is_present))
    return records


def _starts_with(file: BinaryIO, offset: int, magic: bytes) -> bool:
    file.seek(offset)
    return file.read(len(magic)) == magic
