"""What Heidelberg's formats share."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np

from octfluid.core.fundus import circle_path
from octfluid.core.geometry import Eye
from octfluid.formats.raster import are_coordinates
from octfluid.formats.series import EXAMINATION_YEARS

EYES: Mapping[str, Eye] = {"OD": "OD", "R": "OD", "OS": "OS", "L": "OS"}
UM_PER_DEGREE = 289.6  # on the retina of an eye of medium length
INVALID_FLOAT32 = 1e30  # the device writes the largest float where it imaged nothing
INVALID_FLOAT16 = 1.99  # likewise; true values go up to 1
WINDOWS_EPOCH = date(1601, 1, 1)
TICKS_PER_DAY = 86_400 * 10**7


def display_form(linear: np.ndarray, invalid_from: float = INVALID_FLOAT32) -> np.ndarray:
    """The fourth root, as the device shows it. Invalid pixels become NaN: zero looks like fluid."""
    return np.sqrt(np.sqrt(np.where(linear < invalid_from, linear.clip(0), np.float32(np.nan))))


def windows_date(ticks: int) -> str | None:
    """The day of a Windows time stamp, which counts units of 100 ns, or None if it is not set."""
    days = ticks // TICKS_PER_DAY
    if days > (date.max - WINDOWS_EPOCH).days:
        return None
    day = WINDOWS_EPOCH + timedelta(days)
    return day.isoformat() if day.year in EXAMINATION_YEARS else None


def fundus_paths(lines_px: np.ndarray, are_circles: bool) -> np.ndarray | None:
    """The B-scans' paths for a `Fundus`.

    Parameters
    ----------
    lines_px : ndarray
        (B-scan, 4): the start and then the end of a line, or the start and the centre of a circle.
    are_circles : bool

    Returns
    -------
    ndarray or None
        (B-scan, point, 2), or None if the file has not set them.
    """
    ends = lines_px.reshape(-1, 2, 2)
    if not (are_coordinates(ends) and np.ptp(ends, axis=1).any(axis=1).all()):
        return None
    return np.array([circle_path(*pair) for pair in ends]) if are_circles else ends
