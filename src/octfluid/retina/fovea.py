"""Find the fovea of a volume, swollen or not.

Swelling can turn the pit into a dome, but the bright inner layers still thin out there. So the
cues are a pit, and a dark spot in the tissue just under the ILM.
"""

import numpy as np

from octfluid.core.segmentation import Segmentation

CELL_UM = 50.0
INNER_DEPTHS_UM = np.arange(12, 100, 8)
MIN_SCORE = 0.9


def find_fovea(result: Segmentation) -> tuple[float, float] | None:
    """(B-scan, A-scan) from 0, or None if nothing looks like one. Needs the spacing."""
    geometry, (count, _, columns) = result.scan.geometry, result.scan.shape
    _, depth, lateral = geometry.spacing.steps
    assert depth and lateral
    positions = geometry.bscan_positions(count)
    y, x = np.arange(0, positions[-1] + 1, CELL_UM), np.arange(0, columns * lateral, CELL_UM)
    brightness = _inner_brightness(result, depth)
    seen = np.isfinite(brightness)

    def blur(values: np.ndarray, width_um: float) -> np.ndarray:
        across, along = (
            _bell(y, positions, width_um),
            _bell(x, np.arange(columns) * lateral, width_um),
        )
        return across @ np.where(seen, values, 0.0) @ along.T

    def dip(values: np.ndarray, *widths_um: float) -> np.ndarray:
        centre, surround = (blur(values, w) / blur(seen, w).clip(1e-6) for w in widths_um)
        return surround - centre

    pit = dip((result.rpe - result.ilm) * depth, 110, 350) / 25
    score = dip(brightness, 200, 700) / 0.08 + pit.clip(0, 2)
    # The optic disc has a pit too, but there the RPE ends and the scan's edge is near.
    score *= blur(seen, 250) ** 4
    score *= np.exp(-(np.hypot(y[:, None] - y.mean(), x - x.mean()) ** 2) / (2 * 2200**2))
    row, column = np.unravel_index(score.argmax(), score.shape)
    on_edge = row in (0, len(y) - 1) or column in (0, len(x) - 1)
    if score[row, column] < MIN_SCORE or on_edge:
        return None
    near = np.hypot(y[:, None] - y[row], x - x[column]) < 500
    mass = (score - 0.7 * score[row, column]).clip(0) * near
    bscan = np.interp(np.average(y, weights=mass.sum(1)), positions, np.arange(count))
    return round(float(bscan), 1), round(float(np.average(x, weights=mass.sum(0)) / lateral), 1)


def _bell(grid: np.ndarray, samples: np.ndarray, width: float) -> np.ndarray:
    """Gaussian weights of the samples for each grid point, wide enough to bridge their step."""
    width = max(width, float(np.median(np.diff(samples))) / 2)
    weights = np.exp(-0.5 * ((grid[:, None] - samples) / width) ** 2) + 1e-30
    return weights / weights.sum(1, keepdims=True)


def _inner_brightness(result: Segmentation, depth_um: float) -> np.ndarray:
    """Grey of the inner retina, from the vitreous (0) to each B-scan's RPE (1)."""
    pixels = result.scan.pixels
    seen = np.isfinite(result.ilm + result.rpe)

    def grey(surface: np.ndarray, offsets_um: np.ndarray) -> np.ndarray:
        rows = np.nan_to_num(surface)[:, None] + offsets_um[:, None] / depth_um
        samples = np.take_along_axis(pixels, rows.astype(int).clip(0, pixels.shape[1] - 1), 1)
        return samples.mean(1, dtype=np.float64)

    def typical(values: np.ndarray) -> np.ndarray:
        usable = seen & np.isfinite(values)
        medians = [
            np.median(v[use]) if use.any() else np.nan
            for v, use in zip(values, usable, strict=True)
        ]
        return np.array(medians)[:, None]

    vitreous = typical(grey(result.ilm, np.array([-60, -40, -25])))
    band = typical(grey(result.rpe, np.array([-24, -16, -8])))
    span = np.where(band == vitreous, np.nan, band - vitreous)
    return np.where(seen, (grey(result.ilm, INNER_DEPTHS_UM) - vitreous) / span, np.nan).clip(
        0, 1.2
    )
