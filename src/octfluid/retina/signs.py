"""Physical signs of a B-scan's quality, from its pixels and from any method's surfaces.

Lengths are in pixels of the working grid, about 4 µm deep by 11 µm wide. No sign depends on the
header, so a scan is judged alike with its true spacing, a false one or none.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from octfluid.retina.field import BLOCK, Field, block_means
from octfluid.retina.grid import View, resample_line

VITREOUS_RANK = 0.15  # among a column's blocks, from 0 for the darkest to 1 for the brightest
CLEAR_OF_ILM = 16  # rows
WELL_LIT_PERCENTILE = 75  # of the columns, so that a shadow may cover most of a B-scan
MIN_LIGHT_FOR_TEXTURE = 0.5  # dimmer A-scans say nothing of the B-scan as a whole
RETINA_DEPTHS = np.linspace(0.1, 0.95, 12)[:, None]  # that are sampled, from the ILM to the RPE
SAMPLED_ASCANS = 2  # one in so many
TISSUE_PERCENTILE = 65  # of those samples; the darker ones may be fluid
CLIPPED_GREY, BLACK_GREY = 250, 2  # of 255
VITREOUS_HEIGHTS = np.linspace(0.08, 0.25, 3)[:, None]  # over the ILM, in retinal thicknesses
JPEG_BLOCK = 8  # pixels on a side
SAMPLED_LINES = 5  # one in so many is searched for the seams of such blocks
MAX_SEAM_STEP = 30  # in greys; a larger step is an edge in the picture
# Texture is measured over these distances, in pixels.
FINE, MIDDLE, COARSE = 1, 2, 4
TEXTURE_STRETCH = 0.12  # share of the B-scan's width over which local texture is averaged
LEAST_ROUGHNESS = 0.01  # in greys, so that a flat picture divides nothing by 0
UNSWOLLEN_PERCENTILE, UNSWOLLEN_THICKNESS = 20, 72  # of a B-scan's thicknesses, and its usual value
ILM_REACH = 10  # rows to either side of the ILM in which its edge is sought
ILM_STRETCH = 16  # sampled A-scans that are averaged for it
EDGE_ROWS = np.arange(3)[:, None]  # the rows that count as the picture's edge
EDGE_STRETCH = 15  # A-scans that are averaged along it


class Texture(NamedTuple):
    """What the well-lit retina of a B-scan looks like.

    Roughness is how far a pixel lies from the mean of the two pixels at some distance to either
    side of it. Greys are as in `Signs`.

    Attributes
    ----------
    noise : float
        The roughness over 1 pixel sideways.
    detail : float
        The roughness over 2 pixels sideways. Blur leaves none.
    sideways_detail : float
        That, as a share of the same in depth. Defocus widens the beam, and so blurs sideways.
    grain : float
        The roughness over 1 pixel in depth, as a share of that over 4. Layers keep it low, and
        noise raises it towards 1.
    sharpness : float
        The same sideways. Blur lowers it.
    local_grain, local_sharpness : ndarray
        Those two round each A-scan of the field.
    ilm_width : float
        Over how many rows the vitreous turns into retina, in a retina of the usual thickness.
    tissue : float
        The grey of the typical tissue, in the thinner half of the retina, which holds least fluid.
    clipped : float
        The share of the retina that is white.
    black, black_vitreous : float
        The shares of the retina and of the vitreous over it that are black.
    """

    noise: float
    detail: float
    sideways_detail: float
    grain: float
    sharpness: float
    local_grain: np.ndarray
    local_sharpness: np.ndarray
    ilm_width: float
    tissue: float
    clipped: float
    black: float
    black_vitreous: float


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
    texture : Texture or None
        None if too little retina was traced.
    blockiness : float
        The step in grey at the seams of JPEG's blocks, as a multiple of that within them.
    """

    light: np.ndarray
    grey_at_top: np.ndarray
    grey_at_bottom: np.ndarray
    room_over: np.ndarray
    room_under: np.ndarray
    texture: Texture | None
    blockiness: float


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

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> from octfluid.retina.field import find_field
    >>> eye = make_phantom((1, 496, 512)).as_segmentation()
    >>> signs = find_signs(find_field(eye.scan.pixels[0]), eye.ilm[0], eye.rpe[0], eye.bruch[0])
    >>> bool(signs.light.min() > 0.5 and signs.texture.noise < 0.2)
    True
    """
    view, width = View.of(field), field.image.shape[1]
    blocks = block_means(view.image).astype(np.float32)
    floors = np.sort(blocks, axis=0)[round(VITREOUS_RANK * (len(blocks) - 1))]
    # Lettering or a reflex in the vitreous is no light from the retina.
    block_ends = BLOCK * np.arange(1, len(blocks) + 1)[:, None]
    over_retina = block_ends < view.take_surface(ilm)[::BLOCK] - CLEAR_OF_ILM
    contrasts = np.where(over_retina, floors, blocks).max(0) - floors
    contrast = max(float(np.percentile(contrasts, WELL_LIT_PERCENTILE)), 1.0)
    floor = float(np.median(floors))
    light = np.interp(np.arange(width), _block_middles(view), contrasts / contrast)

    def grey_along(rows: np.ndarray) -> np.ndarray:
        line = _sample(field.image, rows, np.arange(width)).mean(0)
        return (ndimage.uniform_filter1d(line, EDGE_STRETCH) - floor) / contrast

    top, bottom = field.top + field.rows.start, field.bottom + field.rows.start
    return Signs(
        light=light,
        grey_at_top=grey_along(field.top + EDGE_ROWS),
        grey_at_bottom=grey_along(field.bottom - 1 - EDGE_ROWS),
        room_over=(ilm[field.columns] - top) * view.depth_zoom,
        room_under=(bottom - np.fmax(rpe, bruch)[field.columns]) * view.depth_zoom,
        texture=_texture(view, ilm, rpe, light, floor, contrast),
        blockiness=min(_seams(field.image), _seams(field.image.T)),
    )


def _texture(
    view: View, ilm: np.ndarray, rpe: np.ndarray, light: np.ndarray, floor: float, contrast: float
) -> Texture | None:
    ilm, rpe = view.take_surface(ilm), view.take_surface(rpe)
    width = len(ilm)
    is_lit = resample_line(light, width) > MIN_LIGHT_FOR_TEXTURE
    columns = np.flatnonzero(np.isfinite(ilm + rpe) & is_lit)[::SAMPLED_ASCANS]
    if len(columns) < ILM_STRETCH:
        return None
    ilm, thickness = ilm[columns], (rpe - ilm)[columns]
    # The samples keep clear of the picture's edges, so that their neighbours lie within it.
    rows = (ilm + RETINA_DEPTHS * thickness).astype(int).clip(COARSE, len(view.image) - 1 - COARSE)
    places = rows * width + columns.clip(COARSE, width - 1 - COARSE)
    greys = view.image.take(places).astype(np.float32)

    def between(down: int, right: int) -> np.ndarray:
        """For each sample, the mean of the pixels this far to either side."""
        step = down * width + right
        before, after = view.image.take(places - step), view.image.take(places + step)
        return np.add(before, after, dtype=np.float32) / 2

    def roughness(down: int, right: int) -> np.ndarray:
        return np.abs(greys - between(down, right)).mean(0) + LEAST_ROUGHNESS

    def local_ratio(fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        stretch = round(TEXTURE_STRETCH * width / SAMPLED_ASCANS)
        ratio = np.divide(*ndimage.uniform_filter1d([fine, coarse], stretch))
        return np.interp(np.linspace(0, width - 1, len(light)), columns, ratio)

    sideways = {distance: roughness(0, distance) for distance in (FINE, MIDDLE, COARSE)}
    in_depth = {distance: roughness(distance, 0) for distance in (FINE, MIDDLE, COARSE)}
    unswollen, usual_thickness = np.percentile(thickness, [UNSWOLLEN_PERCENTILE, 50])
    smooth = (greys + 2 * between(0, FINE)) / 3
    tissue = np.percentile(smooth[:, thickness <= usual_thickness], TISSUE_PERCENTILE)
    vitreous = _sample(view.image, (ilm - VITREOUS_HEIGHTS * usual_thickness).astype(int), columns)
    return Texture(
        noise=sideways[FINE].mean() / contrast,
        detail=sideways[MIDDLE].mean() / contrast,
        sideways_detail=sideways[MIDDLE].sum() / in_depth[MIDDLE].sum(),
        grain=in_depth[FINE].sum() / in_depth[COARSE].sum(),
        sharpness=sideways[FINE].sum() / sideways[COARSE].sum(),
        local_grain=local_ratio(in_depth[FINE], in_depth[COARSE]),
        local_sharpness=local_ratio(sideways[FINE], sideways[COARSE]),
        ilm_width=_edge_width(view.image, ilm, columns) / max(unswollen / UNSWOLLEN_THICKNESS, 1),
        tissue=float(tissue - floor) / contrast,
        clipped=float(np.mean(greys >= CLIPPED_GREY)),
        black=float(np.mean(greys <= BLACK_GREY)),
        black_vitreous=float(np.mean(vitreous <= BLACK_GREY)),
    )


def _seams(image: np.ndarray) -> float:
    """The blockiness along the rows. A crop moves the seams, so each place in a block is tried."""
    lines = image[::SAMPLED_LINES].astype(np.int16)
    steps = np.abs(np.diff(lines)).clip(max=MAX_SEAM_STEP).mean(0)
    by_place = steps[: len(steps) // JPEG_BLOCK * JPEG_BLOCK].reshape(-1, JPEG_BLOCK).mean(0)
    return float(by_place.max() / (np.median(by_place) + LEAST_ROUGHNESS))


def _block_middles(view: View) -> np.ndarray:
    """Where each column of blocks lies among the field's own A-scans."""
    columns = view.image.shape[1]
    return (np.arange(0, columns, BLOCK) + BLOCK / 2) * view.field.image.shape[1] / columns


def _sample(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The pixels at some places. One that lies outside is taken from the nearest edge."""
    return image.take(np.ravel_multi_index((rows, columns), image.shape, "clip")).astype(np.float32)


def _edge_width(image: np.ndarray, surface: np.ndarray, columns: np.ndarray) -> float:
    """The height of the step at a surface over its steepest slope, in the typical stretch."""
    offsets = np.arange(-ILM_REACH, ILM_REACH + 1)[:, None]
    stretches = len(columns) // ILM_STRETCH
    greys = _sample(image, np.rint(surface).astype(int) + offsets, columns)
    profiles = greys[:, : stretches * ILM_STRETCH].reshape(len(offsets), stretches, -1).mean(2)
    step = profiles[ILM_REACH:].max(0) - profiles[: ILM_REACH // 2].mean(0)
    slope = np.gradient(profiles, axis=0).max(0)
    return float(np.median(step / np.maximum(slope, LEAST_ROUGHNESS)))
