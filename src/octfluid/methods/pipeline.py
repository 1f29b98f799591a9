"""The three steps that every method takes: prepare a volume, predict each B-scan, decode them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.core.parallel import thread_map
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Algorithm, Segmentation

MIN_READABLE_SHARE = 0.5  # a volume with no more readable B-scans than this fails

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
    """

    window: tuple[slice, slice]
    labels: np.ndarray
    doubt: np.ndarray
    ilm: np.ndarray | float = np.nan
    rpe: np.ndarray | float = np.nan
    bruch: np.ndarray | float = np.nan


class Method(ABC, Generic[Plan, Evidence]):
    """A way to segment a scan. `predict` and `decode` are called from several threads at once.

    Attributes
    ----------
    algorithm
        What the result says of its origin.
    """

    algorithm: Algorithm

    @abstractmethod
    def prepare(self, scan: Scan) -> Plan:
        """Settle what all B-scans share, such as the working scale, from the whole scan."""

    @abstractmethod
    def predict(self, bscan: np.ndarray, plan: Plan) -> Evidence:
        """Examine one B-scan by itself. Raise `NoRetinaError` if it cannot be read."""

    @abstractmethod
    def decode(self, scan: Scan, evidence: Sequence[Evidence | None], index: int) -> Findings:
        """Decide on one readable B-scan, given the evidence of all; None marks the unreadable."""

    def warnings(self, evidence: Sequence[Evidence | None]) -> list[str]:
        """What the user should know about this result."""
        return []


def run_method(method: Method[Plan, Evidence], scan: Scan, threads: int | None) -> Segmentation:
    """Take a scan through a method's three steps.

    Parameters
    ----------
    method, scan
    threads
        How many B-scans to work on at once; None for every core. It never changes the result.

    Returns
    -------
    Segmentation
        A B-scan without a retina is marked as unreadable: it is missing, not dry.

    Raises
    ------
    NoRetinaError
        If half or more of the B-scans are unreadable.
    """
    count, _, columns = scan.shape
    plan = method.prepare(scan)
    causes: dict[int, str] = {}

    def predict(index: int) -> Evidence | None:
        try:
            return method.predict(scan.pixels[index], plan)
        except NoRetinaError as error:
            causes[index] = str(error)
            return None

    evidence = thread_map(predict, range(count), threads)
    readable = np.array([each is not None for each in evidence])
    if readable.mean() <= MIN_READABLE_SHARE:
        where = f" in {len(causes)} of {count} B-scans" if count > 1 else ""
        raise NoRetinaError(f"no retina found{where}: {causes[min(causes)]}")

    labels, doubt = np.zeros(scan.shape, np.uint8), np.zeros(scan.shape, np.uint8)
    ilm, rpe, bruch = (np.full((count, columns), np.nan, np.float32) for _ in range(3))

    def decode(index: int) -> None:
        found = method.decode(scan, evidence, index)
        labels[index][found.window], doubt[index][found.window] = found.labels, found.doubt
        ilm[index], rpe[index], bruch[index] = found.ilm, found.rpe, found.bruch

    thread_map(decode, np.flatnonzero(readable).tolist(), threads)
    warnings = method.warnings(evidence)
    if causes:
        numbers = ", ".join(str(index + 1) for index in sorted(causes))
        warnings.append(f"No retina was found in B-scan {numbers}: counted as missing, not as dry.")
    return Segmentation(
        scan, method.algorithm, labels, doubt, ilm, rpe, readable, tuple(warnings), bruch=bruch
    )
