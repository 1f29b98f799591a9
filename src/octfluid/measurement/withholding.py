"""Decide which figures the unreadable parts of a scan leave standing.

A figure is withheld when what could lie in the unreadable A-scans of its region is more than a
small share of it. So a shadow costs only the zones that it falls on, and a thin one costs nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from octfluid.core.quality import BLINK, NO_FLAW, flaw_of, hides_surfaces
from octfluid.core.segmentation import Segmentation
from octfluid.measurement.ranges import VALUE

THICKNESS_KEYS = ("thickness", "thickness_bruch")

# A figure should lie within 15% of that of a flawless scan. The rest is left to the method's noise.
MAX_SHARE_AT_RISK = 0.1
# So little is never a cause, or the least flaw would withhold every figure of 0. It is one small
# cyst in a B-scan (µm²) and in a zone (µm³), and a few in a volume.
NEGLIGIBLE_UM2, NEGLIGIBLE_IN_ZONE_UM3, NEGLIGIBLE_UM3 = 2_000.0, 0.5e6, 2e6
# Unread retina that is 40% thicker or thinner than the rest then moves the mean by 8%.
MAX_UNREAD_SHARE_FOR_THICKNESS = 0.2

SURROUNDINGS_UM = 300  # over which the readable A-scans beside a gap say what may lie in it
# Further than this from any readable A-scan, a lesion could lie unseen. Rasters of 25 B-scans leave
# as much between their lines.
UNSEEN_FROM_UM = 125
UNSEEN_SLOPE, MAX_UNSEEN_HEIGHT_UM = 0.5, 150  # how high such a lesion is taken to be
# The edges of a scan often fade or leave the picture, and seldom hold a lesion that does not reach
# further in. This share at each edge is judged by its surroundings alone.
END_SHARE = 0.15
# In a zone, the neighbours of a lone missing B-scan stand in for it, and err by this share of it.
BRIDGING_ERROR = 0.35
# The size of a scan that has no spacing, as (across the B-scans, depth, along them).
USUAL_EXTENT_UM = (6000.0, 2000.0, 6000.0)

# Sums a value for each A-scan over a region, in µm of width or µm² of area.
Integral = Callable[[np.ndarray], float]


def flaws_of(result: Segmentation) -> np.ndarray:
    """A result's map of flaws, with each B-scan that has no retina marked as well."""
    unmarked = ~result.readable[:, None] & (result.flaws == NO_FLAW)
    return np.where(unmarked, np.uint8(BLINK.number), result.flaws)


