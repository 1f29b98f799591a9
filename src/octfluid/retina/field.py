"""Find the part of an export that the device imaged, as white-on-black 8-bit grey."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from octfluid.core.errors import NoRetinaError
from octfluid.core.scan import grey_limits, stretch

MIN_SIDE, MAX_SIDE = 48, 16_384
BLOCK = 8
WHITE = 236  # padding, allowing for JPEG ringing
PALE = 200
PADDING_MARGIN = 3
FLAT_RANGE = 3


@dataclass(frozen=True)
class Field:
    """The imaged part of one B-scan. Padding inside it is filled with the background grey."""

    image: np.ndarray
    rows: slice
    columns: slice
    floor: float  # grey of the vitreous
    ceiling: float  # grey of the brightest layers

    @property
    def span(self) -> float:
        return max(self.ceiling - self.floor, 1.0)

    def relative(self, pixels: np.ndarray) -> np.ndarray:
        """Floats that are 0 in the vitreous and 1 in the brightest layers."""
        return (pixels - np.float32(self.floor)) / np.float32(self.span)


def find_field(bscan: np.ndarray) -> Field:
    """Undo black-on-white, and leave out frames, white wedges and a fundus picture."""
    _require_size(bscan)
    image = to_8_bit(bscan)
    rows, columns = _inside_frame(image)
    if image[rows, columns].shape != image.shape:  # the frame may have set the grey range
        image = to_8_bit(bscan[rows, columns])
    _require_size(image)
    seam = _fundus_seam(image)
    image, columns = image[:, seam:], slice(columns.start + seam, columns.stop)

    image = np.ascontiguousarray(image)
    means = block_means(image)
    if _is_black_on_white(means):
        image, means = 255 - image, 255 - means
    top, bottom = _between_white_wedges(image)
    depths, starts = BLOCK * np.arange(len(means))[:, None], np.arange(0, len(top), BLOCK)
    textured = (means > 1) & (means < 252) & (depths >= np.maximum.reduceat(top, starts))
    textured &= depths + BLOCK <= np.minimum.reduceat(bottom, starts)
    if textured.sum() < 16:
        raise NoRetinaError("the image is blank")
    floor, ceiling = _percentiles(means[textured], 8, 99.5)
    if top.any() or bottom.min() < len(image):
        depth = np.arange(len(image), dtype=np.int16)[:, None]
        image = image.copy()
        np.copyto(image, int(floor), where=(depth < top) | (depth >= bottom))
    return Field(image, rows, columns, floor, ceiling)


def _percentiles(greys: np.ndarray, *percents: float) -> list[float]:
    """Of 8-bit values, by counting: several times quicker than numpy.percentile."""
    ranks = np.array(percents) / 100 * greys.size
    return np.searchsorted(np.cumsum(np.bincount(greys)), ranks).astype(float).tolist()


def to_8_bit(bscan: np.ndarray) -> np.ndarray:
    """Stretch to 0..255, so that the stored type changes nothing."""
    low, high = grey_limits(bscan)
    if not high > low:
        raise NoRetinaError("the image is blank")
    if bscan.dtype == np.uint8 and (low, high) == (0, 255):
        return bscan
    if bscan.dtype == np.uint8:  # the same through a table, which is quicker
        table = stretch(np.arange(256, dtype=np.uint8), low, high).tobytes()
        return np.frombuffer(bscan.tobytes().translate(table), np.uint8).reshape(bscan.shape)
    return stretch(bscan, low, high)


def block_means(image: np.ndarray, rows: int = BLOCK, columns: int = BLOCK) -> np.ndarray:
    return np.asarray(Image.fromarray(image).reduce((columns, rows)))


def _require_size(image: np.ndarray) -> None:
    if max(image.shape) > MAX_SIDE:
        raise NoRetinaError(f"the image is over the limit of {MAX_SIDE:,} pixels a side")
    if min(image.shape) < MIN_SIDE:
        raise NoRetinaError(
            f"the imaged area is {image.shape[0]} × {image.shape[1]} pixels, too small for a "
            f"retina (at least {MIN_SIDE} each way)"
        )


def _inside_frame(image: np.ndarray) -> tuple[slice, slice]:
    """Drop border lines of one grey. Twice, for a coloured frame round white padding."""
    top, left = 0, 0
    for _ in range(2):
        rows, columns = _varied_span(image, axis=1), _varied_span(image, axis=0)
        top, left = top + rows.start, left + columns.start
        before, image = image.shape, image[rows, columns]
        if image.shape == before:
            break
    return slice(top, top + image.shape[0]), slice(left, left + image.shape[1])


def _varied_span(image: np.ndarray, axis: int) -> slice:
    darkest, brightest = image.min(axis), image.max(axis)
    varied = np.flatnonzero((brightest - darkest > FLAT_RANGE) & (darkest < WHITE))
    if varied.size == 0:
        raise NoRetinaError("the image is blank or holds only plain bands")
    return slice(int(varied[0]), int(varied[-1]) + 1)


def _is_black_on_white(means: np.ndarray) -> bool:
    """The vitreous, at the top, and most of the image lie at the background's end of the scale."""
    textured = (means > 2) & (means < 253)
    if not textured.any():
        return False
    # The second block down: the first may be half padding.
    first = np.minimum(textured.argmax(0) + 1, len(means) - 1)
    (top,) = _percentiles(means[first, np.arange(means.shape[1])], 50)
    low, median, high = _percentiles(means[textured], 3, 50, 97)
    return min(max(top, low), high) + 2 * median > 1.5 * (low + high)


def _between_white_wedges(image: np.ndarray) -> np.ndarray:
    """Each column's first and last row clear of the white that aligning B-scans leaves."""
    height, width = image.shape
    runs = np.zeros((2, width), np.int16)
    if image[[0, -1]].max() >= PALE:
        sampled = np.append(np.arange(0, width - 1, 4), width - 1)
        after = np.searchsorted(sampled, np.arange(width))
        for run, lines in zip(runs, (image.T[sampled], image.T[sampled, ::-1]), strict=True):
            # A wedge that was compressed or rescaled is only pale, and has dark specks.
            imaged = lines < PALE
            imaged[:, :-2] &= imaged[:, 1:-1] & imaged[:, 2:]
            white = np.where(imaged.any(1), imaged.argmax(1), height)
            white[(lines[:, :3].max(1) < WHITE) & (white < 12)] = 0
            widest = np.maximum(white[after], white[np.maximum(after - 1, 0)])
            run[:] = np.where(widest > 0, widest + PADDING_MARGIN, 0)
    runs[1] = height - runs[1]
    return runs


def _fundus_seam(image: np.ndarray) -> int:
    """The column where a fundus picture at the left ends, or 0."""
    height, width = image.shape
    if width < 1.5 * height:
        return 0
    strips = block_means(image, rows=16, columns=1).astype(np.float32)
    jump = np.median(np.abs(np.diff(strips, axis=1)), axis=0)
    first, last = height // 2, min(int(1.6 * height), width - width // 4)
    seam = first + int(jump[first:last].argmax()) + 1
    if jump[seam - 1] < max(12.0, 4 * float(np.median(jump))):
        return 0
    # Layers make a B-scan change far faster in depth than sideways; a fundus picture has none.
    panel = block_means(np.ascontiguousarray(image[:, : seam - 1])).astype(np.float32)
    down, across = (np.abs(np.diff(panel, axis=axis)).mean() for axis in (0, 1))
    top = strips[: len(strips) // 3]
    outshines_vitreous = np.median(top[:, :seam]) > np.median(top[:, seam:]) + 15
    return seam if down < 1.5 * across and outshines_vitreous else 0
