"""Random crops of examples, at other scales, tilts and curvatures."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from octfluid.training.appearance import Random, around_zero, restyle, smooth_noise
from octfluid.training.drawing import Canvas, brighten_choroid, cloud_cysts, draw_anatomy
from octfluid.training.examples import Example
from octfluid.training.targets import (
    CHOROID,
    DISC,
    MIRROR,
    NO_LESION,
    PED,
    RETINA,
    SRF,
    VITREOUS,
    is_wet,
)

Shape = tuple[int, int]
# Of about equal area. Tall crops teach the network what lies far above and below the retina.
CROP_SHAPES = ((192, 320), (192, 352), (224, 288), (256, 256), (320, 224), (448, 160))

# Shares of the crops.
ON_LESION_SHARE = 0.7
OFF_RETINA_SHARE = 0.2  # their middle lies far above or below the retina
CLOUDY_SHARE = 0.12
BRIGHT_CHOROID_SHARE = 0.12
MISSIZED_SHARE = 0.1  # far too large or too small, for the head that judges the scale
BLOCKY_SHARE = 0.4  # of those are not interpolated, lest blur alone give the scale away
STEEP_SHARE = 0.1  # as in a myopic eye, or a wide scan

DEPTH_OCTAVES, LATERAL_OCTAVES = 0.55, 0.8
USUAL_SLOPE, STEEP_SLOPE = 0.45, 2.5  # rows for each column
CURVATURE = 0.002  # rows for each column squared
RIPPLE = 3.0  # pixels of smooth, random displacement


class Crop(NamedTuple):
    """Pixels, their sets, the octaves by which the retina is too tall, and unchanged pixels."""

    grey: np.ndarray
    target: np.ndarray
    magnification: float
    clean: np.ndarray

    @classmethod
    def restyled(
        cls, clean: np.ndarray, target: np.ndarray, magnification: float, random: Random
    ) -> "Crop":
        """A crop whose appearance is changed at random."""
        return cls(restyle(clean, random), target, magnification, clean.astype(np.float32))


def random_crop(example: Example, shape: Shape, random: Random, drawn_share: float = 0.0) -> Crop:
    """A crop of one grader's view of an example. `drawn_share` of them get drawn anatomy."""
    canvas, centre = _surroundings(example, shape, random)
    if random.random() < drawn_share and example.takes_lesions:
        draw_anatomy(canvas, centre[1])
    if random.random() < CLOUDY_SHARE:
        cloud_cysts(canvas)
    if random.random() < BRIGHT_CHOROID_SHARE:
        brighten_choroid(canvas)
    missized = random.random() < MISSIZED_SHARE
    octaves = (
        random.choice([-1, 1]) * random.uniform(0.4, 1.2)
        if missized
        else around_zero(random, DEPTH_OCTAVES)
    )
    blocky = missized and random.random() < BLOCKY_SHARE
    grey, target = _sample(canvas, *_warp(centre, shape, 2**octaves, random), blocky)
    return Crop.restyled(grey, target, example.magnification + octaves, random)


def folded_crop(example: Example, shape: Shape, random: Random) -> Crop:
    """A retina that runs out of the top of the picture and comes back upside down.

    Spectral-domain OCT cannot tell the two sides of its zero delay apart, so what lies over that
    line is mirrored into the picture.
    """
    canvas, (row, column) = _surroundings(example, shape, random)
    top = row + random.uniform(-60, 110)
    rows, columns = _warp((top, column), (2 * shape[0], shape[1]), 1.0, random, steep=True)
    grey, sets = _sample(canvas, rows, columns)
    grey, mirrored = grey[shape[0] :], grey[: shape[0]][::-1]
    target, hidden = sets[shape[0] :], sets[: shape[0]]

    # The retina is folded where any of it lies over the line. A few rows of it are harmless.
    surely = (hidden & VITREOUS == 0).sum(0) > 25
    perhaps = (hidden & VITREOUS == 0).sum(0) > 8
    unknown = np.isin(sets, (RETINA, CHOROID)).sum(0) == 0
    target[:, perhaps | unknown] |= MIRROR
    target[:, surely] = MIRROR
    return Crop.restyled(np.maximum(grey, mirrored), target, np.nan, random)


