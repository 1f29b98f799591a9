"""The three surfaces of one B-scan, from the network's log-odds of lying over each."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from octfluid.methods.model import Prediction

# Lengths are in pixels of the network's half-resolution output, 8 µm deep by 22 µm wide.
MAX_ODDS = 7.0  # so that a few certain pixels cannot outvote the rest of an A-scan
MIN_THICKNESS = 5  # of a retina, from the ILM to Bruch's membrane
MIN_DISC_WIDTH = 7
MIN_FOLD_WIDTH = 7
MIN_RETINA_WIDTH = 3
FAINT_HESITATION = 0.1  # of 1; so little, far from a surface, says nothing about its place
NEARBY = np.arange(-2, 4)[:, None]  # the rows round a surface that place it between pixels


class Layers(NamedTuple):
    """Surfaces in pixels of the working grid, for each A-scan of the network's output.

    Attributes
    ----------
    depths : (3, columns)
        The ILM, the RPE and Bruch's membrane, in that order. All are NaN where there is no
        retina; in the optic disc only the ILM is known.
    spreads : (3, columns)
        Over how many pixels the network hesitates about each. A crisp surface has 1 or 2.
    folded : (columns,)
        Where the retina is folded over at the top of the picture.
    """

    depths: np.ndarray
    spreads: np.ndarray
    folded: np.ndarray


def trace_layers(prediction: Prediction) -> Layers:
    """The likeliest split of each A-scan into vitreous, retina, PED and choroid, in that order."""
    rows = _likeliest_rows(prediction.over)
    chances = expit(prediction.over)
    height, width = chances.shape[1:]
    nearby = np.take_along_axis(chances, (rows[:, None] + NEARBY).clip(0, height - 1), 1)
    depths = np.maximum.accumulate((rows + NEARBY[0] + nearby.sum(1)).clip(0, height))
    spreads = (4 * chances * (1 - chances) - FAINT_HESITATION).clip(0).sum(1)

    in_disc = ndimage.median_filter(prediction.absent[0], 2 * MIN_DISC_WIDTH - 1) > 0.5
    folded = ndimage.median_filter(prediction.absent[1], 2 * MIN_FOLD_WIDTH - 1) > 0.5
    has_retina = (rows[2] - rows[0] >= MIN_THICKNESS) & ~in_disc & ~folded
    if width > MIN_RETINA_WIDTH:
        has_retina = ndimage.grey_opening(has_retina, MIN_RETINA_WIDTH)
    depths[1:, ~has_retina] = np.nan
    depths[0, ~(has_retina | in_disc) | folded] = np.nan
    return Layers(2 * depths, 2 * spreads, folded)


def _likeliest_rows(over: np.ndarray) -> np.ndarray:
    """For each surface, the last row over it, with no surface over the one before.

    A surface at a row scores the sum of the log-odds down to that row.
    """
    scores = np.cumsum(over.clip(-MAX_ODDS, MAX_ODDS), axis=1)
    for surface in range(1, len(scores)):
        scores[surface] += np.maximum.accumulate(scores[surface - 1], axis=0)
    depth = np.arange(scores.shape[1])[:, None]
    rows = [scores[-1].argmax(0)]
    for score in scores[-2::-1]:
        rows.insert(0, np.where(depth <= rows[0], score, -np.inf).argmax(0))
    return np.array(rows)
