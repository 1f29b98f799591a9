"""From log-odds to labels, surfaces and doubt that agree with each other."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.special import expit

from octfluid.core.lesions import IRF, PED, SRF
from octfluid.core.segmentation import DOUBT_STEPS
from octfluid.methods.doubt import chance_wrong
from octfluid.methods.neighbours import Neighbour, seen_once, share_fluid, smooth_surfaces
from octfluid.methods.odds import Odds
from octfluid.methods.pipeline import Findings

# Sizes are in pixels of the working grid, about 4 µm deep by 11 µm wide. The evidence for
# something is the sum of its pixels' log-odds. The limits were chosen on the cross-validated scans.
MIN_POCKET_EVIDENCE = 8.0
MIN_BSCAN_EVIDENCE = 50.0
# Within about a millimetre of the optic disc, vessels and steep layers mimic small cysts.
BESIDE_DISC, MIN_EVIDENCE_BESIDE_DISC = 100, 300.0
MIN_SRF_EVIDENCE = 100.0
MIN_PED_HEIGHT = 2.0
MIN_PED_EVIDENCE = 30.0
MAX_PED_STEEPNESS = 3.0  # mean height over width; a steeper spike is a surface that went astray
MIXED_SHARE = 0.3  # a pocket with this much of the rarer type keeps both types

# With more of its A-scans folded over, a B-scan is so steep that the rest is misread as well.
# All of it then counts as folded, and so as missing.
MAX_FOLDED_SHARE = 0.3

EVEN_CHANCE = 0.5  # of being wrong, which is an indeterminacy of 1
LONE_POCKET_CHANCE = 0.4  # the least for a pocket that neither neighbouring B-scan shows


def decode_bscan(odds: Odds, neighbours: Sequence[Neighbour], finds_ped: bool) -> Findings:
    """Decide on each pixel of a B-scan.

    Fluid lies between the ILM and the RPE, and PED is exactly what lies between the RPE and
    Bruch's membrane, so labels and surfaces cannot disagree.

    Parameters
    ----------
    odds
        The evidence on this B-scan.
    neighbours
        That of the B-scans on either side, as far as they are alike enough to count.
    finds_ped
        Whether the model reports PED and Bruch's membrane.
    """
    if odds.folded.mean() > MAX_FOLDED_SHARE:
        nothing = np.zeros(odds.fluid.shape, np.uint8)
        window, (ilm, _, bruch) = (odds.rows, slice(None)), odds.surfaces
        return Findings(window, nothing, nothing, ilm, bruch, bruch, folded=True)
    if len(neighbours) == 2:
        odds = share_fluid(smooth_surfaces(odds, *neighbours), *neighbours)
    ilm, rpe, bruch = odds.surfaces
    fluid, ped = odds.fluid.astype(np.float32), odds.ped.astype(np.float32)
    if finds_ped:
        rpe = _rpe_over_ped(rpe, bruch, ped, odds.zoom)
    in_retina = odds.between(ilm, rpe)
    evidence = fluid * (odds.zoom[0] * odds.zoom[1])
    in_disc = np.isfinite(ilm) & np.isnan(rpe)
    beside_disc = ndimage.maximum_filter1d(in_disc, round(2 * BESIDE_DISC / odds.zoom[1]))
    labels = _judge_pockets((fluid > 0) & in_retina, evidence, odds.subretinal, beside_disc)

    wrong = chance_wrong(odds, in_retina)
    wrong[(fluid > 0) & (labels == 0)] = EVEN_CHANCE  # overruled, so it still widens the range
    np.maximum(wrong, LONE_POCKET_CHANCE, out=wrong, where=seen_once(odds, neighbours))
    if finds_ped:
        heaped = odds.between(rpe, bruch)
        labels[heaped] = PED
        wrong = np.maximum(wrong, np.where((ped > 0) == heaped, expit(-np.abs(ped)), EVEN_CHANCE))
    wrong[:, np.isnan(rpe)] = 0  # in the disc and where nothing was read, nothing is measured
    doubt = np.rint(np.minimum(wrong / EVEN_CHANCE, 1) * DOUBT_STEPS).astype(np.uint8)
    window = (odds.rows, slice(None))
    traced = bruch if finds_ped else np.nan
    return Findings(window, labels, doubt, ilm, rpe, traced, odds.folded)


def _rpe_over_ped(
    rpe: np.ndarray, bruch: np.ndarray, ped: np.ndarray, zoom: tuple[float, float]
) -> np.ndarray:
    """The RPE lies on Bruch's membrane, but for the mounds that have enough evidence."""
    heights = (bruch - rpe) * zoom[0]
    mounds, _ = ndimage.label(heights >= MIN_PED_HEIGHT)
    evidence = np.bincount(mounds, ped.clip(0).sum(0) * zoom[0] * zoom[1])[mounds]
    widths = np.bincount(mounds)[mounds]
    mean_heights = np.bincount(mounds, np.nan_to_num(heights))[mounds] / widths
    is_mound = mean_heights <= MAX_PED_STEEPNESS * widths * zoom[1]
    return np.where((mounds > 0) & (evidence >= MIN_PED_EVIDENCE) & is_mound, rpe, bruch)


def _judge_pockets(
    wet: np.ndarray, evidence: np.ndarray, subretinal: np.ndarray, beside_disc: np.ndarray
) -> np.ndarray:
    """Drop faint specks, and give each pocket one type unless it clearly holds both."""
    labels = np.zeros(wet.shape, np.uint8)
    evidence, votes = evidence[wet], subretinal[wet]
    if evidence.sum() < MIN_BSCAN_EVIDENCE:
        return labels
    pockets = ndimage.label(wet)[0][wet] - 1
    share = (np.bincount(pockets, votes) / np.bincount(pockets))[pockets]
    mixed = np.minimum(share, 1 - share) >= MIXED_SHARE
    is_subretinal = np.where(mixed, votes, share > 0.5)
    near_disc = np.bincount(pockets, beside_disc[np.nonzero(wet)[1]]) > 0
    needed = np.where(near_disc, MIN_EVIDENCE_BESIDE_DISC, MIN_POCKET_EVIDENCE)
    kept = (np.bincount(pockets, evidence) >= needed)[pockets]
    if evidence[is_subretinal].sum() < MIN_SRF_EVIDENCE:
        kept &= ~is_subretinal
    labels[wet] = np.where(is_subretinal, SRF, IRF) * kept
    return labels
