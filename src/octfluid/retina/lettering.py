"""Erase the letters and icons that an export has burnt into a B-scan.

They can be brighter than an RPE that lies in shade, and would draw its path away. Greys run from 0
in the vitreous to 1 in the brightest layers. The limits were set on the icon of Cirrus exports.
"""

import numpy as np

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
    image, erased = field.image, field.image.copy()
    reach = max(round(REACH / depth_zoom), REACH)
    dark, rise = int(field.floor + MAX_GROUND * field.span), int(MIN_RISE * field.span)
    for before, middle, after in (
        (np.s_[: -2 * reach], np.s_[reach:-reach], np.s_[2 * reach :]),
        (np.s_[:, : -2 * reach], np.s_[:, reach:-reach], np.s_[:, 2 * reach :]),
    ):
        ground = np.maximum(image[before], image[after])
        is_line = (ground <= dark) & (image[middle] > ground + rise)
        np.copyto(erased[middle], ground, where=is_line)
    return erased