@dataclass(frozen=True, eq=False)
class Risks:
    """What the unreadable A-scans of one scan may hide. Each array is (B-scan, A-scan).

    Attributes
    ----------
    flaws : ndarray of uint8
    found_um, at_risk_um : mapping of str to ndarray
        For each class, its height as it was found, and how far off that may be.
    bridged : ndarray of bool
        The lone B-scans without a retina, whose neighbours stand in for them.
    steps_um : (float, float, float)
        The spacing, or the usual one for a scan of this size. It only weighs risks, and never
        enters a figure.
    is_volume : bool

    Examples
    --------
    >>> from dataclasses import replace
    >>> from octfluid.measurement.ranges import lesion_heights
    >>> from octfluid.phantom import make_phantom
    >>> result = make_phantom((1, 240, 256)).as_segmentation()
    >>> flaws = np.zeros((1, 256), np.uint8)
    >>> flaws[:, 100:160] = 2
    >>> Risks.of(replace(result, flaws=flaws), lesion_heights(result)).in_scan()["fluid"]
    'a shadow hides the retina'
    """

    flaws: np.ndarray
    found_um: Mapping[str, np.ndarray]
    at_risk_um: Mapping[str, np.ndarray]
    bridged: np.ndarray
    steps_um: tuple[float, float, float]
    is_volume: bool

    @classmethod
    def of(cls, result: Segmentation, heights: Mapping[str, np.ndarray]) -> "Risks":
        """The risks of a result, given its heights as `lesion_heights` counts them."""
        scan, flaws = result.scan, flaws_of(result)
        sizes = zip(scan.spacing.steps, USUAL_EXTENT_UM, scan.shape, strict=True)
        across, depth, along = (step or extent / count for step, extent, count in sizes)
        is_volume = scan.geometry.pattern == "volume"
        found = {key: bounds[VALUE] * depth for key, bounds in heights.items()}
        # The lines of a star or a circle are no guide to each other.
        steps = (across if is_volume else along * scan.shape[2], along)
        at_risk = _heights_at_risk(found, flaws != NO_FLAW, steps, is_volume)
        wider_gaps = ndimage.binary_opening(~result.readable, [True, True])
        bridged = np.broadcast_to((~result.readable & ~wider_gaps)[:, None], flaws.shape)
        return cls(flaws, found, at_risk, bridged, (across, depth, along), is_volume)

    def in_scan(self) -> dict[str, str]:
        """For each class whose amount in the whole scan is withheld, the cause."""
        across, _, along = self.steps_um
        if self.is_volume:
            return self._lesions(lambda values: values.sum() * across * along, NEGLIGIBLE_UM3)
        return self._lesions(lambda values: values.sum() * along, NEGLIGIBLE_UM2)

    def in_bscan(self, index: int) -> dict[str, str]:
        """The same for one B-scan."""
        if not self.flaws[index].any():
            return {}
        return self._lesions(lambda values: values.sum() * self.steps_um[2], NEGLIGIBLE_UM2, index)

    def in_zone(self, areas_um2: np.ndarray) -> dict[str, str]:
        """The same for a zone and its thicknesses, given each A-scan's area within the zone."""

        def integral(values: np.ndarray) -> float:
            return float((values * areas_um2).sum())

        weights = np.where(self.bridged, BRIDGING_ERROR, 1)
        causes = self._lesions(integral, NEGLIGIBLE_IN_ZONE_UM3, weights=weights)
        unread = hides_surfaces(self.flaws) * weights
        if integral(unread) > MAX_UNREAD_SHARE_FOR_THICKNESS * areas_um2.sum():
            causes |= dict.fromkeys(THICKNESS_KEYS, _main_cause(self.flaws, unread, integral))
        return causes

    def _lesions(
        self,
        integral: Integral,
        negligible: float,
        bscans: int | slice = slice(None),
        weights: np.ndarray | float = 1.0,
    ) -> dict[str, str]:
        causes = {}
        for key, heights in self.at_risk_um.items():
            at_risk, found = (heights * weights)[bscans], integral(self.found_um[key][bscans])
            if integral(at_risk) > max(MAX_SHARE_AT_RISK * found, negligible):
                causes[key] = _main_cause(self.flaws[bscans], at_risk, integral)
        return causes


def _heights_at_risk(
    found_um: Mapping[str, np.ndarray],
    unread: np.ndarray,
    steps_um: tuple[float, float],
    is_volume: bool,
) -> dict[str, np.ndarray]:
    """In each unread A-scan: what was found there or beside it, and what could lie unseen."""
    if unread.all() or not unread.any():
        return {key: (found + MAX_UNSEEN_HEIGHT_UM) * unread for key, found in found_um.items()}
    distance, nearest = ndimage.distance_transform_edt(unread, steps_um, return_indices=True)
    unseen = (UNSEEN_SLOPE * (distance - UNSEEN_FROM_UM)).clip(0, MAX_UNSEEN_HEIGHT_UM)
    end = round(END_SHARE * unread.shape[1])
    unseen[:, :end] = unseen[:, unread.shape[1] - end :] = 0
    if is_volume:
        end = int(END_SHARE * len(unread))
        unseen[:end] = unseen[len(unread) - end :] = 0

    window = [2 * round(SURROUNDINGS_UM / 2 / step) + 1 for step in steps_um]
    read_share = ndimage.uniform_filter((~unread).astype(float), window)[tuple(nearest)]
    at_risk = {}
    for key, found in found_um.items():
        beside = ndimage.uniform_filter(np.where(unread, 0.0, found), window)[tuple(nearest)]
        at_risk[key] = (np.maximum(found, beside / read_share) + unseen) * unread
    return at_risk


def _main_cause(flaws: np.ndarray, at_risk: np.ndarray, integral: Integral) -> str:
    """The cause of the flaw that puts most at risk."""
    numbers = np.unique(flaws[flaws != NO_FLAW])
    return flaw_of(max(numbers, key=lambda number: integral(at_risk * (flaws == number)))).cause
