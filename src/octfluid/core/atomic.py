"""Write a file whole or not at all."""

import os
import uuid
from pathlib import Path

DRAFTS = ".octfluid-*.part"


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        write_durably(draft, content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