def _surroundings(
    example: Example, shape: Shape, random: Random
) -> tuple[Canvas, tuple[float, float]]:
    """The part of an example that a crop may reach, and the crop's middle in it."""
    target = example.targets[random.integers(len(example.targets))]
    row, column = _point_of_interest(example, target, shape, random)
    top, reach = max(0, int(row) - shape[0]), int(1.75 * shape[1])
    left = int(np.clip(column - reach // 2, 0, max(0, target.shape[1] - reach)))
    rows, columns = slice(top, int(row) + shape[0]), slice(left, left + reach)
    ilm, rpe = example.ilm[columns] - top, example.rpe[columns] - top
    canvas = Canvas(example.view.grey(rows)[:, columns], target[rows, columns], ilm, rpe, random)
    return canvas, (row - top, column - left)


def _point_of_interest(
    example: Example, target: np.ndarray, shape: Shape, random: Random
) -> tuple[float, float]:
    """Usually near a lesion. Each kind that the B-scan holds is as likely as another."""
    step, width = 3, target.shape[1]
    coarse = target[::step, ::step]
    kinds = [is_wet(coarse), coarse == SRF, coarse == PED, coarse == DISC]
    places = [np.flatnonzero(kind.any(0)) for kind in kinds if kind.any()]
    column = random.uniform(0, width)
    if places and random.random() < ON_LESION_SHARE:
        column = step * random.choice(places[random.integers(len(places))])
        column += random.normal(0, shape[1] / 6)
    margin = min(0.4 * shape[1], width / 2)
    column = float(np.clip(column, margin, width - margin))
    middle = (example.ilm[int(column)] + example.rpe[int(column)]) / 2
    stray = shape[0] / (2.5 if random.random() < OFF_RETINA_SHARE else 10)
    return float(np.clip(random.normal(middle, stray), 0, len(target) - 1)), column


def _warp(
    centre: tuple[float, float], shape: Shape, zoom: float, random: Random, steep: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of the canvas that each pixel of a crop shows."""
    down = np.arange(shape[0], dtype=np.float32)[:, None] - shape[0] / 2
    across = np.arange(shape[1], dtype=np.float32) - shape[1] / 2
    lateral_zoom = 2 ** around_zero(random, LATERAL_OCTAVES) * random.choice([-1, 1])
    slope = STEEP_SLOPE if steep or random.random() < STEEP_SHARE else USUAL_SLOPE
    bend = around_zero(random, slope) * across + around_zero(random, CURVATURE) * across**2
    rows = centre[0] + (down + bend) / zoom + RIPPLE * smooth_noise(random, (3, 5), shape)
    columns = centre[1] + across / lateral_zoom + RIPPLE * smooth_noise(random, (3, 5), shape)
    return rows, columns


def _sample(
    canvas: Canvas, rows: np.ndarray, columns: np.ndarray, blocky: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and sets at the given places. Outside the canvas it is dark, and holds no lesion."""
    height, width = canvas.grey.shape
    grid = np.stack([columns * (2 / width) - 1, rows * (2 / height) - 1], -1, dtype=np.float32)
    source = torch.from_numpy(np.ascontiguousarray(canvas.grey, np.float32))[None, None]
    mode = "nearest" if blocky else "bilinear"
    grey = functional.grid_sample(source, torch.from_numpy(grid)[None], mode, align_corners=False)

    y, x = np.floor(rows).astype(np.int32), np.floor(columns).astype(np.int32)
    target = canvas.target[y.clip(0, height - 1), x.clip(0, width - 1)]
    beside = (x < 0) | (x >= width)
    target[beside | (((y < 0) | (y >= height)) & (target != VITREOUS))] = NO_LESION
    target[beside] = VITREOUS | CHOROID | MIRROR
    return grey[0, 0].numpy(), target
