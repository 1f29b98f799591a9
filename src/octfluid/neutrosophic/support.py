"""How pixels support each other: the likelihood of a grey, pooled over a pixel's neighbours.

These are equations N1 to N3 of docs/method.md. They are ours, and not the paper's.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import ndimage

from octfluid.neutrosophic.speckle import Speckle

# The first window is a Gaussian, as narrow as will bring the standard error of middle greys down
# to this. Its shape and its limits are in pixels, as the grains of speckle are.
WANTED_ERROR = 0.125
WINDOW_SHAPE = (0.7, 1.1)  # standard deviations in depth and across, at a scale of 1
WINDOW_SCALES = (0.6, 0.9, 1.3, 1.9, 2.7, 4.0)  # from the least to the most
WINDOW_REACH = 2.5  # standard deviations, at which it is cut off
BOX_PER_DEVIATION = 2 * np.pi**0.5  # the side of the box that averages as much as a Gaussian
MIDDLE_GREYS = (0.375, 0.5, 0.625, 0.75)

# Each round then pools eight neighbours, this many of the window's standard deviations away.
ROUNDS = (2.2, 4.4)
NEARNESS = 0.7  # of a neighbour in the same row or column; one at a corner has its square
# Those neighbours' windows overlap. Measured on flat speckle, this share of the variance stays.
SHARED_NOISE = 0.25
# Two estimates of one grey differ by more than this many standard errors, squared, only once in
# 600 times. From there on a neighbour gives no support.
MAX_DISAGREEMENT = 10.0


class Estimate(NamedTuple):
    """Each pixel's most likely grey, and the variance of that estimate. Both are 2-D float32."""

    grey: np.ndarray
    variance: np.ndarray


class Neighbour(NamedTuple):
    """Where each pixel of a picture has one of its neighbours.

    Attributes
    ----------
    estimate : Estimate
        Of the same picture, or of an adjacent one, which may have another size.
    down, across : int
        The neighbour of pixel (y, x) is pixel (y + down, x + across) of `estimate`, if it exists.
    nearness : float
        The most weight that it can have. A pixel itself has 1.
    """

    estimate: Estimate
    down: int
    across: int
    nearness: float


def estimate_greys(picture: np.ndarray, speckle: Speckle) -> Estimate:
    """Estimate each pixel's true grey, from as many neighbours as its speckle calls for.

    Parameters
    ----------
    picture : ndarray, 2-D
        0 in the background, and about 1 in what is bright.
    speckle : Speckle
        The picture's own.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from octfluid.neutrosophic.speckle import estimate_speckle
    >>> picture = np.random.default_rng(0).normal(0.5, 0.3, (80, 80))
    >>> bool(estimate_greys(picture, estimate_speckle(picture)).grey.std() < 0.08)
    True
    """
    window = choose_window(speckle)
    return pool_within(first_estimate(picture, speckle, window), window)


def pool_within(estimate: Estimate, window: tuple[float, float]) -> Estimate:
    """Pool each pixel with its neighbours in the same picture, in rounds that reach ever further.

    Parameters
    ----------
    estimate : Estimate
    window : (float, float)
        That gave the first estimate, as `choose_window` gives it.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> flat = Estimate(np.zeros((15, 15), np.float32), np.ones((15, 15), np.float32))
    >>> round(float(pool_within(flat, (1, 1)).variance[7, 7]), 2)
    0.11
    """
    for distance in ROUNDS:
        down, across = (max(round(distance * side), 1) for side in window)
        ring = [
            Neighbour(estimate, y * down, x * across, NEARNESS ** (abs(y) + abs(x)))
            for y in (-1, 0, 1)
            for x in (-1, 0, 1)
            if y or x
        ]
        estimate = pool(estimate, ring, SHARED_NOISE)
    return estimate


