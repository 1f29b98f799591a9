"""The three steps that every method takes: prepare a volume, predict each B-scan, decode them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.core.lesions import is_fluid
from octfluid.core.parallel import map_with_neighbours
from octfluid.core.quality import BLINK, GREY_SCALE, MOTION, NO_FLAW, hides_surfaces
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Algorithm, Segmentation
from octfluid.retina.field import Field, find_field
from octfluid.retina.grey_scale import find_power, has_lost_darks, undo_power
from octfluid.retina.motion import find_displaced
from octfluid.retina.quality import judge_bscan

MIN_READABLE_SHARE = 0.5  # a volume with no more readable B-scans than this fails
# Without the darkest greys small cysts are lost. That matters unless this much of the retina is
# fluid, as in a large oedema.
MIN_FLUID_WITHOUT_DARKS = 0.03
GREY_SCALE_UNDONE = "The grey scale was not the usual one, and was corrected before segmenting."

Plan = TypeVar("Plan")
Evidence = TypeVar("Evidence")


@dataclass(frozen=True)
class Findings:
    """What a method found in one B-scan.

    Attributes
    ----------
    window
        The rows and columns that `labels` and `doubt` cover. Outside it there is no lesion.
    labels, doubt
        As in `Segmentation`.
    ilm, rpe, bruch
        Depths in pixels for every A-scan of the B-scan; NaN where a surface was not traced.
    folded
        The A-scans in which the retina is folded over, for a method that can tell.
    field
        The B-scan's imaged part, if the method has found it, so that it is not sought again.
    """

    window: tuple[slice, slice]
    labels: np.ndarray
    doubt: np.ndarray
    ilm: np.ndarray | float = np.nan
    rpe: np.ndarray | float = np.nan
    bruch: np.ndarray | float = np.nan
    folded: np.ndarray | bool = False
    field: Field | None = None


class Method(ABC, Generic[Plan, Evidence]):
    """A way to segment a scan. `predict` and `decode` are called from several threads at once.

    Attributes
    ----------
    algorithm
        What the result says of its origin.
    reach
        How many B-scans to either side `decode` looks at. Only their evidence is kept in memory.
    warnings
        What the user should know about every result of the method.
    """

    algorithm: Algorithm
    reach = 0
    warnings: tuple[str, ...] = ()

    @abstractmethod
    def prepare(self, scan: Scan) -> Plan:
        """Settle what all B-scans share, such as the working scale, from the whole scan."""

    @abstractmethod
    def predict(self, bscan: np.ndarray, plan: Plan) -> Evidence:
        """Examine one B-scan by itself. Raise `NoRetinaError` if it cannot be read."""

    @abstractmethod
    def decode(self, scan: Scan, evidence: Sequence[Evidence | None], index: int) -> Findings:
        """Decide on one readable B-scan. The evidence is None if unreadable or out of reach."""


def run_method(method: Method[Plan, Evidence], scan: Scan, threads: int | None) -> Segmentation:
    """Take a scan through a method's three steps, and judge its quality.

    Parameters
    ----------
    method, scan
    threads
        How many B-scans to work on at once; None for every core. It never changes the result.

    Returns
    -------
    Segmentation
        A B-scan without a retina is marked as unreadable: it is missing, not dry. Its
        `flaws` mark the A-scans that cannot be read.

    Raises
    ------
    NoRetinaError
        If half or more of the B-scans are unreadable.
    """
    count, _, columns = scan.shape
    power = find_power(scan.pixels)
    usual = scan if power == 1 else _in_usual_greys(scan, power)
    plan = method.prepare(usual)
    causes: dict[int, str] = {}

    def predict(index: int) -> Evidence | None:
        try:
            return method.predict(usual.pixels[index], plan)
        except NoRetinaError as error:
            causes[index] = str(error)
            return None

    labels, doubt = np.zeros(scan.shape, np.uint8), np.zeros(scan.shape, np.uint8)
    ilm, rpe, bruch = (np.full((count, columns), np.nan, np.float32) for _ in range(3))
    flaws = np.full((count, columns), BLINK.number, np.uint8)

    def decode(index: int, evidence: Sequence[Evidence | None]) -> None:
        if evidence[index] is None:
            return
        found = method.decode(usual, evidence, index)
        labels[index][found.window], doubt[index][found.window] = found.labels, found.doubt
        ilm[index], rpe[index], bruch[index] = found.ilm, found.rpe, found.bruch
        surfaces = ilm[index], rpe[index], bruch[index]
        field = found.field or find_field(usual.pixels[index])
        flaws[index] = judge_bscan(field, *surfaces, found.folded)

    map_with_neighbours(predict, decode, count, method.reach, threads)
    readable = np.array([index not in causes for index in range(count)])
    if readable.mean() <= MIN_READABLE_SHARE:
        where = f" in {len(causes)} of {count} B-scans" if count > 1 else ""
        raise NoRetinaError(f"no retina found{where}: {causes[min(causes)]}")

    if has_lost_darks(scan.pixels, power) and (
        np.count_nonzero(is_fluid(labels)) < MIN_FLUID_WITHOUT_DARKS * np.nansum(rpe - ilm)
    ):
        flaws[flaws == NO_FLAW] = GREY_SCALE.number
    if scan.geometry.pattern == "volume":
        thickness = np.where(hides_surfaces(flaws), np.nan, np.fmax(rpe, bruch) - ilm)
        flaws[find_displaced(thickness, scan.geometry.bscan_positions(count))] = MOTION.number
    warnings = list(method.warnings)
    if power != 1:
        warnings.append(GREY_SCALE_UNDONE)
    if causes:
        numbers = ", ".join(str(index + 1) for index in sorted(causes))
        warnings.append(f"No retina was found in B-scan {numbers}: counted as missing, not as dry.")
    return Segmentation(
        scan,
        method.algorithm,
        labels,
        doubt,
        ilm,
        rpe,
        readable,
        tuple(warnings),
        bruch=bruch,
        flaws=flaws,
    )


def _in_usual_greys(scan: Scan, power: float) -> Scan:
    """What the method is shown. The result keeps the scan's own pixels."""
    pixels = np.empty(scan.shape, np.uint8)
    for index, bscan in enumerate(scan.pixels):
        pixels[index] = undo_power(bscan, power)
    return Scan(pixels, geometry=scan.geometry)
