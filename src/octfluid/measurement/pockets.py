"""Connected pockets of fluid."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from octfluid.core.segmentation import Segmentation
from octfluid.measurement.figures import Pockets


def measure_pockets(result: Segmentation, voxel_nl: np.ndarray | None) -> Pockets:
    """Count the pockets of fluid, and measure the largest.

    A pocket is of one type. Its voxels join across faces and, in a volume, from one readable
    B-scan to the next.

    Parameters
    ----------
    result : Segmentation
    voxel_nl : ndarray or None
        The volume of a voxel in each B-scan, if it is known.

    Returns
    -------
    Pockets

    Examples
    --------
    >>> from octfluid.phantom import Disease, make_phantom
    >>> only_srf = make_phantom((5, 240, 256), Disease(oedema=0)).as_segmentation()
    >>> measure_pockets(only_srf, None).count
    1
    """
    geometry, readable = result.scan.geometry, np.flatnonzero(result.readable)
    is_volume = geometry.pattern == "volume"
    sizes: list[int] = []
    volumes: list[float] = []
    for bscans in [readable] if is_volume else readable[:, None]:
        for pixels, nl in _pockets_by_type(result, bscans, voxel_nl):
            sizes += pixels.tolist()
            volumes += nl.tolist()
    largest, area = max(sizes, default=0), geometry.pixel_area_mm2
    return Pockets(
        count=len(sizes),
        largest_pixels=largest,
        largest_mm2=largest * area if area and not is_volume else None,
        largest_nl=None if voxel_nl is None else max(volumes, default=0.0),
    )


def _pockets_by_type(
    result: Segmentation, bscans: np.ndarray, voxel_nl: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each type of fluid in adjoining B-scans, the pixels and the volume of each pocket."""
    labels = result.labels if len(bscans) == len(result.labels) else result.labels[bscans]
    weights = np.zeros(len(bscans)) if voxel_nl is None else voxel_nl[bscans]
    # Numbering takes four bytes a voxel, so it is kept to the box round each type.
    boxes = dict(enumerate(ndimage.find_objects(labels), start=1))
    for lesion in result.classes:
        box = boxes.get(lesion.number)
        if box is None or not lesion.is_fluid:
            continue
        mask = labels[box] == lesion.number
        pockets = ndimage.label(mask)[0][mask] - 1
        each_voxel_nl = np.repeat(weights[box[0]], np.count_nonzero(mask, axis=(1, 2)))
        yield np.bincount(pockets), np.bincount(pockets, each_voxel_nl)
