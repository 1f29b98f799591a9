"""Erase the letters and icons that an export has burnt into a B-scan.

They can be brighter than an RPE that lies in shade, and would draw its path away. Greys run from 0
in the vitreous to 1 in the brightest layers. The limits were set on the icon of Cirrus exports.
"""

import numpy as np
from numba import njit

from octfluid.retina.field import Field

REACH = 2  # working pixels, from a line to the ground at each side of it
MAX_GROUND, MIN_RISE = 0.3, 0.35  # the ground's grey, and how much brighter a line is


def erase_lettering(field: Field, depth_zoom: float) -> np.ndarray:
    """Erase thin bright lines that lie on a dark ground.

    Parameters
    ----------
    field : Field
    depth_zoom : float
        Working pixels for each of the field's own. An enlarged export has thicker lines.

    Returns
    -------
    ndarray of uint8
        The field's image, in which each such line has the grey of the brighter of its two sides.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> from octfluid.retina.field import find_field
    >>> bscan = make_phantom((1, 496, 512)).scan.pixels[0].copy()
    >>> bscan[20, 10:60] = 255
    >>> bool(erase_lettering(find_field(bscan), 1)[20, 10:60].max() < 100)
    True
    """
    reach = max(round(REACH / depth_zoom), REACH)
    dark, rise = int(field.floor + MAX_GROUND * field.span), int(MIN_RISE * field.span)
    erased = field.image.copy()
    _erase_lines(field.image, erased, reach, 0, dark, rise)
    _erase_lines(field.image, erased, 0, reach, dark, rise)
    return erased


@njit(cache=True, nogil=True)
def _erase_lines(
    image: np.ndarray, erased: np.ndarray, down: int, across: int, dark: int, rise: int
) -> None:
    """Erase the lines whose ground lies `down` rows and `across` columns to either side."""
    rows, columns = image.shape
    for y in range(down, rows - down):
        before, after = image[y - down, : columns - 2 * across], image[y + down, 2 * across :]
        middle, written = image[y, across:], erased[y, across:]
        for x in range(len(before)):
            ground = max(before[x], after[x])
            is_line = (ground <= dark) & (middle[x] > ground + rise)
            written[x] = ground if is_line else written[x]
