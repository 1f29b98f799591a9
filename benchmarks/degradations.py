"""Ways to spoil a scan, each at several strengths. The limits of quality are tuned on these.

Each takes floats as (B-scan, depth, A-scan), and the clean scan's segmentation for aim. Lengths are
in the pixels of a Spectralis B-scan of 496 rows, and grow with a taller picture.
"""

from functools import partial

import numpy as np
from scipy import ndimage

SPECTRALIS_ROWS = 496
WHITE = 255


def degrade(name, clean):
    """The pixels of a clean result under one of `DEGRADATIONS`."""
    return DEGRADATIONS[name](clean.scan.pixels.astype(np.float32), clean)


def _as_exported(spoilt, pixels):
    """In 8 bits, with the white padding of the export left as it was."""
    return np.where(pixels == WHITE, WHITE, spoilt).clip(0, WHITE).round().astype(np.uint8)


def _vitreous(pixels):
    return np.percentile(pixels[:, ::4, ::4], 20)


def _noise(pixels):
    return np.random.default_rng(0).standard_normal(pixels.shape, np.float32)


def shadow(light, middle, width, pixels, clean):
    """Over a share of the width. It dims the tissue, and leaves the noise of the vitreous."""
    along = np.linspace(0, 1, pixels.shape[2])
    shade = (1 - light) * ((width / 2 - np.abs(along - middle)) / 0.02).clip(0, 1)
    floor = _vitreous(pixels)
    return _as_exported(floor + (pixels - floor) * (1 - shade) + 8 * shade * _noise(pixels), pixels)


def black_band(light, pixels, clean):
    """The vitreous is dimmed too."""
    along = np.linspace(0, 1, pixels.shape[2])
    return _as_exported(pixels * np.where(np.abs(along - 0.5) < 0.09, light, 1), pixels)


def weak_signal(gain, noise, pixels, clean):
    return _as_exported(gain * pixels + 20 + noise * _noise(pixels), pixels)


def defocus(depth, lateral, pixels, clean):
    zoom = max(pixels.shape[1] / SPECTRALIS_ROWS, 1)
    tissue = np.where(pixels == WHITE, np.minimum(ndimage.minimum_filter1d(pixels, 3), 254), pixels)
    blurred = ndimage.gaussian_filter(tissue, (0, depth * zoom, lateral * zoom), truncate=3)
    return _as_exported(blurred, pixels)


def grey_curve(power, pixels, clean):
    return _as_exported(WHITE * (pixels / WHITE) ** power, pixels)


def linear(pixels, clean):
    """Floats, as Heidelberg's raw export holds them."""
    return (pixels / WHITE) ** 4


def saturated(gain, pixels, clean):
    return _as_exported(np.minimum(gain * pixels, WHITE - 1), pixels)


def _rows_lost(share, clean):
    """So many that the picture's top runs this far down through the highest part of the retina."""
    middle = slice(clean.scan.shape[2] // 3, 2 * clean.scan.shape[2] // 3)
    ilm, rpe = clean.ilm[:, middle], clean.rpe[:, middle]
    return int(np.nanmin(ilm) + share * np.nanmax(rpe - ilm))


def cut_off(share, pixels, clean):
    rows = _rows_lost(share, clean)
    moved = np.pad(pixels[:, rows:], ((0, 0), (0, rows), (0, 0)))
    return moved.astype(np.uint8)


def folded(share, pixels, clean):
    """What lies over the top is mirrored back into the picture."""
    rows, moved = _rows_lost(share, clean), cut_off(share, pixels, clean)
    mirrored = np.where(pixels == WHITE, 0, pixels)[:, :rows][:, ::-1]
    moved[:, :rows] = np.maximum(moved[:, :rows], mirrored)
    return moved


def cut_below(pixels, clean):
    return pixels[:, : int(np.nanmedian(clean.rpe)) - 5].astype(np.uint8)


def stripes(pixels, clean):
    """Bright bands across the picture, as a failing detector or a reflex leaves them."""
    bands = 70 * (np.arange(pixels.shape[1]) % 40 < 8)
    return _as_exported(pixels + bands[:, None], pixels)


def blink(count, offset, pixels, clean):
    first = (len(pixels) - count + 1) // 2 + offset
    pixels[first : first + count] = 0
    return pixels.astype(np.uint8)


def saccade(ascans, pixels, clean):
    """The eye jumps sideways just before the middle B-scan, and stays there."""
    after = slice(len(pixels) // 2, None)
    pixels[after] = ndimage.shift(pixels[after], (0, 0, ascans), order=0, mode="nearest")
    return pixels.astype(np.uint8)


OF_BSCANS = {
    "Shadow, 60% of the light left": partial(shadow, 0.6, 0.5, 0.2),
    "Shadow, 40% left": partial(shadow, 0.4, 0.5, 0.2),
    "Shadow, 25% left": partial(shadow, 0.25, 0.42, 0.15),
    "Shadow, 15% left": partial(shadow, 0.15, 0.5, 0.2),
    "Shadow at the side, 15% left": partial(shadow, 0.15, 0.08, 0.12),
    "Dark band, 50% left": partial(black_band, 0.5),
    "Dark band, 35% left": partial(black_band, 0.35),
    "Dark band, 15% left": partial(black_band, 0.15),
    "Signal 70%, noise 10": partial(weak_signal, 0.7, 10),
    "Signal 50%, noise 15": partial(weak_signal, 0.5, 15),
    "Signal 40%, noise 20": partial(weak_signal, 0.4, 20),
    "Signal 25%, noise 20": partial(weak_signal, 0.25, 20),
    "Blur of 1 px": partial(defocus, 1, 1),
    "Blur of 2 px": partial(defocus, 2, 2),
    "Blur of 3 px": partial(defocus, 3, 3),
    "Blur of 2 px sideways": partial(defocus, 0, 2),
    "Blur of 4 px sideways": partial(defocus, 0, 4),
    "Greys to the power 0.5": partial(grey_curve, 0.5),
    "Greys to the power 1.5": partial(grey_curve, 1.5),
    "Greys to the power 2": partial(grey_curve, 2),
    "Greys to the power 3": partial(grey_curve, 3),
    "Linear floats": linear,
    "Greys doubled, and clipped": partial(saturated, 2),
    "Cut off at the top": partial(cut_off, 0.4),
    "Cut off below": cut_below,
    "Folded": partial(folded, 0.4),
    "Bright stripes": stripes,
}
OF_VOLUMES = {
    name: change
    for name, change in OF_BSCANS.items()
    if change not in (cut_below, stripes) and name != "Signal 25%, noise 20"
} | {
    "Blink of one B-scan at the fovea": partial(blink, 1, 0),
    "Blink of one B-scan, 1.5 mm from it": partial(blink, 1, 6),
    "Blink of three at the fovea": partial(blink, 3, 0),
    "Saccade of 0.7 mm": partial(saccade, 60),
}
DEGRADATIONS = OF_BSCANS | OF_VOLUMES
