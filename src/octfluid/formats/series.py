"""What a format's reader returns: a header now, and pixels on request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry
from octfluid.core.scan import Scan, check_size


@dataclass(frozen=True)
class Series:
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    files: tuple[Path, ...]  # all that the pixels and the geometry come from
    geometry: Geometry = field(default_factory=Geometry)
    date: str | None = None
    warnings: tuple[str, ...] = ()
    numbers: tuple[int, ...] | None = None  # of the B-scans, from their files' names

    def __post_init__(self) -> None:
        check_size(self.shape)

    def scan(self) -> Scan:
        pixels = self.load()
        if pixels.shape != self.shape:
            raise UnreadableError("the pixels do not have the size that the header states")
        return Scan(pixels, geometry=self.geometry, date=self.date, warnings=self.warnings)


def require_bytes(promised: int, held: int) -> None:
    if promised > held:
        raise UnreadableError(
            f"the file is truncated: its header promises {promised:,} bytes, and it holds {held:,}"
        )


def require_inflatable(promised: int, compressed: int) -> None:
    """Deflate cannot shrink data more than 1,032 times."""
    if promised > 1032 * compressed:
        require_bytes(promised, compressed)


def beside(header: Path, name: str) -> Path:
    """The file that a header names, which must lie in the header's own folder."""
    path = header.parent / name
    if not path.resolve().is_relative_to(header.parent.resolve()):
        raise UnreadableError("the header points at a file outside its own folder")
    if not path.is_file():
        # The name stays out of the message: exports put the patient's name in it.
        raise UnreadableError("a file that the header points at is missing from its folder")
    return path
