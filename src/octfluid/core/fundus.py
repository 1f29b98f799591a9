"""The picture of the back of the eye that a device takes with a scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from octfluid.core.errors import OctfluidError

CIRCLE_POINTS = 65  # enough that a circle of 500 pixels across is drawn to within half a pixel


@dataclass(frozen=True, eq=False)
class Fundus:
    """A fundus picture (Heidelberg's localizer or SLO image), and where the B-scans lie on it.

    Parameters
    ----------
    image : ndarray of uint8
        Grey as (row, column), or colour as (row, column, 3), as the device shows it.
    lines : ndarray of float, optional
        Each B-scan's path as (B-scan, point, 2), in the scan's order. A point is (x, y) in pixels
        of `image`, with y running down. The points are evenly spread from the first A-scan to the
        last: two for a straight B-scan, and more for a circle. None if the file does not say.
    pixel_um : float, optional
        The width of a pixel on the retina, if it is known.

    Examples
    --------
    >>> fundus = Fundus(np.zeros((100, 100), np.uint8), [[(10, 50), (90, 50)]])
    >>> fundus.lines[0, -1].tolist()
    [90.0, 50.0]
    """

    image: np.ndarray
    lines: np.ndarray | None = None
    pixel_um: float | None = None

    def __post_init__(self) -> None:
        image = np.asarray(self.image).view()
        is_picture = image.ndim >= 2 and image.shape[2:] in ((), (3,)) and image.size > 0
        if image.dtype != np.uint8 or not is_picture:
            raise OctfluidError(
                f"a fundus picture is grey or RGB uint8, got {image.dtype} of shape {image.shape}"
            )
        image.flags.writeable = False
        object.__setattr__(self, "image", image)
        if self.lines is not None:
            lines = np.array(self.lines, float)
            is_paths = lines.ndim == 3 and lines.shape[1] >= 2 and lines.shape[2] == 2
            if not (is_paths and np.isfinite(lines).all()):
                raise OctfluidError(
                    f"lines must be finite and of shape (B-scan, point, 2), got {lines.shape}"
                )
            lines.flags.writeable = False
            object.__setattr__(self, "lines", lines)

    def __repr__(self) -> str:
        lines = "no" if self.lines is None else len(self.lines)
        return f"<Fundus of {self.image.shape[0]} × {self.image.shape[1]}, with {lines} lines>"

    def to_json(self) -> dict[str, Any]:
        """Everything but the picture, in plain values, with lines to a thousandth of a pixel."""
        lines = None if self.lines is None else self.lines.round(3).tolist()
        return {"lines": lines, "pixel_um": self.pixel_um}

    @classmethod
    def from_json(cls, record: dict[str, Any], image: ArrayLike) -> "Fundus":
        """Join what `to_json` gave with the picture, which is stored apart."""
        return cls(np.asarray(image), record["lines"], record["pixel_um"])


def circle_path(start: ArrayLike, centre: ArrayLike) -> np.ndarray:
    """The points of a circular B-scan.

    It starts on the temporal side and passes over the top, so it runs clockwise in a right eye and
    anticlockwise in a left one.

    Parameters
    ----------
    start, centre : array_like
        The first A-scan and the circle's centre, as (x, y) with y running down.

    Returns
    -------
    ndarray
        (point, 2). The last point is the first.

    Examples
    --------
    >>> circle_path((90, 50), (50, 50))[CIRCLE_POINTS // 4].round().tolist()
    [50.0, 10.0]
    """
    x, y = np.subtract(start, centre)
    angles = np.arctan2(y, x) + np.linspace(0, -2 * np.pi if x > 0 else 2 * np.pi, CIRCLE_POINTS)
    return centre + np.hypot(x, y) * np.column_stack([np.cos(angles), np.sin(angles)])
