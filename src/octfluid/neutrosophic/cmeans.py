"""Neutrosophic c-means (equations 9 to 17) and fuzzy c-means (1 to 3) on weighted points."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octfluid.neutrosophic import kernels

# Of truth, indeterminacy and falsity. The paper gives none; docs/method.md says why these.
DEFAULT_WEIGHTS = (0.1, 0.8, 0.8)
CHUNK = 16384  # points; sums are added chunk by chunk, in order, so thread count changes no bit
START_SAMPLE = 128  # points among which the starting centres are chosen
TIE = 1e-9  # the share by which two costs may differ through rounding alone


class Memberships(NamedTuple):
    """How far each point is in each cluster, between two, and an outlier. They add up to 1."""

    truth: np.ndarray  # (point, cluster)
    indeterminacy: np.ndarray
    falsity: np.ndarray


@dataclass(frozen=True)
class Rule:
    """The constants of the cost. An infinite weight switches its term off.

    Attributes
    ----------
    m : float
        The fuzziness, above 1.
    weights : (float, float, float)
        Of truth, indeterminacy and falsity. They divide the memberships.
    delta : float
        The distance that sets what an outlier is, in the data's units.
    """

    m: float = 2.0
    weights: Sequence[float] = DEFAULT_WEIGHTS
    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", tuple(self.weights))

    def arguments(self, centres: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, float]:
        """The centres, m, the inverse weights and delta, in the types that the kernels take."""
        gains = 1 / np.array(self.weights, np.float64)
        if len(centres) == 1:
            gains[1] = 0  # nothing lies between one cluster
        return np.ascontiguousarray(centres, np.float64), float(self.m), gains, float(self.delta)


def fuzzy_rule(m: float = 2.0) -> Rule:
    """Fuzzy c-means is NCM without indeterminacy and falsity."""
    return Rule(m, (1.0, np.inf, np.inf))


def fuzzy_c_means(
    points: np.ndarray, n_clusters: int, m: float = 2.0, tol: float = 1e-5, max_iter: int = 300
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster points by fuzzy c-means (equations 1 to 3).

    Parameters
    ----------
    points : ndarray, (point, feature)
    n_clusters : int
    m : float
        The fuzziness, above 1.
    tol : float
        Stop when no centre moves by this share of the data's `spread`.
    max_iter : int

    Returns
    -------
    centres : ndarray, (cluster, feature)
    memberships : ndarray, (point, cluster)

    Examples
    --------
    >>> centres, _ = fuzzy_c_means(np.array([[0.0], [2.0], [100.0], [102.0]]), 2)
    >>> centres.round().tolist()
    [[1.0], [101.0]]
    """
    points = np.asarray(points, np.float64)
    distinct, weights, _ = merge_repeats(points, np.ones(len(points)))
    scale, rule = spread(distinct, weights), fuzzy_rule(m)
    start = starting_centres(distinct, weights, n_clusters, scale)
    centres, _ = iterate(distinct, weights, start, rule, tol * scale, max_iter)
    return centres, memberships(points, centres, rule).truth


def memberships(points: np.ndarray, centres: np.ndarray, rule: Rule) -> Memberships:
    """Share each point out among clusters, indeterminacy and falsity (10 to 15 and 17).

    Parameters
    ----------
    points : ndarray, (point, feature)
    centres : ndarray, (cluster, feature)
    rule : Rule

    Returns
    -------
    Memberships

    Examples
    --------
    >>> found = memberships(np.array([[0.0], [5.0]]), np.array([[0.0], [10.0]]), Rule())
    >>> found.indeterminacy.round().tolist()
    [0.0, 1.0]
    """
    table = kernels.memberships(_by_feature(points), *rule.arguments(centres))
    return Memberships(table[:, :-2], table[:, -2], table[:, -1])


def cost(points: np.ndarray, weights: np.ndarray, centres: np.ndarray, rule: Rule) -> float:
    """Evaluate equation 9, which is equation 1 under `fuzzy_rule`.

    Parameters
    ----------
    points : ndarray, (point, feature)
    weights : ndarray, (point,)
        How many times each point counts.
    centres : ndarray, (cluster, feature)
    rule : Rule

    Returns
    -------
    float

    Examples
    --------
    >>> cost(np.array([[0.0], [2.0]]), np.ones(2), np.array([[1.0]]), fuzzy_rule())
    2.0
    """
    truth, indeterminacy, falsity = memberships(points, centres, rule)
    squared = np.stack([((points - centre) ** 2).sum(1) for centre in centres], axis=1)
    middle = centres[np.argsort(squared, axis=1)[:, :2]].mean(1)
    w1, w2, w3 = (weight if np.isfinite(weight) else 0.0 for weight in rule.weights)
    each = ((w1 * truth) ** rule.m * squared).sum(1)
    each += (w2 * indeterminacy) ** rule.m * ((points - middle) ** 2).sum(1)
    each += (w3 * falsity) ** rule.m * rule.delta**2
    return float(weights @ each)


