"""Neutrosophic c-means as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, check_scalar, validate_data

from octfluid.core.parallel import available_cores
from octfluid.neutrosophic import cmeans


class NeutrosophicCMeans(ClusterMixin, BaseEstimator):
    """Clustering that also says which points are ambiguous and which are outliers.

    Guo and Sengur, Pattern Recognition 48:2710, 2015.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    m : float
        The fuzziness, above 1.
    weights : (float, float, float)
        w1, w2 and w3 of truth, indeterminacy and falsity. They divide the memberships, so a small
        w1 favours the clusters.
    delta : float, optional
        The distance that sets what an outlier is, in the data's units. The default is the root
        mean square distance of the data from its mean.
    tol : float
        Stop when no centre moves by this share of that root mean square distance.
    max_iter : int
        The most iterations to run.
    init : array-like, (n_clusters, n_features), optional
        The starting centres. The default start is deterministic.
    n_threads : int, optional
        By default, every core. It never changes the result.

    Attributes
    ----------
    cluster_centers_ : ndarray, (n_clusters, n_features)
    truth_ : ndarray, (n_samples, n_clusters)
        With `indeterminacy_` and `falsity_`, each row sums to 1.
    indeterminacy_, falsity_ : ndarray, (n_samples,)
        How far each sample lies between two clusters, and how far it is an outlier.
    labels_ : ndarray, (n_samples,)
        Each sample's cluster of largest truth.
    delta_ : float
        The delta that was used.
    n_iter_ : int
        The iterations that were run.

    Examples
    --------
    >>> model = NeutrosophicCMeans(2).fit([[0.0], [0.1], [5.0], [9.9], [10.0]])
    >>> int(model.indeterminacy_.argmax())
    2
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        m: float = 2.0,
        weights: Sequence[float] = cmeans.DEFAULT_WEIGHTS,
        delta: float | None = None,
        tol: float = 1e-6,
        max_iter: int = 300,
        init: ArrayLike | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.weights = weights
        self.delta = delta
        self.tol = tol
        self.max_iter = max_iter
        self.init = init
        self.n_threads = n_threads

    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> "NeutrosophicCMeans":
        """Find the clusters.

        Parameters
        ----------
        X : array-like, (n_samples, n_features)
        y : None
            Ignored.
        sample_weight : array-like, (n_samples,), optional
            How many times each sample counts.

        Returns
        -------
        self
        """
        self._check_parameters()
        samples = validate_data(self, X, dtype=np.float64)
        sample_weights = _checked_weights(sample_weight, len(samples))
        distinct, weights, places = cmeans.merge_repeats(samples, sample_weights)
        points = distinct
        if not weights.all():
            points, weights = distinct[weights > 0], weights[weights > 0]

        scale = cmeans.spread(points, weights)
        self.delta_ = scale if self.delta is None else float(self.delta)
        threads = self.n_threads or available_cores()
        start = self._start(points, weights, scale)
        self._centres, self.n_iter_ = cmeans.iterate(
            points, weights, start, self._rule(), self.tol * scale, self.max_iter, threads
        )
        surplus = self.n_clusters - len(start)
        if surplus:
            warnings.warn(
                f"n_clusters is {self.n_clusters} but X has {len(start)} distinct points; the "
                "surplus clusters repeat the last centre and have no members",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.cluster_centers_ = np.pad(self._centres, ((0, surplus), (0, 0)), mode="edge")
        found = self._memberships(distinct)
        self.labels_ = found.truth.argmax(1)[places]
        self.truth_, self.indeterminacy_, self.falsity_ = (
            np.ascontiguousarray(values).take(places, axis=0) for values in found
        )
        return self

    def memberships(self, X: ArrayLike) -> cmeans.Memberships:
        """Truth, indeterminacy and falsity of new samples.

        Parameters
        ----------
        X : array-like, (n_samples, n_features)

        Returns
        -------
        Memberships
            A named tuple of `truth`, `indeterminacy` and `falsity`.
        """
        check_is_fitted(self)
        return self._memberships(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Assign each sample to its cluster of largest truth.

        Parameters
        ----------
        X : array-like, (n_samples, n_features)

        Returns
        -------
        ndarray of int, (n_samples,)
        """
        return self.memberships(X).truth.argmax(1)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The cost of equation 9, negated so that higher is better.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=np.float64, reset=False)
        weights = _checked_weights(sample_weight, len(samples))
        return -cmeans.cost(samples, weights, self._centres, self._rule())

    def _rule(self) -> cmeans.Rule:
        return cmeans.Rule(self.m, self.weights, self.delta_)

    def _memberships(self, points: np.ndarray) -> cmeans.Memberships:
        found = cmeans.memberships(points, self._centres, self._rule())
        surplus = len(self.cluster_centers_) - len(self._centres)
        return found._replace(truth=np.pad(found.truth, ((0, 0), (0, surplus))))

    def _start(self, points: np.ndarray, weights: np.ndarray, scale: float) -> np.ndarray:
        if self.init is None:
            outlier_distance = self.delta_ * self.weights[2] / self.weights[0]
            reach = min(scale, outlier_distance)
            return cmeans.starting_centres(points, weights, self.n_clusters, reach)
        start = check_array(self.init, dtype=np.float64, input_name="init")
        if start.shape != (self.n_clusters, points.shape[1]):
            raise ValueError(
                f"init must have shape {(self.n_clusters, points.shape[1])}, got {start.shape}"
            )
        return start

    def _check_parameters(self) -> None:
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        if self.n_threads is not None:
            check_scalar(self.n_threads, "n_threads", Integral, min_val=1)
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be 0 or more, got {self.tol!r}")
        if not _is_above(self.m, 1):
            raise ValueError(f"m must be a number above 1, got {self.m!r}")
        if self.delta is not None and not _is_above(self.delta, 0):
            raise ValueError(f"delta must be None or a number above 0, got {self.delta!r}")
        if np.shape(self.weights) != (3,) or not all(_is_above(w, 0) for w in self.weights):
            raise ValueError(f"weights must be 3 numbers above 0, got {self.weights!r}")


def _is_above(value: object, limit: float) -> bool:
    return isinstance(value, Real) and limit < float(value) < np.inf


def _checked_weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have shape {(count,)}, got {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, and not all weights may be zero")
    return weights
