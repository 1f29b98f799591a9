"""A crop as another device, a poorer scan or another export would show it.

Greys run from 0 in the vitreous to 1 in the brightest layers. The ranges from which strengths are
drawn were set by eye, to reach past the worst scans of the collections.
"""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage

from octfluid.retina.grid import resize

Random = np.random.Generator
JPEG_BLACK, JPEG_SPAN = 30, 180  # where the vitreous and the RPE lie among the 256 greys


def restyle(grey: np.ndarray, random: Random) -> np.ndarray:
    """Apply each change of `CHANGES` with its chance, in the order in which light meets them."""
    for change, chance in CHANGES:
        if random.random() < chance:
            grey = change(grey, random)
    return grey.astype(np.float32)


def around_zero(random: Random, limit: float) -> float:
    """A number within ±`limit`, more often small than large."""
    return float(random.triangular(-limit, 0, limit))


def smooth_noise(random: Random, cells: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
    """Standard normal values on a grid of `cells`, enlarged to `shape`."""
    return resize(random.standard_normal(cells, np.float32), shape)


def _uneven_light(grey: np.ndarray, random: Random) -> np.ndarray:
    return grey * np.exp(random.uniform(0, 0.22) * smooth_noise(random, (2, 4), grey.shape))


def _bands(random: Random, width: int, count: int, half_widths: tuple[int, int]) -> np.ndarray:
    """For each A-scan, how far it lies inside one of `count` soft-edged bands, from 0 to 1."""
    centres, sizes = random.uniform(0, width, (count, 1)), random.uniform(*half_widths, (count, 1))
    inside = (sizes - np.abs(np.arange(width) - centres)) / (1 + sizes * random.uniform(0, 0.6))
    return inside.clip(0, 1).max(0).astype(np.float32)


def _vessel_shadows(grey: np.ndarray, random: Random) -> np.ndarray:
    tissue_passed = np.cumsum(grey.clip(0, 1), 0) - random.uniform(3, 25)
    vessels = _bands(random, grey.shape[1], int(random.integers(1, 4)), (2, 11))
    shade = random.uniform(0.3, 0.8) * vessels
    return grey * (1 - shade * (tissue_passed / 4).clip(0, 1))


def _floater_shadow(grey: np.ndarray, random: Random) -> np.ndarray:
    """A floater, the pupil's edge or a cataract dims whole A-scans, the vitreous too at times."""
    light = 1 - random.uniform(0.3, 0.88) * _bands(random, grey.shape[1], 1, (12, 130))
    black = random.uniform(0, 0.25) * (random.random() < 0.6)
    return (grey + black) * light - black


def _defocus(grey: np.ndarray, random: Random) -> np.ndarray:
    """Poor focus and motion blur sideways; resizing and averaging blur both ways."""
    lateral = 0.3 + 4.2 * random.random() ** 2
    depth = min(lateral * random.uniform(0, 1.1), 3.0)
    return ndimage.gaussian_filter(grey, (depth, lateral), truncate=2.5)


def _denoising(grey: np.ndarray, random: Random) -> np.ndarray:
    """Some devices' filters smooth all but the edges, and leave the vitreous one flat grey."""
    size = (int(random.integers(2, 5)), int(random.integers(3, 8)))
    mean = ndimage.uniform_filter(grey, size)
    variance = ndimage.uniform_filter((grey - mean) ** 2, size)
    kept = variance / (variance + random.uniform(0.1, 0.25) ** 2)
    return (mean + kept * (grey - mean)).clip(random.uniform(-0.05, 0.06))


def _grey_curve(grey: np.ndarray, random: Random) -> np.ndarray:
    """Mostly a mild gamma; now and then nearly linear pixels, or a washed-out export."""
    octaves = random.uniform(-1.1, 1.6) if random.random() < 0.12 else around_zero(random, 0.8)
    lift, gamma = random.uniform(0.05, 0.3), 2**octaves
    grey = ((grey + lift).clip(0) ** gamma - lift**gamma) / ((1 + lift) ** gamma - lift**gamma)
    return grey * 2 ** around_zero(random, 0.3) + around_zero(random, 0.07)


def _lost_darks(grey: np.ndarray, random: Random) -> np.ndarray:
    """Nearly linear pixels were saved in 8 bits, and the usual grey scale restored, not exactly."""
    power, lift = random.uniform(2, 4), random.uniform(0.1, 0.25)
    stored = np.rint(255 * ((grey + lift) / (1.2 + lift)).clip(0, 1) ** power) / 255
    return stored ** (2 ** around_zero(random, 0.35) / power) * (1.2 + lift) - lift


def _dimming(grey: np.ndarray, random: Random) -> np.ndarray:
    """Bright lettering or a reflex can set the grey scale, and leave the retina dim."""
    return grey * random.uniform(0.45, 0.85)


def _speckle(grey: np.ndarray, random: Random) -> np.ndarray:
    """A weak signal, stretched to the usual contrast, is strong speckle."""
    stretch = 1 + random.uniform(0, [1.2, 0.6]) * (random.random() < 0.6)
    grain = (int(grey.shape[0] / stretch[0]), int(grey.shape[1] / stretch[1]))
    strength = 0.4 * random.random() ** 2 * (1 + around_zero(random, 0.7) * grey.clip(0, 1))
    return grey + strength * smooth_noise(random, grain, grey.shape)


def _coarse_speckle(grey: np.ndarray, random: Random) -> np.ndarray:
    """An unaveraged scan on a viewer's screen: dark nuclear layers, in grains the size of cysts."""
    grey = grey.clip(0) ** random.uniform(1.0, 1.9) + grey.clip(None, 0)
    size = random.uniform([1.8, 1.2], [3.5, 2.8])
    grain = (int(grey.shape[0] / size[0]), int(grey.shape[1] / size[1]))
    strength = random.uniform(0.03, 0.08) + random.uniform(0.05, 0.25) * grey.clip(0, 0.5)
    return grey + strength * smooth_noise(random, grain, grey.shape)


def _haze(grey: np.ndarray, random: Random) -> np.ndarray:
    """A weak signal leaves the vitreous grey over a black depth."""
    rows, columns = grey.shape
    haze = np.linspace(random.uniform(0, 0.3), 0, rows, dtype=np.float32)[:, None]
    grain = 1 + smooth_noise(random, (rows // 2, columns // 2), grey.shape) / 2
    return grey + haze * (1 - grey).clip(0) * grain


def _glow(grey: np.ndarray, random: Random) -> np.ndarray:
    """Near the top of a picture, reflections of the optics glow in a band or in upright streaks."""
    rows, columns = grey.shape
    fading = np.exp(-np.arange(rows, dtype=np.float32)[:, None] / random.uniform(4, 70))
    streaks = smooth_noise(random, (2, int(random.integers(2, 60))), grey.shape)
    patch = _bands(random, columns, 1, (3, 400)) * (1 + random.uniform(0, 0.6) * streaks).clip(0)
    return grey + random.uniform(0.05, 0.6) * fading * patch * (1 - grey).clip(0)


def _clipping(grey: np.ndarray, random: Random) -> np.ndarray:
    return grey.clip(random.uniform(-0.03, 0.1), random.uniform(0.9, 1.3))


def _raised_contrast(grey: np.ndarray, random: Random) -> np.ndarray:
    """A viewer's contrast was turned up: dim layers go black, and bright ones merge into white."""
    black, white = random.uniform(0.0, 0.2), random.uniform(0.65, 1.0)
    return ((grey - black) / (white - black)).clip(0, 1)


def _drawn_line(grey: np.ndarray, random: Random) -> np.ndarray:
    """Screenshots carry the viewer's markers."""
    grey, left = grey.copy(), random.integers(grey.shape[1])
    grey[:, left : left + random.integers(1, 3)] = random.uniform(0.5, 1.4)
    return grey


def _jpeg(grey: np.ndarray, random: Random) -> np.ndarray:
    buffer = io.BytesIO()
    pixels = (grey * JPEG_SPAN + JPEG_BLACK).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG", quality=int(random.integers(35, 92)))
    return (np.asarray(Image.open(buffer), np.float32) - JPEG_BLACK) / JPEG_SPAN


def _small_jpeg(grey: np.ndarray, random: Random) -> np.ndarray:
    """A picture from a report or a slide was shrunk before it was compressed."""
    small = (np.array(grey.shape) / random.uniform(1.2, 2.2)).astype(int)
    shrunk = resize(grey.astype(np.float32), tuple(small))
    return resize(_jpeg(shrunk, random), grey.shape)


CHANGES: list[tuple[Callable[[np.ndarray, Random], np.ndarray], float]] = [
    (_uneven_light, 0.7),
    (_vessel_shadows, 0.2),
    (_floater_shadow, 0.12),
    (_defocus, 0.27),
    (_grey_curve, 0.85),
    (_coarse_speckle, 0.15),
    (_speckle, 0.33),
    (_haze, 0.1),
    (_glow, 0.15),
    (_denoising, 0.08),
    (_lost_darks, 0.06),
    (_dimming, 0.08),
    (_clipping, 0.15),
    (_raised_contrast, 0.05),
    (_drawn_line, 0.03),
    (_jpeg, 0.15),
    (_small_jpeg, 0.06),
]
