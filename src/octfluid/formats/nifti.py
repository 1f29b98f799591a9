"""NIfTI, in and out."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Origin
from octfluid.core.scan import check_size
from octfluid.formats.axes import arrange
from octfluid.formats.series import Series, require_bytes, require_inflatable

MM_PER_UNIT = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}


def describe(paths: Sequence[Path], labels: bool = False) -> list[Series]:
    (path,) = paths
    image = open_nifti(path)
    unit = image.header.get_xyzt_units()[0]
    steps = np.array(image.header.get_zooms()[:3], float)
    # Without a unit, viewers read millimetres. That counts as an estimate, and only if plausible.
    origin: Origin = "file" if unit in MM_PER_UNIT else "estimated"
    mm = 0.0 if (steps == 1).all() else MM_PER_UNIT.get(unit, 1.0)
    affine = np.diag([mm, mm, mm, 1]) @ image.affine

    def load() -> np.ndarray:
        return np.asanyarray(image.dataobj)

    return [arrange(image.shape, load, (path,), 1000 * mm * steps, affine, origin, labels)]


def open_nifti(path: Path) -> nibabel.Nifti1Image:
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image) or image.get_data_dtype().kind not in "uif":
        raise UnreadableError("the file is not a NIfTI image of plain numbers")
    check_size(sorted((*image.shape, 1, 1)[:3]))
    promised = int(np.prod(image.shape, dtype=object)) * image.get_data_dtype().itemsize
    require = require_inflatable if path.suffix.lower() == ".gz" else require_bytes
    require(promised, path.stat().st_size)
    return image


def affine_of(geometry: Geometry) -> np.ndarray:
    """The source's own place, or ITK's default axes. An unknown spacing is written as 1."""
    if geometry.affine is not None:
        return np.array(geometry.affine)
    bscan, depth, ascan = (step / 1000 if step else 1.0 for step in geometry.spacing.steps)
    return np.diag([-ascan, -depth, bscan, 1.0])


def encode_nifti(
    volume: np.ndarray, geometry: Geometry, description: str, slope: float = 1
) -> bytes:
    """A .nii.gz of 8-bit values, with nothing of the source's header but its geometry."""
    header = nibabel.Nifti1Header()
    header.set_data_shape(volume.shape[::-1])
    header.set_data_dtype(np.uint8)
    header.set_qform(affine_of(geometry), "scanner")
    header.set_sform(affine_of(geometry), "scanner")
    header.set_xyzt_units("mm" if any(geometry.spacing.steps) else "unknown")
    header.set_slope_inter(slope, 0)
    header.set_data_offset(352)
    header["descrip"] = description
    # Speckle has no repeats to find, and a mask has only runs: either way, no search pays.
    is_sparse = np.count_nonzero(volume[len(volume) // 2]) < volume[0].size / 2
    packer = zlib.compressobj(
        1, zlib.DEFLATED, 31, 9, zlib.Z_RLE if is_sparse else zlib.Z_HUFFMAN_ONLY
    )
    parts = [header.binaryblock + bytes(4), *(np.ascontiguousarray(b).data for b in volume)]
    return b"".join(map(packer.compress, parts)) + packer.flush()
