"""The chance that a grader would overturn the verdict on a pixel.

The network's log-odds alone are too sure of themselves. A dark pixel beside much fluid, or a grey
one in a lone pocket, is wrong more often than they say. So the chance comes from a logistic
regression on a few signs, fitted to the errors on patients whom the network had not seen.
"""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from octfluid.methods.odds import Odds

# Sides of the windows in which the share of fluid is taken, in pixels of the working grid.
NEAR, FAR = 15, 55
MAX_MARGIN = 12.0  # log-odds; past it the network's certainty says nothing more

# Each sign's weight in the log-odds of being wrong, for a pixel called dry and one called fluid.
# `python benchmarks/fit_doubt.py runs` prints this table.
WEIGHTS = {
    "constant": (-1.53, 2.14),
    "margin": (-0.71, -0.91),
    "root of margin": (0.62, 0.58),
    "fluid near": (0.34, 3.45),
    "fluid far": (0.48, -2.66),
    "grey": (-2.97, 3.03),
    "in retina": (0.95, -3.34),
}


def signs_of_error(odds: Odds, in_retina: np.ndarray) -> dict[str, np.ndarray]:
    """For each key of `WEIGHTS`, its value at each pixel of the band."""
    fluid = odds.fluid.astype(np.float32)
    margin, chance = np.minimum(np.abs(fluid), MAX_MARGIN), expit(fluid)

    def fluid_within(side: int) -> np.ndarray:
        return np.sqrt(ndimage.uniform_filter(chance, odds.own_size((side, side))).clip(0))

    return {
        "constant": np.ones_like(margin),
        "margin": margin,
        "root of margin": np.sqrt(margin),
        "fluid near": fluid_within(NEAR),
        "fluid far": fluid_within(FAR),
        "grey": odds.grey.astype(np.float32),
        "in retina": in_retina.astype(np.float32),
    }


def chance_wrong(odds: Odds, in_retina: np.ndarray) -> np.ndarray:
    """At each pixel of the band, the chance that the network is wrong about fluid."""
    signs = signs_of_error(odds, in_retina)
    if_dry, if_fluid = (
        sum(weights[verdict] * signs[name] for name, weights in WEIGHTS.items())
        for verdict in (0, 1)
    )
    return expit(np.where(odds.fluid > 0, if_fluid, if_dry))
