"""TIFF: a page a B-scan, or an ImageJ stack with its calibration."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import UM_PER_MM, Geometry, Spacing
from octfluid.core.scan import MAX_BSCANS, check_size
from octfluid.formats.colour import single_channel
from octfluid.formats.guard import guarded
from octfluid.formats.placeholders import without_placeholder
from octfluid.formats.series import Series, require_bytes

# ImageJ's units, in lower case. Its "inch" and "cm" come from a picture's dpi, not from a device.
UM_PER_UNIT = {
    **dict.fromkeys(("um", "µm", "μm", r"\u00b5m", r"\u03bcm", "micron", "microns"), 1.0),
    "mm": UM_PER_MM,
    "nm": 0.001,
}
MAX_PAGES = 2 * MAX_BSCANS  # each B-scan may come with a thumbnail
TRUNCATED = "the file is truncated: pages are missing"


def describe_tiff(path: Path, labels: bool) -> Series:
    """The B-scans of a file. With `labels` it is a mask, and a palette's indices are kept."""
    with guarded("TIFF"), tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        pages = _pages(tiff)
        sizes = [(int(page.imagelength), int(page.imagewidth)) for page in pages]
        size = Counter(sizes).most_common(1)[0][0]
        kept = [index for index, other in enumerate(sizes) if other == size]
        # tifffile stores an array of 3 or 4 B-scans as the planes of one colour page.
        planes = first.samplesperpixel if tiff.is_shaped and first.axes == "SYX" else 1
        count, stated = len(kept) * planes, _stated_count(tiff, size)
        # A large ImageJ stack has one page, and the other B-scans follow its pixels.
        has_one_directory = len(pages) == 1 and stated > count and first.is_contiguous
        end = max(
            sum(part) for p in pages for part in zip(p.dataoffsets, p.databytecounts, strict=True)
        )
        if has_one_directory:
            count, end = stated, first.dataoffsets[0] + stated * first.nbytes
        if _ends_early(tiff) or stated > count:
            raise UnreadableError(TRUNCATED)
        steps = _calibration(tiff)
    check_size((count, *size))
    require_bytes(end, path.stat().st_size)

    def load() -> np.ndarray:
        with guarded("TIFF"), tifffile.TiffFile(path) as tiff:
            chosen = [tiff.pages[index].aspage() for index in kept]
            if has_one_directory:
                arrays = [tiff.series[0].asarray().reshape(count, *chosen[0].shape)]
            else:
                arrays = [page.asarray()[None] for page in chosen]
            arrays = [_through_palette(a, p, labels) for a, p in zip(arrays, chosen, strict=True)]
        return np.concatenate(
            [_as_bscans(a, p.axes, planes, labels) for a, p in zip(arrays, chosen, strict=True)]
        )

    spacing = Spacing.from_header(steps if count > 1 else [None, *steps[1:]])
    geometry, warnings = without_placeholder(Geometry(spacing))
    if len(kept) < len(pages):
        warnings += ("Pages of another size than the B-scans were left out.",)
    return Series((count, *size), load, (path,), geometry, warnings=warnings)


def _pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """Each page points at the next, so a damaged file can lead round in a circle for ever."""
    pages: dict[int, tifffile.TiffPage] = {}
    for page in tiff.pages:
        if page.offset in pages:
            raise UnreadableError("the file is damaged: its pages point at each other")
        if len(pages) == MAX_PAGES:
            raise UnreadableError(f"it is over the limit of {MAX_BSCANS:,} B-scans")
        pages[page.offset] = page.aspage()
    return list(pages.values())


def _stated_count(tiff: tifffile.TiffFile, size: tuple[int, int]) -> int:
    """How many B-scans ImageJ's or tifffile's description promises."""
    if description := tiff.imagej_metadata:
        axes = [int(description.get(name, 1)) for name in ("channels", "slices", "frames")]
        if math.prod(axes) > max(axes):
            raise UnreadableError(
                "this ImageJ hyperstack has several channels or time points: save one of them"
            )
        return int(description.get("images", 1))
    shape = (tiff.shaped_metadata or [{}])[0].get("shape", [])
    return int(shape[0]) if len(shape) == 3 and tuple(shape[1:]) == size else 1


def _ends_early(tiff: tifffile.TiffFile) -> bool:
    """Whether the last page that could be read still points at a next one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _calibration(tiff: tifffile.TiffFile) -> list[float | None]:
    """ImageJ's voxel size in µm, as (B-scan, depth, A-scan)."""
    description = tiff.imagej_metadata or {}

    def um_per_unit(name: str) -> float:
        unit = description.get(name, description.get("unit", ""))
        return UM_PER_UNIT.get(str(unit).lower(), 0.0)

    def step(tag: str) -> float:
        pixels, units = tiff.pages.first.tags.valueof(tag, (0, 0))
        return units / pixels if pixels else 0.0

    if not um_per_unit("unit"):
        return [None] * 3
    # ImageJ leaves the slice spacing out until it is set.
    return [
        um_per_unit("zunit") * abs(float(description.get("spacing", 0))),
        um_per_unit("yunit") * step("YResolution"),
        um_per_unit("unit") * step("XResolution"),
    ]


def _through_palette(array: np.ndarray, page: tifffile.TiffPage, labels: bool) -> np.ndarray:
    if page.photometric != tifffile.PHOTOMETRIC.PALETTE or labels:
        return array
    return (np.asarray(page.colormap).T >> 8).astype(np.uint8)[array]  # its colours are of 16 bits


def _as_bscans(array: np.ndarray, axes: str, planes: int, labels: bool) -> np.ndarray:
    """From pages along the first axis to (B-scan, depth, A-scan)."""
    if axes not in ("YX", "YXS", "SYX") or array.dtype.kind not in "buif" or not array.size:
        raise UnreadableError("a page of the TIFF file is not a plain picture")
    if axes == "SYX":
        array = array[0] if planes > 1 else np.moveaxis(array, 1, -1)
    return single_channel(array, labels)
