"""Tell a B-scan from noise and from other pictures, with no training."""

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.retina.field import BLOCK, Field, block_means
from octfluid.retina.grid import View

THUMBNAIL = (64, 48)
MAX_ODDNESS = 3.0  # the oddest of 1,286 real B-scans scored 1.2


def require_layers(field: Field) -> None:
    """A retina is a bright band across the image, with dark vitreous over it, fading below."""
    steps = np.maximum(np.array(field.image.shape) // THUMBNAIL, 1).tolist()
    whole_blocks = block_means(field.image, *steps)[: len(field.image) // steps[0]]
    grey = field.relative(whole_blocks)
    profiles = grey - grey.mean(0)
    likeness = (profiles[:, 1:] * profiles[:, :-1]).sum() / max((profiles**2).sum(), 1e-9)
    if likeness < 0.6 or field.span < 12:
        raise NoRetinaError("the image holds noise or texture, not layers")
    at_peak = grey.argmax(0), np.arange(grey.shape[1])
    over = np.minimum.accumulate(grey)[at_peak]
    under = np.minimum.accumulate(grey[::-1])[::-1][at_peak]
    peak, over, under = np.sort([grey[at_peak], over, under])[:, len(over) // 2]
    if peak < 0.4 or over > 0.2 or under > peak - 0.2:
        raise NoRetinaError("the image has no bright band under a dark vitreous")


def require_surfaces(view: View, ilm: np.ndarray, rpe: np.ndarray, rpe_grey: float = 0.3) -> None:
    """Surfaces can be drawn in any picture; a retina's follow real edges."""
    columns = np.flatnonzero(np.isfinite(ilm))[::4]

    def grey(surface: np.ndarray, *offsets: int) -> np.ndarray:
        rows = surface[columns].astype(int) + np.array(offsets)[:, None]
        pixels = view.image[rows.clip(0, len(view.image) - 1), columns]
        return view.field.relative(pixels.mean(0))

    vitreous, inner = grey(ilm, -30, -20, -12, -8, -5), grey(ilm, 2, 4, 6, 9, 12)
    band, choroid = grey(rpe, -6, -4, -2), grey(rpe, 4, 8, 14, 22)
    follows_ilm = ((vitreous < 0.4) & (inner > vitreous + 0.12)).mean()
    follows_rpe = ((band > rpe_grey) & (band > choroid + 0.03) & (choroid > rpe_grey / 15)).mean()
    follows_edges = follows_ilm >= 0.5 and follows_rpe >= 0.45 and follows_ilm + follows_rpe > 1.15
    if not follows_edges or not 25 < np.median((rpe - ilm)[columns]) < 280:
        raise NoRetinaError("no ILM and RPE run across the image")
    unmistakable = follows_ilm + follows_rpe > 1.85  # most B-scans, which saves their time
    if not unmistakable and _oddness(view, ilm, rpe) > MAX_ODDNESS:
        raise NoRetinaError("the image looks like a photograph or a drawing, not a B-scan")


def _oddness(view: View, ilm: np.ndarray, rpe: np.ndarray) -> float:
    """Disease makes a B-scan odd in one way or two. Other pictures are odd in many."""
    grey = view.field.relative(block_means(view.image))
    depth = BLOCK * (np.arange(len(grey))[:, None] + 0.5)
    over, under = grey[depth < ilm[::BLOCK] - 12], grey[depth > rpe[::BLOCK] + 110]
    down, across = (np.abs(np.diff(grey, axis=axis)).mean() for axis in (0, 1))
    signs = np.array(
        [  # each with a usual value, and the most that a real scan should show
            ((over > 0.3).sum() / max(over.size, 20), 0.02, 0.1),  # things in the vitreous
            ((under > 0.4).sum() / max(under.size, 20), 0.01, 0.05),  # light far below the RPE
            (BLOCK * np.median((grey > 0.6 * grey.max(0)).sum(0)), 56, 90),  # thick bright bands
            ((grey > 0.5).mean(), 0.22, 0.43),  # bright nearly everywhere
            (np.median(np.abs(np.diff(grey.argmax(0)))), 1, 2),  # a brightest layer that jumps
            (-down / across, -1, -0.5),  # no more change in depth than sideways
        ]
    )
    values, usual, most = signs.T
    return float(((values - usual) / (most - usual)).clip(0, 2).sum())