def iterate(
    points: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    rule: Rule,
    tolerance: float,
    max_iter: int,
    threads: int = 1,
) -> tuple[np.ndarray, int]:
    """Alternate memberships and centres (equation 16) until the centres rest.

    Parameters
    ----------
    points : ndarray, (point, feature)
    weights : ndarray, (point,)
        How many times each point counts.
    centres : ndarray, (cluster, feature)
        Where to start.
    rule : Rule
    tolerance : float
        Stop when no centre moves this far, in the data's units.
    max_iter : int
    threads : int
        It never changes the result.

    Returns
    -------
    centres : ndarray, (cluster, feature)
    iterations : int

    Examples
    --------
    >>> points, start = np.array([[0.0], [4.0]]), np.array([[0.0]])
    >>> iterate(points, np.array([3, 1]), start, fuzzy_rule(), 1e-6, 10)
    (array([[1.]]), 2)
    """
    columns, weights = _by_feature(points), np.ascontiguousarray(weights, np.float64)
    # Each thread takes a run of chunks, and the calling thread takes the first.
    starts = range(0, len(weights), CHUNK)
    size = math.ceil(len(starts) / threads)
    own, *shares = (starts[at : at + size] for at in range(0, len(starts), size))
    centres, m, gains, delta = rule.arguments(centres)

    def chunk_sums(share: range) -> list[np.ndarray]:
        return [
            kernels.centre_sums(columns, weights, at, at + CHUNK, centres, m, gains, delta)
            for at in share
        ]

    iterations, shift = 0, np.inf
    with ThreadPoolExecutor(threads) as pool:
        while iterations < max_iter and shift >= tolerance:
            others = [pool.submit(chunk_sums, share) for share in shares]
            parts = chunk_sums(own) + [part for other in others for part in other.result()]
            centres, shift = kernels.moved_centres(sum(parts[1:], parts[0]), centres)
            iterations += 1
    return centres, iterations


def merge_repeats(
    points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge equal points, so that each is clustered once. Images have few distinct values.

    Parameters
    ----------
    points : ndarray, (point, feature)
    weights : ndarray, (point,)
        How many times each point counts.

    Returns
    -------
    distinct : ndarray, (distinct point, feature)
        In the order in which they first occur.
    weights : ndarray
        The sum for each.
    places : ndarray of int
        Each point's place among them.

    Examples
    --------
    >>> _, weights, places = merge_repeats(np.array([[7.0], [2.0], [7.0]]), np.ones(3))
    >>> weights.tolist(), places.tolist()
    ([2.0, 1.0], [0, 1, 0])
    """
    from_corner = np.ascontiguousarray(points - [column.min() for column in points.T])
    firsts, places = kernels.group_rows(from_corner.view(np.uint64))
    return np.take(points, firsts, axis=0), np.bincount(places, weights), places


def spread(points: np.ndarray, weights: np.ndarray) -> float:
    """Measure the root mean square distance of points from their mean.

    Parameters
    ----------
    points : ndarray, (point, feature)
    weights : ndarray, (point,)
        How many times each point counts.

    Returns
    -------
    float
        1 if the points are all the same, so that it can serve as a unit.

    Examples
    --------
    >>> spread(np.array([[0.0], [6.0]]), np.ones(2))
    3.0
    """
    shares = weights / weights.sum()
    variance = sum((shares * (x - (shares * x).sum()) ** 2).sum() for x in points.T)
    return float(np.sqrt(variance)) if len(points) > 1 and variance > 0 else 1.0


def starting_centres(
    points: np.ndarray, weights: np.ndarray, n_clusters: int, reach: float
) -> np.ndarray:
    """Greedily pick the distinct points that most lower the cost, on an even sample.

    Parameters
    ----------
    points : ndarray, (point, feature)
        Distinct, as `merge_repeats` gives them.
    weights : ndarray, (point,)
        How many times each point counts.
    n_clusters : int
    reach : float
        No point costs more than this distance squared, so that outliers do not take a cluster.

    Returns
    -------
    ndarray, (cluster, feature)
        With fewer clusters if there are fewer points.

    Examples
    --------
    >>> points = np.array([[0.0], [1.0], [2.0], [9.0], [10.0], [11.0], [500.0]])
    >>> starting_centres(points, np.ones(7), 2, reach=4).tolist()
    [[1.0], [10.0]]
    """
    # Points are put in order along a slanting line, on which few of them tie.
    slant = np.sqrt(np.arange(2, points.shape[1] + 2))
    order = np.argsort(sum(x * factor for x, factor in zip(points.T, slant, strict=True)))
    mass = np.cumsum(weights[order])
    size = max(START_SAMPLE, 2 * n_clusters)
    quantiles = (np.arange(size) + 0.5) / size
    by_weight, by_rank = np.searchsorted(mass, quantiles * mass[-1]), quantiles * len(mass)
    chosen = np.union1d(by_weight, by_rank.astype(int))
    sample = points[order[chosen]]
    # A sampled point stands for itself and for half of those up to each neighbour.
    own = weights[order[chosen]]
    gaps = np.append(mass[chosen] - own, mass[-1]) - np.append(0, mass[chosen])
    sample_weights = own + (gaps[:-1] + gaps[1:]) / 2

    squared = np.array([((sample - point) ** 2).sum(1) for point in sample])
    costs, picks = np.full(len(sample), reach**2), np.empty(0, int)
    for _ in range(min(n_clusters, len(sample))):
        totals = (np.minimum(squared, costs) * sample_weights).sum(1)
        totals[picks] = np.inf
        best = np.flatnonzero(totals <= totals.min() * (1 + TIE))[0]
        picks, costs = np.append(picks, best), np.minimum(costs, squared[best])
    return sample[np.sort(picks)]


def _by_feature(points: np.ndarray) -> np.ndarray:
    """As (feature, point), the layout of the kernels."""
    return np.require(points.T, np.float64, ["C", "W"])
