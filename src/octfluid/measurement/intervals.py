"""95% intervals from resampling patients.

The scans of one patient resemble each other, so they are drawn together: this is the cluster
bootstrap, with percentile limits. A statistic is written as a function of how often each patient
is drawn, so that thousands of resamples take a few matrix products.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100  # which bounds the memory for a large study
PERCENTILES = (2.5, 97.5)
LEAST_DEFINED = 0.5  # a statistic gets no interval if it is undefined in more resamples than this

# From the number of times that each patient is drawn, as (resample, patient), to the value of some
# statistics in each resample, by name. A value is NaN where it is undefined.
Statistics = Callable[[np.ndarray], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Estimate:
    """A statistic with its 95% interval. What cannot be worked out is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def number_patients(patients: Sequence[str]) -> tuple[np.ndarray, int]:
    """For each case the number of its patient, from 0, and how many patients there are."""
    names, numbers = np.unique(np.asarray(patients, str), return_inverse=True)
    return numbers, len(names)


def sum_by_patient(values: np.ndarray, patients: Sequence[str]) -> np.ndarray:
    """Add up (case, column) values to (patient, column), in the order of `number_patients`."""
    numbers, count = number_patients(patients)
    sums = np.zeros((count, values.shape[1]))
    np.add.at(sums, numbers, values)
    return sums


def with_intervals(statistics: Statistics, patients: int) -> dict[str, Estimate]:
    """Work out statistics, and their intervals. The same data always give the same intervals.

    Parameters
    ----------
    statistics : callable
        See `Statistics`.
    patients : int
        How many there are.

    Returns
    -------
    dict of str to Estimate
        A statistic that is the same in every resample has no interval, since the resamples then
        say nothing of how it may vary. That is always so with one patient.

    Examples
    --------
    >>> scores = np.array([0.2, 0.6, 0.7])
    >>> mean = with_intervals(lambda draws: {"mean": draws @ scores / 3}, 3)["mean"]
    >>> round(mean.value, 2), mean.low < mean.value < mean.high
    (0.5, True)
    """
    random, resamples = np.random.default_rng(0), []
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = statistics(np.ones((1, patients)))
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE if patients > 1 else 0):
            draws = random.multinomial(patients, [1 / patients] * patients, RESAMPLES_AT_ONCE)
            resamples.append(statistics(draws.astype(float)))
    return {
        name: _estimate(float(value[0]), np.ravel([block[name] for block in resamples]))
        for name, value in observed.items()
    }


def _estimate(value: float, resampled: np.ndarray) -> Estimate:
    if not np.isfinite(value):
        return Estimate()
    defined = resampled[np.isfinite(resampled)]
    if len(defined) < LEAST_DEFINED * RESAMPLES:
        return Estimate(value)
    low, high = np.percentile(defined, PERCENTILES).tolist()
    return Estimate(value) if np.isclose(low, high, atol=1e-12) else Estimate(value, low, high)
