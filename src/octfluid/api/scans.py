"""Segment one scan."""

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
    """Find the fluid in one scan.

    Parameters
    ----------
    scan : Scan, array, eyepy volume or path
        An array is (B-scan, depth, A-scan), or one B-scan.
    method : {"net", "ncm", "paper"}
        The network, neutrosophic c-means, or the published recipe.
    model : path, optional
        A file from `octfluid train`, in place of the shipped network.
    threads : int, optional
        By default, one for each core. The number never changes the result.

    Returns
    -------
    Segmentation

    Raises
    ------
    NoRetinaError
        If the image holds no retina, which is not the same as a dry eye.

    Examples
    --------
    >>> import octfluid
    >>> result = octfluid.segment("demo/scans/phantom.nii.gz")
    >>> bool(result.fluid.any())
    True
    """
    if isinstance(scan, str | Path):
        scan = read(scan)
    elif hasattr(scan, "localizer_transform"):
        scan = from_eyepy(scan)
    elif not isinstance(scan, Scan):
        scan = Scan(scan)
    return segment_scan(scan, method, model, threads)
