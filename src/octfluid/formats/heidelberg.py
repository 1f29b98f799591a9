"""What Heidelberg's formats share."""

from datetime import date, timedelta

import numpy as np

from octfluid.core.geometry import Eye, Pattern

PATTERNS: dict[int, Pattern] = {1: "line", 2: "circle", 5: "radial"}
EYES: dict[str, Eye] = {"OD": "OD", "R": "OD", "OS": "OS", "L": "OS"}
UM_PER_DEGREE = 289.6  # in an eye of medium length


def display_form(linear: np.ndarray, invalid_from: float = 1e30) -> np.ndarray:
    """The fourth root, as the device shows it. Invalid pixels become NaN: zero looks like fluid."""
    return np.sqrt(np.sqrt(np.where(linear < invalid_from, linear.clip(0), np.float32(np.nan))))


def windows_date(ticks: int) -> str | None:
    """From units of 100 ns since 1601."""
    days = ticks // (86_400 * 10**7)
    return (date(1601, 1, 1) + timedelta(days)).isoformat() if 140_000 < days < 200_000 else None
