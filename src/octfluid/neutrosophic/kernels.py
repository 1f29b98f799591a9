"""Compiled inner loops of c-means. Points are (feature, point), so loops run along memory."""

import numpy as np
from numba import njit

BLOCK = 256  # points that are worked on together, few enough to stay in the processor's cache
SCRATCH_ROWS = 3  # of a block, after the memberships
FAR = 1e300  # a squared distance that gives no membership
TINY = 1e-150  # a point on a centre is this far from it, squared
NOISY_BITS = 16  # the last of a float64, in which equal values may differ through rounding
HASH_FACTOR = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing
_vectorised = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_vectorised
def _block_memberships(
    points: np.ndarray,
    start: int,
    size: int,
    centres: np.ndarray,
    m: float,
    gains: np.ndarray,
    delta: float,
    out: np.ndarray,
) -> None:
    """Equations 10 to 15 and 17. Rows of `out`: T for each cluster, I, F, then scratch.

    `gains` is 1 / w. With gains (1, 0, 0) these are the memberships of equation 2.
    """
    clusters, features = centres.shape
    between, outlier = out[clusters], out[clusters + 1]
    nearest, second, total = out[clusters + 2], out[clusters + 3], out[clusters + 4]
    pair = np.zeros((2, BLOCK), np.int64)
    nearest_at, second_at = pair[0], pair[1]
    nearest[:] = FAR
    second[:] = FAR
    # The squared distance to each centre, and the two nearest centres (equations 11 and 12).
    for c in range(clusters):
        distance = out[c]
        distance[:] = TINY
        for f in range(features):
            values, centre = points[f, start : start + size], centres[c, f]
            for i in range(size):
                distance[i] += (values[i] - centre) ** 2
        for i in range(size):
            d, first, runner_up = distance[i], nearest[i], second[i]
            first_at, runner_up_at = nearest_at[i], second_at[i]
            second_at[i] = first_at if d < first else (c if d < runner_up else runner_up_at)
            nearest_at[i] = c if d < first else first_at
            second[i] = min(runner_up, max(first, d))
            nearest[i] = min(first, d)

    # The same to the point halfway between those two (equation 10), and for an outlier.
    between[:] = TINY if gains[1] > 0 else FAR
    outlier[:] = delta * delta + TINY if gains[2] > 0 else FAR
    for f in range(features):
        values, coordinates = points[f, start : start + size], centres[:, f].copy()
        for i in range(size):
            middle = (
                coordinates[np.uint64(nearest_at[i])] + coordinates[np.uint64(second_at[i])]
            ) / 2
            between[i] += (values[i] - middle) ** 2

    # Powers of the ratio to the least distance cannot overflow, whatever m is.
    for i in range(size):
        nearest[i] = min(nearest[i], between[i], outlier[i])
    total[:] = 0
    for c in range(clusters + 2):
        row, gain = out[c], gains[max(0, c - clusters + 1)]
        if m == 2:
            for i in range(size):
                row[i] = gain * nearest[i] / row[i]
                total[i] += row[i]
        else:
            for i in range(size):
                row[i] = gain * (nearest[i] / row[i]) ** (1 / (m - 1))
                total[i] += row[i]
    for i in range(size):
        total[i] = 1 / total[i]
    for c in range(clusters + 2):
        row = out[c]
        for i in range(size):
            row[i] *= total[i]


@_vectorised
def centre_sums(
    points: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    centres: np.ndarray,
    m: float,
    gains: np.ndarray,
    delta: float,
) -> np.ndarray:
    """Numerators of equations 3 and 16 over some points, and their denominators last."""
    clusters, features = centres.shape
    sums = np.zeros((clusters, features + 1))
    block, stop = np.empty((clusters + 2 + SCRATCH_ROWS, BLOCK)), min(stop, len(weights))
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        _block_memberships(points, first, size, centres, m, gains, delta, block)
        counts = weights[first : first + size]
        for c in range(clusters):
            pull, mass = block[c], 0.0
            if m == 2:
                for i in range(size):
                    pull[i] = counts[i] * pull[i] * pull[i]
                    mass += pull[i]
            else:
                for i in range(size):
                    pull[i] = counts[i] * pull[i] ** m
                    mass += pull[i]
            sums[c, features] += mass
            for f in range(features):
                values, moment = points[f, first : first + size], 0.0
                for i in range(size):
                    moment += pull[i] * values[i]
                sums[c, f] += moment
    return sums


@_vectorised
def moved_centres(sums: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """Equations 3 and 16, and the largest move. A cluster without members stays where it is."""
    moved, shift = centres.copy(), 0.0
    for c in range(centres.shape[0]):
        for f in range(centres.shape[1] if sums[c, -1] > 0 else 0):
            moved[c, f] = sums[c, f] / sums[c, -1]
            shift = max(shift, abs(moved[c, f] - centres[c, f]))
    return moved, shift


@_vectorised
def memberships(
    points: np.ndarray, centres: np.ndarray, m: float, gains: np.ndarray, delta: float
) -> np.ndarray:
    """A row for each point: T for each cluster, then I and F."""
    count, columns = points.shape[1], len(centres) + 2
    table = np.empty((count, columns))
    block = np.empty((columns + SCRATCH_ROWS, BLOCK))
    for first in range(0, count, BLOCK):
        size = min(BLOCK, count - first)
        _block_memberships(points, first, size, centres, m, gains, delta, block)
        for i in range(size):
            for c in range(columns):
                table[first + i, c] = block[c, i]
    return table


@njit(cache=True, nogil=True)
def group_rows(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group, by open hashing.

    `bits` is float64 seen as uint64. `numpy.unique` will not do: it sorts, which takes longer than
    the clustering, and it tells apart means that differ only by a running-sum filter's rounding.
    """
    count, features = bits.shape
    size = 2 ** int(np.ceil(np.log2(2 * count)))
    slots = np.zeros(size, np.int32)
    firsts, groups = np.empty(count, np.int64), np.empty(count, np.int64)
    half, dropped, distinct = np.uint64(1 << (NOISY_BITS - 1)), np.uint64(NOISY_BITS), 0
    for row in range(count):
        code = np.uint64(0)
        for f in range(features):
            code = (code ^ ((bits[row, f] + half) >> dropped)) * np.uint64(HASH_FACTOR)
            code ^= code >> np.uint64(32)
        code = (code * np.uint64(HASH_FACTOR)) >> np.uint64(32)
        slot = np.int64(code) & (size - 1)
        while slots[slot]:
            other, same = firsts[slots[slot] - 1], True
            for f in range(features):
                same &= (bits[row, f] + half) >> dropped == (bits[other, f] + half) >> dropped
            if same:
                break
            slot = (slot + 1) & (size - 1)
        if not slots[slot]:
            firsts[distinct] = row
            distinct += 1
            slots[slot] = distinct
        groups[row] = slots[slot] - 1
    return firsts[:distinct], groups
