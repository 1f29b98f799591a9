"""Physical signs of a B-scan's quality, from its pixels and from any method's surfaces.

Lengths are in pixels of the working grid, about 4 µm deep by 11 µm wide. No sign depends on the
header, so a scan is judged alike with its true spacing, a false one or none.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from octfluid.retina.field import BLOCK, Field, block_means
from octfluid.retina.grid import View, resample_line

VITREOUS_PERCENTILE = 15  # of a column's blocks
WELL_LIT_PERCENTILE = 75  # of the columns, so that a shadow may cover most of a B-scan
RETINA_DEPTHS = np.linspace(0.1, 0.95, 12)[:, None]  # that are sampled, from the ILM to the RPE
TISSUE_PERCENTILE = 65  # of those samples; the darker ones may be fluid
UNSWOLLEN_PERCENTILE, UNSWOLLEN_THICKNESS = 20, 72  # of a B-scan's thicknesses, and its usual value
ILM_REACH = 10  # rows to either side of the ILM in which its edge is sought
ILM_STRETCH = 16  # A-scans that are averaged for it
EDGE_ROWS = np.arange(3)[:, None]  # the rows that count as the picture's edge
EDGE_STRETCH = 15  # A-scans that are averaged along it


class Signs(NamedTuple):
    """What a B-scan shows of its quality.

    The arrays have a value for each A-scan of the field. Greys are shares of the contrast between
    the vitreous and the brightest layer, in the well-lit A-scans.

    Attributes
    ----------
    light : ndarray
        That contrast in each A-scan. A shadow lowers it.
    grey_at_top, grey_at_bottom : ndarray
        At the edges of the picture, where there should be no tissue.
    room_over, room_under : ndarray
        Rows from the top to the ILM, and from the deepest surface to the bottom. NaN where those
        were not traced.
    noise : float
        How far a pixel of the retina lies from the mean of its two neighbours.
    detail : float
        The same for the pixels two A-scans away. Blur leaves none.
    ilm_width : float
        Over how many rows the vitreous turns into retina, in a retina of the usual thickness.
    tissue : float
        The grey of the typical tissue.
    """

    light: np.ndarray
    grey_at_top: np.ndarray
    grey_at_bottom: np.ndarray
    room_over: np.ndarray
    room_under: np.ndarray
    noise: float
    detail: float
    ilm_width: float
    tissue: float


def find_signs(field: Field, ilm: np.ndarray, rpe: np.ndarray, bruch: np.ndarray) -> Signs:
    """Measure the signs of one B-scan.

    Parameters
    ----------
    field : Field
    ilm, rpe, bruch : ndarray
        In the whole B-scan's pixels, NaN where they were not traced.

    Returns
    -------
    Signs
        Those of the whole B-scan are NaN if too little retina was traced.

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> from octfluid.retina.field import find_field
    >>> eye = make_phantom((1, 496, 512)).as_segmentation()
    >>> signs = find_signs(find_field(eye.scan.pixels[0]), eye.ilm[0], eye.rpe[0], eye.bruch[0])
    >>> bool(signs.light.min() > 0.5 and signs.noise < 0.2)
    True
    """
    view, width = View.of(field), field.image.shape[1]
    blocks = block_means(view.image).astype(np.float32)
    floors = np.percentile(blocks, VITREOUS_PERCENTILE, axis=0)
    contrasts = blocks.max(0) - floors
    contrast = max(float(np.percentile(contrasts, WELL_LIT_PERCENTILE)), 1.0)
    floor = float(np.median(floors))

    def grey_along(rows: np.ndarray) -> np.ndarray:
        line = field.image[rows.clip(0, len(field.image) - 1), np.arange(width)].mean(0)
        return (ndimage.uniform_filter1d(line, EDGE_STRETCH) - floor) / contrast

    top, bottom = field.top + field.rows.start, field.bottom + field.rows.start
    along = (
        np.interp(np.arange(width), _block_middles(view), contrasts / contrast),
        grey_along(field.top + EDGE_ROWS),
        grey_along(field.bottom - 1 - EDGE_ROWS),
        (ilm[field.columns] - top) * view.depth_zoom,
        (bottom - np.fmax(rpe, bruch)[field.columns]) * view.depth_zoom,
    )
    ilm, rpe = view.take_surface(ilm), view.take_surface(rpe)
    is_lit = resample_line(along[0], len(ilm)) > 0.5
    columns = np.flatnonzero(np.isfinite(ilm + rpe) & is_lit)
    if len(columns) < ILM_STRETCH:
        return Signs(*along, np.nan, np.nan, np.nan, np.nan)

    ilm, thickness = ilm[columns], (rpe - ilm)[columns]
    rows = (ilm + RETINA_DEPTHS * thickness).astype(int)
    far_left, left, middle, right, far_right = (
        _sample(view.image, rows, columns + offset) for offset in range(-2, 3)
    )
    scale = max(np.percentile(thickness, UNSWOLLEN_PERCENTILE) / UNSWOLLEN_THICKNESS, 1)
    return Signs(
        *along,
        noise=float(np.abs(middle - (left + right) / 2).mean()) / contrast,
        detail=float(np.abs(middle - (far_left + far_right) / 2).mean()) / contrast,
        ilm_width=_edge_width(view.image, ilm, columns) / float(scale),
        tissue=(float(np.percentile(left + middle + right, TISSUE_PERCENTILE)) / 3 - floor)
        / contrast,
    )


def _block_middles(view: View) -> np.ndarray:
    """Where each column of blocks lies among the field's own A-scans."""
    columns = view.image.shape[1]
    return (np.arange(0, columns, BLOCK) + BLOCK / 2) * view.field.image.shape[1] / columns


def _sample(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    height, width = image.shape
    return image[rows.clip(0, height - 1), columns.clip(0, width - 1)].astype(np.float32)


def _edge_width(image: np.ndarray, surface: np.ndarray, columns: np.ndarray) -> float:
    """The height of the step at a surface over its steepest slope, in the typical stretch."""
    offsets = np.arange(-ILM_REACH, ILM_REACH + 1)[:, None]
    stretches = len(columns) // ILM_STRETCH
    greys = _sample(image, np.rint(surface).astype(int) + offsets, columns)
    profiles = greys[:, : stretches * ILM_STRETCH].reshape(len(offsets), stretches, -1).mean(2)
    step = profiles[ILM_REACH:].max(0) - profiles[: ILM_REACH // 2].mean(0)
    slope = np.gradient(profiles, axis=0).max(0)
    return float(np.median(step / np.maximum(slope, 1e-3)))