def choose_window(speckle: Speckle) -> tuple[float, float]:
    """Find the narrowest Gaussian window that averages enough of the speckle away.

    Parameters
    ----------
    speckle : Speckle

    Returns
    -------
    (float, float)
        Its standard deviations in depth and across, in pixels.

    Examples
    --------
    >>> faint, strong = (Speckle((spread,) * 9, 0.5, 0.5) for spread in (0.05, 0.4))
    >>> [round(choose_window(speckle)[1], 1) for speckle in (faint, strong)]
    [0.7, 2.2]
    """
    down, across = WINDOW_SHAPE
    wanted = float(speckle.spread(np.array(MIDDLE_GREYS)).mean() / WANTED_ERROR) ** 2
    samples = [_samples(speckle, (scale * down, scale * across)) for scale in WINDOW_SCALES]
    scale = float(np.interp(wanted, samples, WINDOW_SCALES))
    return scale * down, scale * across


def first_estimate(picture: np.ndarray, speckle: Speckle, window: tuple[float, float]) -> Estimate:
    """The mean in a Gaussian window, and the variance that the speckle leaves it (equation N1).

    Parameters
    ----------
    picture : ndarray, 2-D
    speckle : Speckle
    window : (float, float)
        Standard deviations in depth and across, in pixels.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> white = Speckle((0.5,) * 9, 0, 0)
    >>> round(float(first_estimate(np.ones((9, 9)), white, (1, 1)).variance[4, 4]), 2)
    0.02
    """
    grey = ndimage.gaussian_filter(picture, window, truncate=WINDOW_REACH, output=np.float32)
    return Estimate(grey, np.square(speckle.spread(grey)) / _samples(speckle, window))


@njit(cache=True, inline="always")
def support(grey: float, variance: float, other_grey: float, other_variance: float) -> float:
    """From 1 where two estimates agree, to 0 where noise cannot explain their difference (N2)."""
    allowed = np.float32(MAX_DISAGREEMENT) * (variance + other_variance)
    return max(np.float32(1) - (grey - other_grey) ** 2 / allowed, np.float32(0))  # type: ignore[return-value]


def pool(own: Estimate, neighbours: Iterable[Neighbour], shared: float = 0.0) -> Estimate:
    """The grey that best explains a pixel and the neighbours that support it (equation N3).

    Parameters
    ----------
    own : Estimate
    neighbours : iterable of Neighbour
    shared : float
        The share of a pixel's variance that its neighbours have in common with it.

    Returns
    -------
    Estimate

    Examples
    --------
    A neighbour that agrees halves the variance. One beyond an edge changes nothing.

    >>> own = Estimate(np.float32([[0, 0, 9]]), np.float32([[1, 1, 1]]))
    >>> pool(own, [Neighbour(own, 0, 1, nearness=1)]).variance.tolist()
    [[0.5, 1.0, 1.0]]
    """
    weights, greys, variances = np.ones_like(own.grey), own.grey.copy(), own.variance.copy()
    for other, down, across, nearness in neighbours:
        _add_neighbour(own, other, down, across, np.float32(nearness), (weights, greys, variances))
    independent = variances / np.square(weights)
    return Estimate(greys / weights, independent + shared * (own.variance - independent))


def _samples(speckle: Speckle, window: tuple[float, float]) -> float:
    return speckle.independent_samples(*(BOX_PER_DEVIATION * side for side in window))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _add_neighbour(
    own: Estimate,
    other: Estimate,
    down: int,
    across: int,
    nearness: np.float32,
    sums: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add to each pixel's sums of w, of w × grey and of w² × variance."""
    (rows, columns), (other_rows, other_columns) = own.grey.shape, other.grey.shape
    left, right = max(0, -across), min(columns, other_columns - across)
    here, there = slice(left, right), slice(left + across, right + across)
    for y in range(max(0, -down), min(rows, other_rows - down)):
        grey, variance = own.grey[y, here], own.variance[y, here]
        other_grey, other_variance = other.grey[y + down, there], other.variance[y + down, there]
        weights, greys, variances = sums[0][y, here], sums[1][y, here], sums[2][y, here]
        for x in range(right - left):
            weight = nearness * support(grey[x], variance[x], other_grey[x], other_variance[x])
            weights[x] += weight
            greys[x] += weight * other_grey[x]
            variances[x] += weight * weight * other_variance[x]
