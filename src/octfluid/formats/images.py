"""PNG, JPEG, BMP, TIFF and NPY files, alone or as a folder of numbered B-scans."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from octfluid.core.errors import UnreadableError
from octfluid.core.geometry import Geometry, positions_from_numbers
from octfluid.core.scan import check_size
from octfluid.formats.series import Series, require_bytes

if TYPE_CHECKING:
    import tifffile

MAX_COLOURED_SHARE = 0.08  # arrows and drawn lines take less; a false-colour retina takes more


def describe(paths: Sequence[Path], labels: bool = False) -> list[Series]:
    """With `labels`, a palette's indices are kept, and any colour is a mark."""
    (path,) = paths
    reader = {".npy": _npy, ".tif": _tiff, ".tiff": _tiff}.get(path.suffix.lower(), _picture)
    return [reader(path, labels)]


def describe_stack(paths: Sequence[Path]) -> list[Series]:
    files = {}
    for path in paths:
        try:
            (files[path],) = describe([path])
        except (OSError, ValueError):
            raise UnreadableError(f"{path.name} is empty, damaged or not an image") from None
    kept = _bscan_files(files)
    numbers = _numbers(kept)
    kept = [path for _, path in sorted(zip(numbers, kept, strict=True))]
    numbers.sort()
    warnings = []
    if left_out := [path.name for path in files if path not in set(kept)]:
        warnings.append(f"Left out, as not B-scans of this stack: {', '.join(left_out)}.")

    def load() -> np.ndarray:
        bscans = []
        for path in kept:
            try:
                bscans.append(files[path].load())
            except OSError:
                raise UnreadableError(f"{path.name} is truncated or damaged") from None
        if len({bscan.dtype for bscan in bscans}) > 1:
            raise UnreadableError("the B-scans of this stack differ in bit depth")
        return np.concatenate(bscans)

    shape = (len(kept), *files[kept[0]].shape[1:])
    geometry = Geometry(positions=positions_from_numbers(numbers))
    return [Series(shape, load, tuple(paths), geometry, None, tuple(warnings), tuple(numbers))]


def _bscan_files(files: dict[Path, Series]) -> list[Path]:
    """Files alike in size and in name. A localizer or two may lie among them."""
    kinds = {
        path: (series.shape, re.sub(r"\d+", "#", path.stem.lower()))
        for path, series in files.items()
    }
    (usual, count), *others = Counter(kinds.values()).most_common()
    if usual[0][0] > 1:
        raise UnreadableError("these files are volumes already, so they cannot be stacked")
    if len(files) - count > 2 or (others and others[0][1] == count):
        raise UnreadableError(
            "the images differ in size or in the form of their names, so they are not one volume"
        )
    return [path for path, kind in kinds.items() if kind == usual]


def _numbers(paths: list[Path]) -> list[int]:
    """The first number in the names that differs between files."""
    columns = zip(*(map(int, re.findall(r"\d+", path.stem)) for path in paths), strict=True)
    numbers = next((list(column) for column in columns if len(set(column)) > 1), [1])
    if len(set(numbers)) < len(paths):
        raise UnreadableError("the file names do not give each B-scan a number of its own")
    return numbers


def _picture(path: Path, labels: bool) -> Series:
    def opened() -> Image.Image:
        try:
            return Image.open(path, formats=["PNG", "JPEG", "BMP"])
        except Image.DecompressionBombError:
            raise UnreadableError("the image is over the limit on size") from None

    def load() -> np.ndarray:
        with opened() as image:
            plain = len(image.getbands()) == 1 and (labels or image.mode != "P")
            pixels = np.asarray(image if plain else image.convert("RGB"))
        return _single_channel(pixels[None], labels)

    with opened() as image:
        return Series((1, image.height, image.width), load, (path,))


def _npy(path: Path, labels: bool) -> Series:
    with path.open("rb") as file:
        version = np.lib.format.read_magic(file)
        header = np.lib.format.read_array_header_1_0
        shape, _, kind = (header if version == (1, 0) else np.lib.format.read_array_header_2_0)(
            file
        )
    coloured = len(shape) > 2 and shape[-1] in (1, 3, 4)
    planes = shape[:-1] if coloured else shape
    if len(planes) not in (2, 3) or kind.kind not in "buif":
        raise UnreadableError(f"the array is of shape {shape}, or not numbers: it is no image")
    planes = (1, *planes)[-3:]
    check_size(planes)
    require_bytes(int(np.prod(shape)) * kind.itemsize, path.stat().st_size)
    layout = (*planes, -1) if coloured else planes
    return Series(planes, lambda: _single_channel(np.load(path).reshape(layout), labels), (path,))


def _tiff(path: Path, labels: bool) -> Series:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        pages = [page.aspage() for page in tiff.pages]
        sizes = [(page.imagelength, page.imagewidth) for page in pages]
        size = Counter(sizes).most_common(1)[0][0]
        kept = [index for index, other in enumerate(sizes) if other == size]
        # tifffile stores an array of 3 or 4 B-scans as the planes of one colour page.
        planes = first.samplesperpixel if tiff.is_shaped and first.axes == "SYX" else 1
        check_size((len(kept) * planes, *size))
        ends = [sum(s) for p in pages for s in zip(p.dataoffsets, p.databytecounts, strict=True)]
        require_bytes(max(ends), path.stat().st_size)
        stated = (tiff.shaped_metadata or [{}])[0].get("shape", [])
        if _ends_early(tiff) or (
            len(stated) == 3 and stated[1:] == [*size] and stated[0] > len(kept) * planes
        ):
            raise UnreadableError("the file is truncated: pages are missing")

    def pixels(page: tifffile.TiffPage) -> np.ndarray:
        array = page.asarray()
        if page.axes == "SYX":
            return array if planes > 1 else _single_channel(np.moveaxis(array, 0, -1)[None], labels)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not labels:
            array = (np.asarray(page.colormap).T // 256).astype(np.uint8)[array]
        return _single_channel(array[None], labels)

    def load() -> np.ndarray:
        with tifffile.TiffFile(path) as tiff:
            return np.concatenate([pixels(tiff.pages[index].aspage()) for index in kept])

    notes = ("Pages of another size than the B-scans were left out.",) * (len(kept) < len(pages))
    return Series((len(kept) * planes, *size), load, (path,), warnings=notes)


def _ends_early(tiff: "tifffile.TiffFile") -> bool:
    """The last page that could be read still points at a next one."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _single_channel(pixels: np.ndarray, labels: bool) -> np.ndarray:
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    if pixels.ndim == 3:
        return pixels
    return pixels[..., :3].max(-1) if labels else to_grey(pixels)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Channels, last, to grey. Hue is not brightness, so false colour is refused."""
    if pixels.shape[-1] < 3:
        return np.ascontiguousarray(pixels[..., 0])
    sample = pixels[len(pixels) // 2, ::4, ::4, :3].astype(np.float32)
    if (np.ptp(sample, axis=-1) > 0.2 * sample.max()).mean() > MAX_COLOURED_SHARE:
        raise UnreadableError(
            "the image is in colour: a photograph, or a false-colour B-scan. Export it in grey"
        )
    red, green, blue = (pixels[..., channel] for channel in range(3))
    # The median of the channels keeps a grey exactly, and the type with it.
    return np.maximum(np.minimum(red, green), np.minimum(np.maximum(red, green), blue))
