"""B-scans with their masks drawn in."""

import io
import math
import zlib
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from octfluid.core.lesions import LABEL_RGB, is_fluid
from octfluid.core.segmentation import Segmentation
from octfluid.retina.grid import usual_zoom

OVERLAY_BSCANS = 4
TINT = 0.3  # the opacity of a lesion's colour inside its outline
# Shown above the ILM and under the deepest surface, as shares of the B-scan's height.
VITREOUS_SHOWN, CHOROID_SHOWN = 1 / 14, 1 / 9
# In pixels, as width and height.
THUMBNAIL_SIZE = (288, 112)
CAPTION_HEIGHT, CAPTION_FONT_SIZE, PANEL_GAP = 24, 14, 4
HATCH = (240, 192, 96, 150)  # red, green, blue and opacity of the lines over unreadable parts
HATCH_PERIOD, HATCH_WIDTH = 14, 2  # pixels
BACKGROUND = "#11161d"
QUICK_PNG = {"compress_level": 1, "compress_type": zlib.Z_RLE}


def encode_image(image: Image.Image, kind: str, **options: Any) -> bytes:
    """Turn an image into the content of a file.

    Parameters
    ----------
    image : Image
    kind : str
        Pillow's name for the format, such as "PNG".
    **options
        As for `Image.save`.

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def retina_rows(result: Segmentation, indices: Any = slice(None)) -> slice:
    """Find the rows worth showing: the retina, with some vitreous and choroid.

    Parameters
    ----------
    result : Segmentation
    indices : int, list of int or slice
        The B-scans that will be shown. The default is all.

    Returns
    -------
    slice
    """
    height = result.scan.shape[1]
    if result.algorithm.method == "paper":
        return slice(0, height)
    top = np.nanmin(result.ilm[indices]) - VITREOUS_SHOWN * height
    bottom = np.nanmax(np.fmax(result.rpe, result.bruch)[indices]) + CHOROID_SHOWN * height
    return slice(max(int(top), 0), min(int(bottom), height))


def overlay(grey: np.ndarray, labels: np.ndarray) -> Image.Image:
    """Draw lesions on a B-scan, tinted and with a solid outline, so that the tissue still shows.

    Parameters
    ----------
    grey, labels : ndarray of uint8, (depth, A-scan)

    Returns
    -------
    Image

    Examples
    --------
    >>> picture = overlay(np.full((1, 2), 90, np.uint8), np.array([[0, 1]], np.uint8))
    >>> picture.getpixel((0, 0)), picture.getpixel((1, 0)) == LABEL_RGB[1]
    ((90, 90, 90), True)
    """
    picture = np.repeat(grey[..., None], 3, axis=2)
    padded = np.pad(labels, 1)
    sides = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    marked = labels > 0
    is_outline = np.any([side[marked] != labels[marked] for side in sides], 0)
    cover = np.where(is_outline, 1, TINT)[:, None]
    picture[marked] = picture[marked] * (1 - cover) + np.array(LABEL_RGB)[labels[marked]] * cover
    return Image.fromarray(picture)


def _marked_bscan(result: Segmentation, index: int, rows: slice = slice(None)) -> Image.Image:
    """Its overlay, hatched where it is unreadable so that no one takes that part for dry."""
    image = overlay(result.scan.display[index, rows], result.labels[index, rows])
    if result.flaws[index].any():
        lines = hatching(np.broadcast_to(result.flaws[index] > 0, (image.height, image.width)))
        image.paste(lines, mask=lines)
    return image


def hatching(covered: np.ndarray) -> Image.Image:
    """A clear picture with slanting lines over the pixels that are marked."""
    rows, columns = np.arange(len(covered))[:, None], np.arange(covered.shape[1])
    on_line = covered & ((rows + columns) % HATCH_PERIOD < HATCH_WIDTH)
    return Image.fromarray(on_line[..., None] * np.array(HATCH, np.uint8))


def overlay_png(result: Segmentation) -> bytes:
    """One B-scan on its own grid, or those of a volume that hold the most fluid."""
    pixels = result.scan.display
    if len(pixels) == 1:
        return encode_image(_marked_bscan(result, 0), "PNG", **QUICK_PNG)
    chosen = sorted(by_fluid(result)[:OVERLAY_BSCANS])
    rows, zoom = retina_rows(result, chosen), usual_zoom(*pixels.shape[1:])
    size = (round(pixels.shape[2] * zoom.lateral), round((rows.stop - rows.start) * zoom.depth))
    panels = [(f"B-scan {index + 1}", _marked_bscan(result, index, rows)) for index in chosen]
    return contact_sheet(panels, 2, size)


def thumbnail_jpeg(result: Segmentation) -> bytes:
    """The wettest B-scan, small, for the study's index."""
    index = by_fluid(result)[0]
    rows = retina_rows(result, index)
    picture = _marked_bscan(result, index, rows)
    return encode_image(
        picture.resize(THUMBNAIL_SIZE, Image.Resampling.BILINEAR), "JPEG", quality=82
    )


def by_fluid(result: Segmentation) -> list[int]:
    """Readable B-scans, wettest first; among equals those with most PED, then the most central."""
    middle = (len(result.labels) - 1) / 2
    indices = np.flatnonzero(result.readable).tolist()

    def rank(index: int) -> tuple[int, int, float]:
        labels = result.labels[index]  # not `result.fluid`, which would keep another whole volume
        fluid, lesions = np.count_nonzero(is_fluid(labels)), np.count_nonzero(labels)
        return -int(fluid), -int(lesions), abs(index - middle)

    return sorted(indices, key=rank)


def contact_sheet(
    panels: list[tuple[str, Image.Image]], columns: int, size: tuple[int, int]
) -> bytes:
    """Lay out captioned pictures in rows.

    Parameters
    ----------
    panels : list of (str, Image)
        Each caption, with its picture.
    columns : int
    size : (int, int)
        The width and height to which each picture is resized.

    Returns
    -------
    bytes
        A PNG file.
    """
    width, height = size[0] + PANEL_GAP, size[1] + CAPTION_HEIGHT
    rows = math.ceil(len(panels) / columns)
    sheet = Image.new("RGB", (columns * width - PANEL_GAP, rows * height), BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(CAPTION_FONT_SIZE)
    for number, (caption, picture) in enumerate(panels):
        x, y = number % columns * width, number // columns * height
        sheet.paste(picture.resize(size, Image.Resampling.BILINEAR), (x, y + CAPTION_HEIGHT))
        draw.text((x + 6, y + 4), caption, "white", font)
    return encode_image(sheet, "PNG", **QUICK_PNG)
