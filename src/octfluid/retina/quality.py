"""Judge which A-scans of a B-scan cannot be read, and why.

Each limit lies between the worst scans of the public collections and the degradations under which
the network's figures go wrong. `python benchmarks/quality.py` measures both sides. The signs and
their units are those of `Signs`.
"""

import numpy as np
from scipy import ndimage

from octfluid.core import quality
from octfluid.core.quality import Flaw
from octfluid.retina.field import Field
from octfluid.retina.signs import Signs, find_signs

MIN_LIGHT = 0.3  # the network is right with 40% of the light left, and wrong with 15%
MIN_LIGHT_IF_UNTRACED = 0.5  # where the method has given up, dimness explains it
MAX_LIGHT_OF_PADDING = 0.1  # JPEG leaves that much in a black margin
MAX_NOISE = 0.25  # from which the edges of PED and of small cysts are lost
MAX_NOISE_FOR_SURFACES = 0.42
MIN_DETAIL = 0.012  # a Gaussian blur of 2 to 3 pixels leaves about this much
MAX_ILM_WIDTH = 9.0
TISSUE_GREYS = (0.24, 0.8)
MIN_ROOM = 2.5  # rows between a surface and the picture's edge
TISSUE_AT_EDGE = 0.35  # a grey that the vitreous does not reach
NEAR_TOP = 25  # rows; an ILM so near to a bright edge is probably a layer further in

# Shares of the B-scan's width.
MIN_FLAW_WIDTH = 0.02  # vessels and exudates cast narrower shadows in every eye
FLAW_MARGIN = 0.015  # the method sees a flaw from the A-scans beside it
MAX_GAP_WIDTH = 0.06  # a cyst at the picture's edge is as dark as the vitreous
MAX_HOLE_WIDTH = 0.25  # a macular hole is well lit and has no retina
DISC_MARGIN = 0.04
MAX_DISC_WIDTH = 0.5


def judge_bscan(
    field: Field,
    ilm: np.ndarray,
    rpe: np.ndarray,
    bruch: np.ndarray,
    folded: np.ndarray | bool = False,
) -> np.ndarray:
    """Find the flaws of a B-scan in which a method has traced a retina.

    Parameters
    ----------
    field : Field
        The imaged part of the pixels that the method was given.
    ilm, rpe, bruch : ndarray
        Its surfaces. In the optic disc, which is no flaw, only the ILM is finite.
    folded : ndarray of bool, optional
        Where the method saw the retina folded over. Without it a fold counts as cut off.

    Returns
    -------
    ndarray of uint8
        For each A-scan, 0 or the number of its flaw. Padding is not scanned, and so has none.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> from octfluid.retina.field import find_field
    >>> eye = make_phantom((1, 496, 512)).as_segmentation()
    >>> shaded = eye.scan.pixels[0].copy()
    >>> shaded[:, 200:300] //= 8
    >>> flaws = judge_bscan(find_field(shaded), eye.ilm[0], eye.rpe[0], eye.bruch[0])
    >>> flaws[[100, 250]].tolist()
    [0, 2]
    """
    signs = find_signs(field, ilm, rpe, bruch)
    flaws = np.zeros(len(ilm), np.uint8)
    in_field = flaws[field.columns]
    if whole := _flaw_of_whole(signs):
        in_field[:] = whole.number
    has_ilm, has_rpe = np.isfinite(ilm[field.columns]), np.isfinite(rpe[field.columns])
    for flaw, marked in _flaws_in_places(field, signs, has_ilm, has_rpe):
        in_field[_widened(_wide_runs(marked, MIN_FLAW_WIDTH), FLAW_MARGIN)] = flaw.number
    flaws[np.broadcast_to(folded, flaws.shape)] = quality.FOLDED.number
    return flaws


def _flaw_of_whole(signs: Signs) -> Flaw | None:
    if np.isnan(signs.noise):
        return quality.UNFAMILIAR
    if signs.noise > MAX_NOISE_FOR_SURFACES:
        return quality.NO_SIGNAL
    if signs.noise > MAX_NOISE:
        return quality.WEAK_SIGNAL
    if signs.detail < MIN_DETAIL or signs.ilm_width > MAX_ILM_WIDTH:
        return quality.DEFOCUS
    if not TISSUE_GREYS[0] <= signs.tissue <= TISSUE_GREYS[1]:
        return quality.GREY_SCALE
    return None


def _flaws_in_places(
    field: Field, signs: Signs, has_ilm: np.ndarray, has_rpe: np.ndarray
) -> list[tuple[Flaw, np.ndarray]]:
    """Where each flaw lies. A later one explains an A-scan better than an earlier one."""
    disc = has_ilm & ~has_rpe
    if disc.mean() > MAX_DISC_WIDTH or not (signs.light[disc] > MIN_LIGHT_IF_UNTRACED).any():
        disc = np.zeros_like(disc)  # a true disc has a bright rim
    padding = _at_the_ends(~has_rpe & (signs.light < MAX_LIGHT_OF_PADDING))
    judged = ~_widened(disc, DISC_MARGIN) & ~padding
    judged &= field.top < field.bottom
    untraced = judged & ~has_rpe

    dark = judged & (signs.light < np.where(untraced, MIN_LIGHT_IF_UNTRACED, MIN_LIGHT))
    at_top = (signs.grey_at_top > TISSUE_AT_EDGE) & (untraced | (signs.room_over < NEAR_TOP))
    at_top |= signs.room_over < MIN_ROOM
    at_bottom = (signs.room_under < MIN_ROOM) | (untraced & (signs.grey_at_bottom > TISSUE_AT_EDGE))
    cut_off = ~_wide_runs(~(judged & (at_top | at_bottom)), MAX_GAP_WIDTH)
    return [
        (quality.UNFAMILIAR, _wide_runs(untraced, MAX_HOLE_WIDTH)),
        (quality.SHADOW, dark),
        (quality.CUT_OFF, cut_off),
    ]


def _at_the_ends(marked: np.ndarray) -> np.ndarray:
    """Only the runs that reach an end of the B-scan, or the sliver of a frame that lies there."""
    marked = _widened(marked, FLAW_MARGIN)
    return np.logical_and.accumulate(marked) | np.logical_and.accumulate(marked[::-1])[::-1]


def _window(marked: np.ndarray, share: float) -> int:
    return 2 * round(share * len(marked) / 2) + 1


def _wide_runs(marked: np.ndarray, share: float) -> np.ndarray:
    """Without the runs that are narrower than a share of the B-scan."""
    return ndimage.grey_opening(marked, _window(marked, share), mode="nearest")


def _widened(marked: np.ndarray, share: float) -> np.ndarray:
    """With a share of the B-scan added to both sides of each run."""
    return ndimage.maximum_filter1d(marked, _window(marked, 2 * share))
