"""Tell from the picture whether the vitreous is at the top. An affine cannot say."""

import numpy as np
from PIL import Image

from octfluid.core.errors import NoRetinaError
from octfluid.retina.field import find_field

SAMPLED_BSCANS = 5
THUMBNAIL = (160, 24)  # rows and columns that are kept, roughly
FAINT, BRIGHT = 0.2, 0.55  # grey, from 0 in the vitreous to 1 in the brightest layers
MIN_LIKENESS = 0.6  # of neighbouring columns, which noise does not reach
MIN_ASYMMETRY = 0.25


def is_upside_down(volume: np.ndarray) -> bool:
    """Whether the B-scans of a (B-scan, depth, A-scan) array plainly have the choroid on top.

    The retina starts with a sharp edge under the vitreous, and fades slowly into the choroid.
    Pictures that show no such difference count as upright.
    """
    indices = np.unique(np.linspace(0, len(volume) - 1, SAMPLED_BSCANS).round().astype(int))
    return bool(np.median([asymmetry(volume[index]) for index in indices]) < -MIN_ASYMMETRY)


def asymmetry(bscan: np.ndarray) -> float:
    """From 1, if every A-scan fades more slowly below its bright layers than above, to -1."""
    try:
        field = find_field(np.ascontiguousarray(bscan))
    except NoRetinaError:
        return 0.0
    rows, columns = np.maximum(np.array(field.image.shape) // THUMBNAIL, 1).tolist()
    grey = field.relative(np.asarray(Image.fromarray(field.image).reduce((columns, rows))))
    grey = grey[:, grey.max(0) > BRIGHT]
    profiles = grey - grey.mean(0)
    if (profiles[:, 1:] * profiles[:, :-1]).sum() <= MIN_LIKENESS * (profiles**2).sum():
        return 0.0
    return float(np.sign(_slope_length(grey[::-1]) - _slope_length(grey)).mean())


def _slope_length(grey: np.ndarray) -> np.ndarray:
    """For each column, the rows of faint light that lead up to its first bright row."""
    depth = np.arange(len(grey))[:, None]
    first_bright = (grey > BRIGHT).argmax(0)
    last_dark = np.where((grey < FAINT) & (depth < first_bright), depth, -1).max(0)
    return first_bright - last_dark
