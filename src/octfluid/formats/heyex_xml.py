"""HEYEX XML exports.

eyepy's reader takes only the first series, and calls any eye that is not "R" a left one.
"""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, Pattern, Spacing
from octfluid.formats import images
from octfluid.formats.heidelberg import EYES
from octfluid.formats.raster import from_lines
from octfluid.formats.series import Series, beside

MAX_BYTES = 200_000_000
CONTEXT = "OphthalmicAcquisitionContext"


def describe(paths: Sequence[Path]) -> list[Series]:
    (path,) = paths
    if path.stat().st_size > MAX_BYTES:
        raise UnreadableError(f"the XML file is over the limit of {MAX_BYTES:,} bytes")
    root = ElementTree.fromstring(path.read_text("utf-8-sig", errors="replace"))
    return [
        _series(path, series, bscans, _date(study))
        for study in root.iter("Study")
        for series in study.iter("Series")
        if (bscans := [i for i in series.iter("Image") if i.findtext("ImageType/Type") == "OCT"])
    ]


def _series(path: Path, series: Element, bscans: list[Element], day: str | None) -> Series:
    def number(bscan: Element, name: str) -> float:
        return float((bscan.findtext(f"{CONTEXT}/{name}") or "nan").replace(",", "."))

    first = bscans[0]
    kind = (series.findtext("Type") or "").lower()
    pattern: Pattern = "radial" if "star" in kind or "radial" in kind else "volume"
    if "circ" in kind or first.find(f"{CONTEXT}/Radius") is not None:
        pattern = "circle"
    spacing = Spacing.from_header([None, *(1000 * number(first, f"Scale{axis}") for axis in "YX")])
    geometry = Geometry(spacing, pattern, eye=EYES.get(series.findtext("Laterality", "").strip()))
    ends = [f"{end}/Coord/{axis}" for end in ("Start", "End") for axis in "XY"]
    lines = 1000 * np.array([[number(bscan, name) for name in ends] for bscan in bscans])
    geometry, order = from_lines(geometry, lines)

    # The address is that of the exporting computer: only the file's name counts.
    names = [re.split(r"[\\/]", bscans[i].findtext("ImageData/ExamURL", ""))[-1] for i in order]
    files = [beside(path, name.strip()) for name in names]
    shape = (len(files), int(number(first, "Height")), int(number(first, "Width")))

    def load() -> np.ndarray:
        pictures = [images.describe([file])[0] for file in files]
        if any(picture.shape != (1, *shape[1:]) for picture in pictures):
            raise UnreadableError("an image does not have the size that the XML file states")
        return np.concatenate([picture.load() for picture in pictures])

    return Series(shape, load, (path, *files), geometry, day)


def _date(study: Element) -> str | None:
    parts = [study.findtext(f"StudyDate/Date/{part}", "") for part in ("Year", "Month", "Day")]
    try:
        return date(*map(int, parts)).isoformat()
    except ValueError:
        return None
