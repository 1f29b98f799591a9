"""A mask that a grader edited in ITK-SNAP, 3D Slicer or a paint program."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from octfluid.core.errors import OctfluidError, UnreadableError
from octfluid.core.geometry import LPS_TO_RAS
from octfluid.core.lesions import IRF, LABEL_RGB, LESION_CLASSES, PED, SRF, UNTYPED_FLUID
from octfluid.core.scan import Scan, check_size
from octfluid.formats import table
from octfluid.formats.axes import onto_scan
from octfluid.formats.guard import guarded, reading
from octfluid.formats.masks import read_values
from octfluid.formats.nifti import open_voxels, written_affine

# What Slicer calls a segment that nobody has named, with only the letters kept. "tissue", "bone"
# and "skin" are labels 1 to 3 of its default colour table.
UNNAMED_SEGMENTS = ("segment", "label", "mask", "tissue", "bone", "skin", "")


def read_edited_mask(path: Path, scan: Scan, typed: bool) -> np.ndarray:
    """Read an edited mask onto the grid of its scan.

    Editors may crop, flip and reorder axes, so a volume is placed by its own coordinates.

    Parameters
    ----------
    path : Path
        A NIfTI, MetaImage, NRRD or image file.
    scan : Scan
    typed : bool
        Whether the result tells IRF from SRF. If not, a Slicer segment of either name is label 1.

    Returns
    -------
    ndarray
        (B-scan, depth, A-scan). The caller checks that its values are labels, and the size of an
        image.

    Raises
    ------
    OctfluidError
        If the mask lies elsewhere than the scan, or a Slicer segment's name is no class of lesion.
    """
    is_slicer = path.suffix.lower() == ".nrrd"
    with reading():
        if is_slicer:
            array, affine = _slicer_segmentation(path, typed)
        elif table.format_of(path) == table.NIFTI:
            voxels = open_voxels(path)
            array, affine = voxels.volume(), voxels.affine_mm
        else:
            return _without_colours(
                path, read_values(path, None, scan.shape, scan.geometry.file_grid)
            )
        try:
            return onto_scan(array, affine, written_affine(scan), scan.shape, is_slicer)
        except OctfluidError:
            if len(scan.pixels) > 1:
                raise
            return np.squeeze(array).T[None]  # it was edited over scan.png, which has no place


def _without_colours(path: Path, values: np.ndarray) -> np.ndarray:
    """A paint program saves the mask's colours, or white, in place of its labels."""
    if path.suffix.lower() != ".png":
        return values
    with guarded("image"), Image.open(path) as image:
        if image.mode not in ("P", "RGB", "RGBA"):
            return values
        colours = np.asarray(image.convert("RGB"))
    matches = (colours[..., None, :] == np.array(LABEL_RGB, np.uint8)).all(-1)
    return matches.argmax(-1)[None] if matches.any(-1).all() else values


def _slicer_segmentation(path: Path, typed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The labels of an NRRD file, and its affine to RAS in mm."""
    import nrrd

    with guarded("NRRD"):
        header: Any = nrrd.read_header(str(path))
        if "data file" in header or "datafile" in header:
            raise UnreadableError("it points at another file: save it as one .seg.nrrd")
        if header["dimension"] != 3:
            raise UnreadableError("its segments overlap: export them to one label map")
        check_size(sorted(header["sizes"]))
        stored, _ = nrrd.read(str(path))
        affine = np.eye(4)
        affine[:3] = np.column_stack([header["space directions"].T, header["space origin"]])
        is_lps = header["space"] in ("left-posterior-superior", "LPS")
        names = _segment_names(header)
    labels = stored.copy()
    for number, name in names.items():
        segment = stored == number
        if segment.any():
            labels[segment] = _label_of(name, number, typed)
    return labels, LPS_TO_RAS @ affine if is_lps else affine


def _segment_names(header: Mapping[str, Any]) -> dict[int, str]:
    """By the number that each segment is stored as. Slicer renumbers them as it pleases."""
    segments = [
        key.removesuffix("_Name") for key in header if re.fullmatch(r"Segment\d+_Name", key)
    ]
    return {int(header[f"{each}_LabelValue"]): str(header[f"{each}_Name"]) for each in segments}


def _label_of(name: str, number: int, typed: bool) -> int:
    """A name counts for more than a number."""
    letters = _letters(name)
    for lesion in LESION_CLASSES:
        short, full = _letters(lesion.name), _letters(lesion.full_name)
        if letters in (short, full, short + full, full + short):
            return lesion.number if typed or lesion.number == PED else UNTYPED_FLUID.number
    if letters in (_letters(UNTYPED_FLUID.name), _letters(UNTYPED_FLUID.full_name)):
        if not typed:
            return UNTYPED_FLUID.number
        if number in (IRF, SRF):
            return number
    elif letters in UNNAMED_SEGMENTS:
        return number
    raise OctfluidError(
        f"the segment {name!r} is no class of lesion: name it IRF, SRF or PED, or delete it"
    )


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())
