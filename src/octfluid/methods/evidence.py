"""Whether a dark pocket is fluid, for the `ncm` method. docs/method.md explains each cue."""

import numpy as np
from numba import njit
from scipy import ndimage

MIN_AREA = 20
MAX_LOSS = 2.5
REACH = 5  # pixels beyond a pocket's outline at which its wall is sampled
# Columns of the table that `_describe_pockets` returns.
AREA, GREY, SIDES, SIDE_COUNT, ROOF, FLOOR, COLUMN_COUNT, THICKNESS, DEPTH, SIGNAL = range(10)


def usual_thickness(ilm: np.ndarray, rpe: np.ndarray) -> float:
    return float(np.sort(rpe - ilm)[len(ilm) // 5].clip(1))


def pixel_evidence(
    grey: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    levels: np.ndarray,
    ilm: np.ndarray,
    rpe: np.ndarray,
) -> np.ndarray:
    """For each dark pixel, the best evidence of any pocket that holds it, at any cluster level."""
    signal = grey[(rpe - 4).astype(int).clip(0, len(grey) - 1), np.arange(len(rpe))]
    signal = signal / max(float(np.median(signal)), 0.1)
    usual, best = usual_thickness(ilm, rpe), np.full(len(rows), -np.inf)
    lit = np.flatnonzero(signal > 0.3)  # beyond these lie padding and the optic disc
    imaged = (columns > lit.min(initial=len(rpe))) & (columns < lit.max(initial=0))
    for level in range(levels.max(initial=-1) + 1):
        members = np.flatnonzero((levels <= level) & imaged)
        if not members.size:
            continue
        at = rows[members], columns[members]
        pockets = _number_pockets(*at)
        table = _describe_pockets(grey, *at, pockets, ilm, rpe, signal)
        scores = _weigh(table, usual)
        # A pocket that has far less evidence than its own darker core has leaked into tissue.
        core = np.full(len(scores), -np.inf)
        np.maximum.at(core, pockets, best[members])
        scores[scores < core - MAX_LOSS] = -np.inf
        best[members] = np.maximum(best[members], scores[pockets])
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def _weigh(table: np.ndarray, usual: float) -> np.ndarray:
    """Log-odds that each pocket is fluid."""
    scores = np.full(len(table), -np.inf)
    for pocket in np.flatnonzero(table[:, AREA] >= MIN_AREA):
        sums = table[pocket]
        area = sums[AREA]
        grey, signal = sums[GREY] / area, min(sums[SIGNAL] / area, 1.0)
        height, width = area / sums[COLUMN_COUNT], 2 * area / sums[SIDE_COUNT]
        sides = sums[SIDES] / sums[SIDE_COUNT] - grey
        roof = min(sums[ROOF] / sums[COLUMN_COUNT] - grey, 0.6)
        floor = min(sums[FLOOR] / sums[COLUMN_COUNT] - grey, 0.6)
        scores[pocket] = (
            5.5 * (sides + roof - grey)  # dark, with walls
            - 2 * floor  # the outer nuclear layer rests on the bright ellipsoid zone
            + 4.2 * np.log(sums[THICKNESS] / area / usual)  # fluid swells the retina
            + 6 * (signal - 1)  # a shadow dims the RPE too
            + 1.8 * np.log(height)
            - 1.6 * np.log(width)  # a layer is wide and flat
            - 3.4
        )
        rests_on_rpe = sums[DEPTH] / area - height / 2 < 16
        if rests_on_rpe and signal > 0.6:  # subretinal fluid is wide and flat too
            scores[pocket] = max(scores[pocket], 8 * (roof - grey - 0.1))
    return scores


@njit(cache=True, nogil=True)
def retina_histogram(sums: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    counts = np.zeros(int(sums.max()) + 1)
    for y in range(sums.shape[0]):
        for x in range(sums.shape[1]):
            counts[sums[y, x]] += top[x] <= y < bottom[x]
    return counts


@njit(cache=True, nogil=True)
def dark_pixels(
    sums: np.ndarray, top: np.ndarray, bottom: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, in C order, of the retina's pixels up to a limit."""
    rows, columns, count = np.empty(sums.size, np.int32), np.empty(sums.size, np.int32), 0
    for y in range(sums.shape[0]):
        for x in range(sums.shape[1]):
            rows[count], columns[count] = y, x
            count += (sums[y, x] <= limit) & (top[x] <= y) & (y < bottom[x])
    return rows[:count], columns[:count]


def _number_pockets(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The connected pocket, from 0, of each of these pixels."""
    in_box = rows - rows.min(), columns - columns.min()
    mask = np.zeros([at.max() + 1 for at in in_box], bool)
    mask[in_box] = True
    return ndimage.label(mask)[0][in_box] - 1


@njit(cache=True, nogil=True)
def _describe_pockets(
    grey: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    pockets: np.ndarray,
    ilm: np.ndarray,
    rpe: np.ndarray,
    signal: np.ndarray,
) -> np.ndarray:
    """For each pocket of these pixels, the sums that its evidence needs."""
    height, width = grey.shape
    dark = np.zeros((height + 2, width + 2), np.bool_)  # with a border of one pixel
    for i in range(len(rows)):
        dark[rows[i] + 1, columns[i] + 1] = True

    table = np.zeros((pockets.max() + 1, SIGNAL + 1))
    for i in range(len(rows)):
        y, x, sums = rows[i], columns[i], table[pockets[i]]
        sums[AREA] += 1
        sums[GREY] += grey[y, x]
        sums[THICKNESS] += rpe[x] - ilm[x]
        sums[DEPTH] += rpe[x] - y
        sums[SIGNAL] += signal[x]
        for step in (-1, 1):
            if not dark[y + 1, x + 1 + step]:
                sums[SIDES] += grey[y, min(max(x + step * (REACH - 1), 0), width - 1)]
                sums[SIDE_COUNT] += 1
        if not dark[y, x + 1]:
            sums[ROOF] += grey[max(y - REACH, 0), x]
            sums[COLUMN_COUNT] += 1
        if not dark[y + 2, x + 1]:
            sums[FLOOR] += grey[min(y + REACH, height - 1), x]
    return table
