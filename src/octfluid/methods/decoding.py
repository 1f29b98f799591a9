"""From the network's half-resolution log-odds to surfaces, labels and doubt."""

import numpy as np
from scipy import ndimage

from octfluid.core.lesions import IRF, SRF
from octfluid.core.segmentation import DOUBT_STEPS
from octfluid.methods.model import Prediction

MIN_THICKNESS = 10
# Fluid stands if the log-odds of its pixels add up to this much.
MIN_POCKET_EVIDENCE = 4.0
MIN_BSCAN_EVIDENCE = 25.0
MIN_SRF_EVIDENCE = 125.0  # in a B-scan; less was mostly dark outer retina beside a lesion
EVEN_ODDS = 128


def decode_fluid(
    prediction: Prediction, ilm: np.ndarray, rpe: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three 8-bit maps that can be enlarged: the odds of fluid, its type, and the doubt."""
    depth = 2 * np.arange(len(prediction.fluid))[:, None] + 1
    inside = (depth > ilm) & (depth < rpe)
    kinds = _judge_pockets(np.where(inside, prediction.fluid, -1), prediction.subretinal)
    odds = np.where(kinds > 0, prediction.fluid, np.minimum(prediction.fluid, -0.1))
    wrong = np.minimum(_sigmoid(prediction.doubt), 0.5)
    wrong[(prediction.fluid > 0) & (kinds == 0) & inside] = 0.5  # overruled
    return as_bytes(odds), _spread_out(kinds), (2 * DOUBT_STEPS * wrong + 0.5).astype(np.uint8)


def decode_surfaces(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest split of each A-scan into vitreous, retina and choroid, in that order."""
    rows = np.arange(regions.shape[1])[:, None]
    entering, leaving = np.cumsum(regions.clip(-7, 7), axis=1)
    bottom = (np.maximum.accumulate(entering, axis=0) + leaving).argmax(0)
    top = np.where(rows <= bottom, entering, -np.inf).argmax(0)

    def refined(odds_over: np.ndarray, row: np.ndarray) -> np.ndarray:
        near = odds_over[
            (row + np.arange(-2, 4)[:, None]).clip(0, len(rows) - 1), np.arange(len(row))
        ]
        return (2 * (row - 2 + _sigmoid(near).sum(0))).clip(0, 2 * len(rows))

    ilm, rpe = refined(regions[0], top), refined(regions[1], bottom)
    found = 2 * (bottom - top) >= MIN_THICKNESS
    found[1:-1] &= found[:-2] & found[2:]
    return np.where(found, ilm, np.nan), np.where(found, rpe, np.nan)


def _sigmoid(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds.clip(-20, 20)))


def _judge_pockets(odds: np.ndarray, subretinal: np.ndarray) -> np.ndarray:
    """Drop faint specks, and give each pocket one type unless it clearly holds both."""
    kinds = np.zeros(odds.shape, np.uint8)
    wet = odds > 0
    pockets = ndimage.label(wet)[0][wet] - 1
    evidence = np.bincount(pockets, odds[wet])
    if evidence.sum() < MIN_BSCAN_EVIDENCE:
        return kinds
    votes = subretinal[wet] > 0
    share = (np.bincount(pockets, votes) / np.bincount(pockets))[pockets]
    is_subretinal = np.where(np.abs(share - 0.5) > 0.2, share > 0.5, votes)
    stands = (evidence >= MIN_POCKET_EVIDENCE)[pockets]
    if odds[wet][is_subretinal].sum() < MIN_SRF_EVIDENCE:
        stands &= ~is_subretinal
    kinds[wet] = np.where(is_subretinal, SRF, IRF) * stands
    return kinds


def as_bytes(odds: np.ndarray) -> np.ndarray:
    return (odds.clip(-7.9, 7.9) * 16 + EVEN_ODDS).astype(np.uint8)


def double(values: np.ndarray, nearest: bool) -> np.ndarray:
    """8-bit values at twice the size, bilinear unless `nearest`."""
    if nearest:
        return values.repeat(2, 1).repeat(2, 0)
    sums = values.T.astype(np.uint16, order="C")
    for last in (False, True):
        doubled = np.repeat(3 * sums, 2, axis=0)
        doubled[::2] += np.concatenate([sums[:1], sums[:-1]])
        doubled[1::2] += np.concatenate([sums[1:], sums[-1:]])
        sums = doubled if last else np.ascontiguousarray(doubled.T)
    return ((sums + 8) >> 4).astype(np.uint8)


def _spread_out(kinds: np.ndarray) -> np.ndarray:
    """Types reach one pixel further, since an interpolated outline may."""
    padded = np.pad(kinds, 1)
    tall = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
    around = np.maximum(np.maximum(tall[:, :-2], tall[:, 2:]), tall[:, 1:-1])
    return np.where(kinds > 0, kinds, around)
