"""A picture as three neutrosophic sets that allow for its own speckle.

These are ours. The paper's, in `transform.py`, take every departure from the local mean for
indeterminacy, whether it is an edge or speckle, and their falsity only repeats their truth.
"""

import numpy as np

from octfluid.neutrosophic.speckle import estimate_speckle
from octfluid.neutrosophic.transform import NeutrosophicImage

WINDOW = 5  # pixels on a side, for the local mean and variance
TRUTH_RANGE = (-0.2, 1.3)  # the greys that become 0 and 1; fixed, so that a crop keeps its values
GREY_LIMIT = 4.0  # greys farther than this from 0 are cut, so that no square overflows
HALF_BOUNDARY = 4.0  # a step of so many standard errors has an indeterminacy of a half
HALF_FALSITY = 3.0  # a grey so many spreads over the background has a falsity of a half


def to_noise_aware(grey: np.ndarray) -> NeutrosophicImage:
    """Truth, indeterminacy and falsity under the speckle that the picture itself shows.

    Parameters
    ----------
    grey : ndarray, 2-D
        0 in the background and 1 in the brightest parts. NaN counts as background.

    Returns
    -------
    NeutrosophicImage
        Three float32 maps in [0, 1]. Truth is the grey without its speckle, by Lee's filter.
        Indeterminacy marks a boundary: a step in grey that speckle would seldom make. Falsity says
        how far noise alone explains the grey.

    Examples
    --------
    >>> picture = np.random.default_rng(0).normal(0, 0.05, (64, 64))
    >>> picture[32:] += 0.8
    >>> truth, indeterminacy, falsity = to_noise_aware(picture)
    >>> [round(float(indeterminacy[row].mean())) for row in (10, 32, 50)]
    [0, 1, 0]
    >>> [round(float(falsity[row].mean())) for row in (10, 50)]
    [1, 0]
    """
    grey = np.clip(grey, -GREY_LIMIT, GREY_LIMIT).astype(np.float32, copy=False)
    grey[np.isnan(grey)] = 0
    speckle = estimate_speckle(grey)

    # The means reach one pixel past the picture, for the steps across its outermost pixels.
    padded = np.pad(grey, WINDOW // 2 + 1, mode="edge")
    means = _window_means(padded)
    mean = means[1:-1, 1:-1]
    variance = _window_means(np.square(padded[1:-1, 1:-1])) - np.square(mean)
    noise = np.square(speckle.spread(mean))

    share_of_noise = noise / np.maximum(variance, noise)
    denoised = grey + share_of_noise * (mean - grey)
    low, high = TRUTH_RANGE
    truth = ((denoised - low) / (high - low)).clip(0, 1)

    # Two windows that lie two pixels apart differ by two strips, each two pixels wide.
    step_variance = 2 * (2 / WINDOW) ** 2
    down = np.square(means[2:, 1:-1] - means[:-2, 1:-1]) * speckle.independent_samples(2, WINDOW)
    across = np.square(means[1:-1, 2:] - means[1:-1, :-2]) * speckle.independent_samples(WINDOW, 2)
    step = down + across
    indeterminacy = step / (step + HALF_BOUNDARY**2 * step_variance * noise)

    noise *= HALF_FALSITY**2
    falsity = noise / (noise + np.square(mean.clip(0)))
    return NeutrosophicImage(truth, indeterminacy, falsity)


def _window_means(padded: np.ndarray) -> np.ndarray:
    """The mean of each whole window. Shifted sums are thrice as quick as SciPy's filter here."""
    rows, columns = (side - WINDOW + 1 for side in padded.shape)
    down = padded[:rows].copy()
    for shift in range(1, WINDOW):
        down += padded[shift : shift + rows]
    total = down[:, :columns].copy()
    for shift in range(1, WINDOW):
        total += down[:, shift : shift + columns]
    total /= WINDOW**2
    return total
