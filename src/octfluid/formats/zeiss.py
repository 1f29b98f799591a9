"""Zeiss Cirrus .img: bare 8-bit pixels, with no header.

The size of the file tells the two standard cubes apart, and its name gives the eye and the date.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Eye, Geometry, Spacing, parse_eye
from octfluid.formats.series import Series, examination_date

CUBES = {128 * 1024 * 512: (128, 1024, 512), 200 * 1024 * 200: (200, 1024, 200)}  # by bytes
FIELD_UM = (6000, 2000, 6000)  # of both cubes, as Zeiss states it
# ID_Macular Cube 512x128_3-25-2024_10-32-4_OD_sn12345_cube_z.img, with the month first.
EXPORT_NAME = re.compile(r"_(\d{1,2})-(\d{1,2})-(\d{4})_\d{1,2}-\d{1,2}-\d{1,2}_(OD|OS)_")
EYE_WORD = re.compile(r"(?<![^\W_])(OD|OS)(?![^\W_])")  # a whole word: RODRIGUEZ is no right eye
ADVICE = "Export standard DICOM (Ophthalmic Tomography) or the B-scans as grey images instead"


def describe(paths: Sequence[Path]) -> list[Series]:
    """The one series of a macular or optic disc cube."""
    (path,) = paths
    size = path.stat().st_size
    if size not in CUBES:
        raise UnreadableError(
            f"a Zeiss .img file has no header, and {size:,} bytes is neither the 512 × 128 nor the "
            f"200 × 200 cube. {ADVICE}"
        )
    if "anterior segment" in path.name.lower():
        raise UnreadableError("this is a Zeiss scan of the anterior segment, not of the retina")
    shape = CUBES[size]
    steps = [extent / count for extent, count in zip(FIELD_UM, shape, strict=True)]

    def load() -> np.ndarray:
        stored = np.fromfile(path, np.uint8)
        if stored.size != size:
            raise UnreadableError("the file changed while it was being read")
        return np.ascontiguousarray(stored.reshape(shape)[:, ::-1, ::-1])  # stored turned by 180°

    eye, day = _eye_and_date(path.stem)
    # Which way the B-scans run is not established, so it stays unknown.
    geometry = Geometry(
        Spacing.from_header(steps, ("nominal",) * 3), eye=eye, ascan_direction="left"
    )
    return [Series(shape, load, (path,), geometry, day)]


def uncorrected_twins(paths: Sequence[Path]) -> list[Path]:
    """The `_cube_raw` files whose `_cube_z`, the same scan with motion corrected, is there too."""
    names = {path.name.lower() for path in paths}
    return [
        path
        for path in paths
        if path.name.lower().endswith("_cube_raw.img")
        and path.name.lower().removesuffix("raw.img") + "z.img" in names
    ]


def _eye_and_date(stem: str) -> tuple[Eye | None, str | None]:
    if exported := EXPORT_NAME.search(stem):
        month, day, year, eye = exported.groups()
        return parse_eye(eye), examination_date(year, month, day)
    eyes = set(EYE_WORD.findall(stem))
    return parse_eye(eyes.pop()) if len(eyes) == 1 else None, None
