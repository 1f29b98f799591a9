"""The signs by which the `ncm` method tells fluid from tissue that is merely dark.

Greys run from 0 in the vitreous to 1 in typical tissue. docs/method.md explains each cue.
"""

import numpy as np
from numba import njit
from scipy import ndimage

from octfluid.methods.band import CELL_DEPTH_UM, CELL_WIDTH_UM, HEALTHY_THICKNESS_UM, Band, in_cells
from octfluid.neutrosophic.likelihood import Clustering, squared_steps
from octfluid.retina.field import block_means

MAX_GREY = 1.1  # a brighter wall is no better a wall
# Tissue counts as a pocket's wall or roof, but by a factor e less for each such distance away.
WALL_REACH_UM, ROOF_REACH_UM = 1100, 400
TEXTURE_UM = (72, 300)  # the depth and width in which the direction of edges is taken
TEXTURE_BLOCK = (3, 4)  # cells
LEAST_EDGE = 4e-5  # a squared step in grey; a window with less has no direction

# Heights over the RPE's outer edge.
RPE_UM = (0, 40)
ELLIPSOID_ZONE_UM = (48, 88)
OUTER_RETINA_UM = 180  # up to the top of the outer nuclear layer, which is dark in every eye

FULLY_SWOLLEN_UM = 510  # a thicker retina is no more likely to hold fluid
MAX_BAND_GREY = 1.5  # of the RPE and the ellipsoid zone


def find_cues(band: Band, found: Clustering, srf: np.ndarray) -> dict[str, np.ndarray]:
    """Measure each cue of `evidence.TABLE.irf`.

    Parameters
    ----------
    band : Band
    found : Clustering
        Of the band's cells.
    srf : ndarray of bool
        The cells of SRF. It lifts the retina, so heights and thickness are taken from its roof.

    Returns
    -------
    dict of str to ndarray
        Each broadcasts to the band's shape, and lies between about 0 and 1.
    """
    grey = found.grey.clip(0, MAX_GREY) * (band.height_um < band.thickness_um)
    left, right = _brightest_beside(grey, np.exp(-CELL_WIDTH_UM / WALL_REACH_UM))
    lift_um = srf.sum(0, np.float32) * CELL_DEPTH_UM
    height, thickness = band.height_um - lift_um, np.maximum(band.thickness_um - lift_um, 1)
    swelling = np.log(thickness / HEALTHY_THICKNESS_UM)
    tissue = band.inside & ~srf
    return {
        "constant": np.ones(1, np.float32),
        "grey": grey,
        "indeterminacy": found.indeterminacy,
        "falsity": found.falsity,
        "roof": _brightest_before(grey, np.exp(-CELL_DEPTH_UM / ROOF_REACH_UM)),
        "brighter wall": np.maximum(left, right),
        "dimmer wall": np.minimum(left, right),
        "upright edges": _upright_share(grey, band.inside),
        "height": np.minimum(height / OUTER_RETINA_UM, 1),
        "share of height": height / thickness,
        "swelling": swelling.clip(0, float(np.log(FULLY_SWOLLEN_UM / HEALTHY_THICKNESS_UM))),
        "A-scan": (grey * tissue).sum(0) / tissue.sum(0, np.float32).clip(1),
        "RPE": _brightest_between(found.grey, band.height_um, RPE_UM),
        "ellipsoid zone": _brightest_between(found.grey, height, ELLIPSOID_ZONE_UM),
    }


def _upright_share(grey: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """How much of the edges nearby is upright. Cysts have upright walls, and layers lie flat."""
    # The window is large, so it is moved in steps of a block.
    window = np.divide(in_cells(*TEXTURE_UM), TEXTURE_BLOCK).round().astype(int).tolist()
    flat, upright = (
        ndimage.uniform_filter(block_means(steps * inside, *TEXTURE_BLOCK), window)
        for steps in squared_steps(grey)
    )
    share = upright / (upright + flat + LEAST_EDGE)
    rows, columns = grey.shape
    return share.repeat(TEXTURE_BLOCK[1], 1).repeat(TEXTURE_BLOCK[0], 0)[:rows, :columns]


def _brightest_between(grey: np.ndarray, height: np.ndarray, limits: tuple[int, int]) -> np.ndarray:
    """For each A-scan, the brightest grey between two heights."""
    between = (height > limits[0]) & (height < limits[1])
    return np.minimum((grey * between).max(0), MAX_BAND_GREY)


@njit(cache=True, nogil=True, fastmath=True)
def _brightest_before(grey: np.ndarray, fading: float) -> np.ndarray:
    """The running maximum down each column, times `fading` for each row that it is carried."""
    brightest = grey.copy()
    for y in range(1, len(grey)):
        row, before = brightest[y], brightest[y - 1]
        for x in range(len(row)):
            row[x] = max(row[x], np.float32(fading) * before[x])
    return brightest


@njit(cache=True, nogil=True)
def _brightest_beside(grey: np.ndarray, fading: float) -> tuple[np.ndarray, np.ndarray]:
    """The same along each row, from the left and from the right."""
    left = _brightest_before(grey.T.copy(), fading)
    right = _brightest_before(grey.T[::-1].copy(), fading)[::-1]
    return left.T.copy(), right.T.copy()
