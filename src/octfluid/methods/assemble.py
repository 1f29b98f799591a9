"""Run a method on each B-scan of a scan, and gather its findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.core.parallel import thread_map
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Algorithm, Segmentation

MIN_READABLE_SHARE = 0.5


@dataclass(frozen=True)
class Findings:
    """What a method found in a window of one B-scan. Outside the window there is no fluid."""

    window: tuple[slice, slice]
    labels: np.ndarray
    doubt: np.ndarray
    ilm: np.ndarray | float = np.nan
    rpe: np.ndarray | float = np.nan


def assemble(
    scan: Scan,
    algorithm: Algorithm,
    examine: Callable[[np.ndarray], Findings],
    threads: int | None,
    cautions: Sequence[str] = (),
) -> Segmentation:
    count, _, columns = scan.shape
    labels, doubt = np.zeros(scan.shape, np.uint8), np.zeros(scan.shape, np.uint8)
    ilm, rpe = np.full((2, count, columns), np.nan, np.float32)

    def fill(index: int) -> str | None:
        try:
            found = examine(scan.pixels[index])
        except NoRetinaError as error:
            return str(error)
        labels[index][found.window], doubt[index][found.window] = found.labels, found.doubt
        ilm[index], rpe[index] = found.ilm, found.rpe
        return None

    faults = thread_map(fill, range(count), threads)
    readable = np.array([fault is None for fault in faults])
    warnings = list(cautions)
    if readable.mean() <= MIN_READABLE_SHARE:
        where = f" in {(~readable).sum()} of {count} B-scans" if count > 1 else ""
        raise NoRetinaError(f"no retina found{where}: {next(filter(None, faults))}")
    if not readable.all():
        numbers = ", ".join(map(str, np.flatnonzero(~readable) + 1))
        warnings.append(f"No retina was found in B-scan {numbers}: counted as missing, not as dry.")
    return Segmentation(scan, algorithm, labels, doubt, ilm, rpe, readable, tuple(warnings))
