"""Which cells are IRF and which SRF, for the `ncm` method: the cues, weighed by a small table."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import logit

from octfluid.core.lesions import IRF, SRF
from octfluid.methods.band import CELL_AREA_UM2, CELL_WIDTH_UM, Band
from octfluid.methods.cues import find_cues
from octfluid.methods.subretinal import LowRuns, find_low_runs, find_pockets, has_shape_of_srf
from octfluid.neutrosophic.likelihood import Clustering


class Table(NamedTuple):
    """All that was fitted to graded scans. docs/method.md explains each cue.

    Attributes
    ----------
    irf : mapping of str to float
        Each cue's weight in the log-odds that a cell is IRF.
    srf : mapping of str to float
        Each cue's weight in the log-odds that an A-scan's lowest dark run is SRF.
    first_irf, least_srf : float
        The strength that a B-scan's best pocket of IRF needs, and that each pocket of SRF needs.
        A pocket's strength is its area in µm² times its mean margin.
    """

    irf: Mapping[str, float]
    srf: Mapping[str, float]
    first_irf: float
    least_srf: float


# `python benchmarks/fit_ncm.py` prints this table.
TABLE = Table(
    irf=MappingProxyType(
        {
            "constant": -10.45,
            "grey": -11.95,
            "indeterminacy": 3.34,
            "falsity": -0.21,
            "roof": 5.16,
            "brighter wall": 2.15,
            "dimmer wall": 2.14,
            "upright edges": 1.72,
            "height": 5.35,
            "share of height": -2.24,
            "swelling": 4.03,
            "A-scan": -2.66,
            "RPE": 2.89,
            "ellipsoid zone": -1.72,
        }
    ),
    srf=MappingProxyType(
        {
            "constant": -9.82,
            "grey": -2.74,
            "darkest": -9.3,
            "roof": 5.2,
            "step from the RPE": 6.73,
            "retina over it": 7.29,
            "height": -5.94,
        }
    ),
    first_irf=2093,
    least_srf=10548,
)

# Dice is best if all is marked whose chance is well under a half. These chances gave the best on
# the graded scans. A margin is the amount by which log-odds exceed them.
IRF_ODDS, SRF_ODDS = float(logit(0.25)), float(logit(0.15))
NO_FLUID = -20.0  # the margin of a cell in which none can lie
DROPPED = -0.5  # the margin of a pocket that is too small or too faint to be reported
MIN_AREA_UM2 = 700  # a smaller pocket is under 30 µm across
# The optic disc and the shadows of its vessels look like a swollen retina with cysts, and lie at a
# side of a macular scan. So in this share of the width at each side, strength counts for little.
SIDE_SHARE, SIDE_WEIGHT = 0.22, 0.02
SRF_SHARE = 1 / 3  # of a pocket's area, from which the whole of it is SRF


class Verdict(NamedTuple):
    """What a table makes of one B-scan.

    Attributes
    ----------
    labels : ndarray of uint8
        For each cell of the band, 0, `IRF` or `SRF`.
    margins : ndarray
        Of each cell. Near 0 it is indeterminate.
    irf_strength, srf_strength : float
        Of the best pocket of each type, whether it was reported or not.
    """

    labels: np.ndarray
    margins: np.ndarray
    irf_strength: float
    srf_strength: float


def weigh(band: Band, found: Clustering, table: Table = TABLE) -> Verdict:
    """Decide which cells are SRF, and then which of the others are IRF.

    Parameters
    ----------
    band : Band
    found : Clustering
        Of the band's cells.
    table : Table

    Returns
    -------
    Verdict
    """
    srf_margins, srf_strength = _weigh_runs(find_low_runs(band, found.grey), table)
    srf = srf_margins > 0
    margins = log_odds(find_cues(band, found, srf), table.irf) - IRF_ODDS
    margins[srf | ~band.inside] = NO_FLUID

    wet = (margins > 0) | srf
    pockets, count = ndimage.label(wet)
    pocket_of = pockets[wet]

    def area_um2(weights: np.ndarray | None = None) -> np.ndarray:
        return CELL_AREA_UM2 * np.bincount(pocket_of, weights, minlength=count + 1)

    from_middle = np.abs(np.linspace(-0.5, 0.5, wet.shape[1], dtype=np.float32))
    by_place = np.where(from_middle < 0.5 - SIDE_SHARE, np.float32(1), np.float32(SIDE_WEIGHT))
    areas, irf_strength = area_um2(), float(area_um2((margins * by_place)[wet].clip(0)).max())
    # The rim of a subretinal pocket is no cyst.
    is_srf = srf[wet] | (area_um2(srf[wet]) > SRF_SHARE * areas)[pocket_of]
    # Any eye has some dark spot. Beside plain fluid, a faint pocket is far more likely to be real.
    is_irf = (areas >= MIN_AREA_UM2)[pocket_of] & (irf_strength >= table.first_irf)

    labels = np.zeros(wet.shape, np.uint8)
    labels[wet] = np.select([is_srf, is_irf], [SRF, IRF])
    margins[wet & (labels == 0)] = DROPPED
    return Verdict(labels, np.maximum(margins, srf_margins), irf_strength, srf_strength)


def _weigh_runs(runs: LowRuns, table: Table) -> tuple[np.ndarray, float]:
    """Each cell's margin for SRF, and the strength of the best pocket."""
    margins = np.where(runs.heights_um > 0, log_odds(runs.cues, table.srf) - SRF_ODDS, NO_FLUID)
    best = 0.0
    for pocket in find_pockets(runs, margins > 0):
        heights = runs.heights_um[pocket]
        strength = float(margins[pocket] @ heights) * CELL_WIDTH_UM
        if not has_shape_of_srf(runs, pocket):
            strength = 0.0
        best = max(best, strength)
        if strength <= table.least_srf:
            margins[pocket] = DROPPED
    return np.where(runs.cells, margins, NO_FLUID), best


def log_odds(cues: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """Add up the cues, each times its weight.

    Parameters
    ----------
    cues : mapping of str to ndarray
        Their shapes broadcast together.
    weights : mapping of str to float

    Returns
    -------
    ndarray of float32

    Examples
    --------
    >>> log_odds({"constant": np.ones(1), "grey": np.array([0, 0.5])}, {"constant": 1, "grey": -4})
    array([ 1., -1.], dtype=float32)
    """
    total = np.zeros(np.broadcast_shapes(*(cue.shape for cue in cues.values())), np.float32)
    for name, weight in weights.items():
        total += weight * cues[name]
    return total
