"""The library's front door."""

from pathlib import Path
from typing import Any

from octfluid.core.scan import Scan
from octfluid.core.segmentation import Segmentation
from octfluid.formats import read
from octfluid.formats.eyepy_volume import from_eyepy
from octfluid.methods import segment_scan


def segment(
    scan: Any, method: str = "net", *, model: Path | str | None = None, threads: int | None = None
) -> Segmentation:
    """Find the fluid in a Scan, an array, an eyepy volume or the file at a path.

    `method` is "net", "ncm" or "paper". `model` is a file from `octfluid train`. `threads` is
    every core by default, and never changes the result. An image without a retina raises
    NoRetinaError.
    """
    if isinstance(scan, str | Path):
        scan = read(scan)
    elif hasattr(scan, "localizer_transform"):
        scan = from_eyepy(scan)
    elif not isinstance(scan, Scan):
        scan = Scan(scan)
    return segment_scan(scan, method, model, threads)
