"""Find the fovea of a volume, swollen or not.

Swelling and traction can turn the pit into a dome, but the bright inner layers still thin out
there. So the main sign is a spot under the ILM that is darker than the ring round it. A fold of
the retina, a dim B-scan or the edge of a membrane is darker than its neighbours on some sides
only. Each sign gives log-odds for each cell of the fundus, and their sum gives a probability.

The weights are rounded from a logistic fit on five Spectralis volumes, on B-scans of eyes with DME
and CNV, and on phantoms. docs/accuracy.md has the figures.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from octfluid.core.segmentation import Segmentation
from octfluid.retina.disc import find_disc, lacks_rpe
from octfluid.retina.projection import CELL_UM, Projection, blur, in_units_of, typical

# Bands of depth under the ILM, in µm. They are named for what lies there beside the fovea.
GANGLION_UM, PLEXIFORM_UM, NUCLEAR_UM = (8, 48), (56, 100), (100, 150)
MAX_BRIGHTNESS = 1.6  # of the inner layers' usual brightness, so that exudates count for little
ABSENT_BRIGHTNESS = 0.5  # in the same unit: that of the outer nuclear layer at a healthy fovea
RPE_MARGIN_UM = 50  # the RPE and the bright outer layers on it

SPOT_UM = 120  # standard deviation of the Gaussian over which a spot is averaged
SWELLING_UM = 700  # the same, for the thickness of the retina round a spot
PIT_RING_UM, DARK_RING_UM, DOME_RING_UM = 500, 800, 1000  # radii
RING_POINTS = 8
RING_POINTS_TO_SPARE_ONE = 5  # more than a half circle
EDGE_UM = 500  # the ends of a B-scan fade, so retina must be seen this far to both sides of a fovea


class Sign(NamedTuple):
    """How much a sign of the fovea counts."""

    weight: float  # log-odds for each unit
    limit: float  # in those units, beyond which it says no more


DARK_GANGLION = Sign(weight=8, limit=0.45)  # in the inner layers' usual brightness
DARK_PLEXIFORM = Sign(weight=17, limit=0.45)
DARK_NUCLEAR = Sign(weight=8, limit=0.3)  # what is left when traction has filled the pit
PIT = Sign(weight=0.17, limit=60)  # µm of depth
SWELLING = Sign(weight=7, limit=0.4)  # share by which the retina is thicker than its median
DOME = Sign(weight=0.05, limit=150)  # µm of height
# Oedema, traction and scars leave domes and pits anywhere. They count fully only if this dark.
DARKNESS_FOR_DOME, DARKNESS_FOR_PIT = 0.3, 0.15
# A cup is a dark pit too. This holds even where `find_disc` is not sure that it is one.
NO_RPE_LOG_ODDS, NO_RPE_UM = -14.0, 400  # for no RPE at all within a Gaussian of this deviation
# The sum that the signs must pass to speak for a fovea at all, by the scan's shorter side. A narrow
# scan can miss the fovea, while one that takes in the whole macula hardly can.
SHORTER_SIDES_UM, NO_FOVEA_LOG_ODDS = (4000, 4800), (2.5, 0.0)
HIDDEN_FOVEA_LOG_ODDS = 7.0  # what a faint fovea would have shown where a flaw hides the retina

# Most eyes fixate near the scan's centre, and some far from it: (share of eyes, deviation in µm).
FIXATION = ((0.8, 500), (0.2, 2000))
FIXATION_REACH_UM = 8000  # beyond which the chance is nil
# The fovea lies about 4.5 mm from the disc's centre, and so a little less from the middle of a disc
# that the scan's edge cuts: 4.0 to 4.2 mm in five Spectralis volumes.
DISC_DISTANCE_UM, DISC_DISTANCE_DEVIATION_UM = 4300, 450
FALSE_DISC = 0.05  # the weight left to other distances, in case the disc or the spacing is wrong
MIN_DISC_DISTANCE_UM = 2000  # from its edge
TOLERANCE_UM = 500  # the radius of the central subfield
MIN_CONFIDENCE = 0.6


class Fovea(NamedTuple):
    """Where the fovea lies.

    Attributes
    ----------
    centre : (float, float)
        As (B-scan, A-scan), from 0.
    confidence : float
        From 0 to 1: the share of the probability that lies within 0.5 mm of `centre`. It falls
        when the signs are weak, when another place shows them too, and when a flaw hides
        a likely place. It is not calibrated on graded volumes.
    """

    centre: tuple[float, float]
    confidence: float


def find_fovea(result: Segmentation) -> Fovea | None:
    """Find the likeliest place of the fovea.

    Parameters
    ----------
    result : Segmentation
        Of a volume with a spacing.

    Returns
    -------
    Fovea or None
        None if no place has a confidence of `MIN_CONFIDENCE`.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> phantom = make_phantom((25, 240, 256), fovea_offset_um=(-732, 0))
    >>> fovea = find_fovea(phantom.as_segmentation())
    >>> phantom.fovea[0], round(fovea.centre[0]), fovea.confidence > 0.9
    (9.0, 9, True)
    """
    projection = Projection.of(result)
    without_rpe = lacks_rpe(projection)
    disc = find_disc(projection, without_rpe)
    log_prior = _log_prior(projection, disc)
    log_odds = _log_odds(projection) + log_prior + NO_RPE_LOG_ODDS * blur(without_rpe, NO_RPE_UM)
    unjudged = np.isnan(log_odds)
    log_odds[unjudged] = -np.inf
    hidden = np.isnan(projection.to_map(np.ones(result.ilm.shape)))
    shorter_side_um = min(projection.bscans_um[-1], projection.ascans_um[-1])
    not_scanned = np.interp(shorter_side_um, SHORTER_SIDES_UM, NO_FOVEA_LOG_ODDS)
    elsewhere = [not_scanned, *(HIDDEN_FOVEA_LOG_ODDS + log_prior[hidden])]
    probability = np.exp(log_odds - special.logsumexp(np.append(log_odds, elsewhere)))

    row, column = np.unravel_index(blur(probability, SPOT_UM).argmax(), probability.shape)
    near = (
        projection.distance_from(projection.across_um[row], projection.along_um[column])
        <= TOLERANCE_UM
    )
    confidence = float(probability[near].sum())
    # Where the signs still rise at the edge of what was seen, the fovea lies beyond it.
    at_edge = ndimage.binary_dilation(unjudged, border_value=1).flat[(probability * near).argmax()]
    if confidence < MIN_CONFIDENCE or at_edge or row in (0, len(probability) - 1):
        return None
    across_um, along_um = CELL_UM * np.array(ndimage.center_of_mass(probability * near))
    bscan, ascan = projection.to_scan(across_um, along_um)
    return Fovea((round(bscan, 1), round(ascan, 1)), round(confidence, 2))


def _log_odds(projection: Projection) -> np.ndarray:
    """What the signs say of each cell. NaN where a fovea could not be seen."""
    result, inner, rpe = projection.result, projection.inner_layers, projection.rpe

    def darkness(band: np.ndarray, reference: np.ndarray) -> np.ndarray:
        relative = in_units_of(band, reference).clip(0, MAX_BRIGHTNESS)
        return _dip(projection.to_map(relative), DARK_RING_UM)

    def layer(band_um: tuple[float, float]) -> np.ndarray:
        """Where a thin retina ends over the band, a scar or the RPE must not pass for a layer."""
        band = projection.brightness(result.ilm, band_um)
        is_absent = (result.rpe - result.ilm) * projection.depth_um < band_um[1] + RPE_MARGIN_UM
        return np.where(is_absent, np.minimum(band, ABSENT_BRIGHTNESS * typical(inner)), band)

    ganglion, plexiform, nuclear = (
        darkness(layer(band_um), inner) for band_um in (GANGLION_UM, PLEXIFORM_UM, NUCLEAR_UM)
    )
    # A floater darkens the whole A-scan, from the surface to the RPE. That much is no sign.
    shadow = np.minimum(ganglion, darkness(rpe, rpe)).clip(0)
    ganglion, plexiform, nuclear = ganglion - shadow, plexiform - shadow, nuclear - shadow

    thickness_um = projection.to_map((result.rpe - result.ilm) * projection.depth_um)
    # New vessels gather under the fovea as oedema does in it, so PED counts as swelling.
    whole_um = projection.to_map(
        (np.fmax(result.rpe, result.bruch) - result.ilm) * projection.depth_um
    )
    known_um = whole_um[whole_um > 0]
    swelling = blur(whole_um, SWELLING_UM) / (np.median(known_um) if known_um.size else np.nan) - 1
    pit_um = _dip(thickness_um, PIT_RING_UM).clip(0, PIT.limit)
    dome_um = np.nan_to_num(_dip(-thickness_um, DOME_RING_UM)).clip(0, DOME.limit)
    signs = (
        (DARK_GANGLION, ganglion),
        (DARK_PLEXIFORM, plexiform),
        (DARK_NUCLEAR, nuclear.clip(0)),
        (PIT, pit_um * (np.maximum(ganglion, plexiform) / DARKNESS_FOR_PIT).clip(0, 1)),
        (SWELLING, swelling),
        (DOME, dome_um * (plexiform / DARKNESS_FOR_DOME).clip(0, 1)),
    )
    log_odds = np.sum([sign.weight * np.minimum(cells, sign.limit) for sign, cells in signs], 0)
    to_both_sides = np.ones((1, 2 * round(EDGE_UM / CELL_UM) + 1), bool)
    seen = np.isfinite(projection.to_map(result.ilm))
    return np.where(ndimage.binary_erosion(seen, to_both_sides), log_odds, np.nan)


def _dip(cells: np.ndarray, radius_um: float) -> np.ndarray:
    """How far each spot lies under the ring round it.

    The ring counts by its lowest point, or by its second lowest if most of it was scanned, since
    one point may fall on a cyst or a vessel.
    """
    smooth = blur(cells, SPOT_UM)
    angles = np.linspace(0, 2 * np.pi, RING_POINTS, endpoint=False)
    reach, (rows, columns) = round(radius_um / CELL_UM), smooth.shape
    padded = np.pad(smooth, reach, constant_values=np.nan)
    corners = np.rint(reach * (1 + np.column_stack([np.sin(angles), np.cos(angles)]))).astype(int)
    ring = np.array([padded[top : top + rows, left : left + columns] for top, left in corners])
    lowest, second_lowest = np.sort(ring, axis=0)[:2]
    mostly_scanned = np.isfinite(ring).sum(0) >= RING_POINTS_TO_SPARE_ONE
    return np.where(mostly_scanned, second_lowest, lowest) - smooth


def _log_prior(projection: Projection, disc: np.ndarray) -> np.ndarray:
    """The log of the chance that the fovea lies in each cell, before its signs are looked at."""
    scan_centre = np.array([projection.bscans_um[-1], projection.ascans_um[-1]]) / 2
    disc_centre = CELL_UM * np.array(ndimage.center_of_mass(disc)) if disc.any() else None

    def density(across_um: np.ndarray, along_um: np.ndarray) -> np.ndarray:
        distance = np.hypot(across_um[:, None] - scan_centre[0], along_um - scan_centre[1])
        chance = sum(share * _gaussian(distance, sigma) / sigma**2 for share, sigma in FIXATION)
        if disc_centre is not None:
            distance = np.hypot(across_um[:, None] - disc_centre[0], along_um - disc_centre[1])
            miss = distance - DISC_DISTANCE_UM
            chance *= FALSE_DISC + _gaussian(miss, DISC_DISTANCE_DEVIATION_UM)
        return np.asarray(chance)

    # The fovea may lie outside the scan, so the chances add up to 1 over a wider area.
    wider = np.arange(-FIXATION_REACH_UM, FIXATION_REACH_UM, CELL_UM)
    total = density(scan_centre[0] + wider, scan_centre[1] + wider).sum()
    log_prior = np.log(density(projection.across_um, projection.along_um) / total)
    if disc.any():
        log_prior[CELL_UM * ndimage.distance_transform_edt(~disc) < MIN_DISC_DISTANCE_UM] = -np.inf
    return log_prior


def _gaussian(distance: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * (distance / sigma) ** 2)
