"""Reading scans: a module a format, listed in `table`."""

from collections.abc import Sequence
from pathlib import Path

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.scan import Scan
from octfluid.formats.discovery import Source, discover


def read(
    path: Path | str,
    spacing: Sequence[float | None] | None = None,
    *,
    eye: str | None = None,
    series: int | None = None,
) -> Scan:
    """One scan from a file, or from a folder of numbered B-scans or of DICOM frames.

    `series`, from 1, chooses among several. `spacing` is µm as (B-scan, depth, A-scan).
    """
    sources = discover([path], stack=True)
    if series is None and len(sources) > 1:
        raise OctfluidError(
            f"{path} holds {len(sources)} scans: choose one with series=, or use read_all"
        )
    if series is not None and not 1 <= series <= len(sources):
        raise OctfluidError(f"series must be from 1 to {len(sources)}, got {series}")
    return _read(sources[(series or 1) - 1]).with_(spacing, eye)


def read_all(path: Path | str, *, stack: bool = False) -> dict[str, Scan]:
    """Every scan of a file or folder, by name."""
    scans: dict[str, Scan] = {}
    for source in discover([path], stack):
        scans[source.key if source.name in scans else source.name] = _read(source)
    return scans


def _read(source: Source) -> Scan:
    try:
        return source.read()
    except UnreadableError as error:
        raise UnreadableError(f"{source.path}: {error}") from None
