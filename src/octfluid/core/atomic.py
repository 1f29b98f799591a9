"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

UNFINISHED_FILES = ".octfluid-*.part"  # the pattern of what a killed writer leaves behind


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only if the block ends without error."""
    unfinished = path.with_name(UNFINISHED_FILES.replace("*", uuid.uuid4().hex))
    try:
        with unfinished.open("wb") as file:
            yield file
            _flush_to_disk(file)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, so that a reader or a power cut meets either the old or the new content."""
    with open_atomically(path) as file:
        file.write(content)


def write_durably(path: Path, content: bytes) -> None:
    """Write a file, and wait until the disk has it."""
    with path.open("wb") as file:
        file.write(content)
        _flush_to_disk(file)


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
