"""Where ITK-SNAP and 3D Slicer show a result's scan, and so where its masks lie in space."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.core.geometry import LPS_TO_RAS, Geometry
from octfluid.formats.axes import VoxelFile, in_mm, onto_scan, written_affine


def as_editors_show(labels: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Lay out a mask so that it covers the result's scan.nii.gz or scan.png voxel for voxel.

    Parameters
    ----------
    labels : ndarray
        (B-scan, depth, A-scan).
    geometry : Geometry
        The scan's.

    Returns
    -------
    array : ndarray
        A view with the file's fastest axis first.
    affine : ndarray
        From its voxels to RAS in mm.
    """
    grid = geometry.file_grid
    if len(labels) == 1:
        return labels.T, LPS_TO_RAS  # ITK gives a picture steps of 1 along the axes of LPS
    if grid is None:
        return labels.T, written_affine(geometry, labels.shape)
    affine = in_mm(grid.affine, grid.unit)
    return grid.to_file(labels), affine if grid.placed else LPS_TO_RAS @ affine


def place_on_scan(
    mask: VoxelFile, geometry: Geometry, shape: Sequence[int], may_be_cropped: bool
) -> np.ndarray:
    """Put a mask that an editor saved onto the grid of its scan.

    Editors may crop, flip and reorder axes, so the mask is placed by its own coordinates.

    Parameters
    ----------
    mask : VoxelFile
    geometry, shape
        The scan's.
    may_be_cropped : bool
        Whether its format may hold only the part of the scan that has marks.

    Returns
    -------
    ndarray
        Of `shape`.

    Raises
    ------
    OctfluidError
        If it does not lie on the scan.
    """
    array = mask.volume()
    if may_be_cropped and array.size == 1 and not array.any():
        return np.zeros(shape, np.uint8)  # Slicer saves no marks as one voxel that lies nowhere
    *others, last = _places(mask, geometry, shape)
    for place in others:
        with suppress(OctfluidError):
            return onto_scan(array, mask.affine_mm, place, shape, may_be_cropped)
    return onto_scan(array, mask.affine_mm, last, shape, may_be_cropped)


def _places(mask: VoxelFile, geometry: Geometry, shape: Sequence[int]) -> Iterator[np.ndarray]:
    """Each affine from the scan's (A-scan, depth, B-scan) that an editor may have worked in."""
    written = written_affine(geometry, shape)
    yield written
    if geometry.file_grid and not geometry.file_grid.placed:
        yield LPS_TO_RAS @ written  # ITK lays a file without a place along LPS, and nibabel RAS
    if shape[0] == 1:
        # Drawn over a picture, whose steps an editor takes from its dots per inch.
        yield LPS_TO_RAS @ np.diag([*np.linalg.norm(mask.affine_mm[:3, :3], axis=0), 1])
