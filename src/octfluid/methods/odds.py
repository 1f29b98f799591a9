"""The network's evidence on one B-scan, put back on the B-scan's own grid."""

from dataclasses import dataclass

import numpy as np

from octfluid.methods.layers import Layers
from octfluid.methods.model import Prediction
from octfluid.neutrosophic.transform import local_mean
from octfluid.retina.grid import View, resize

CERTAINLY_NOT = -16.0  # log-odds, as low as the network's go


@dataclass(frozen=True)
class Odds:
    """Maps of a band of rows, over the B-scan's whole width, and lines along it.

    A whole volume's evidence is held at once, so the maps are 16-bit floats.

    Attributes
    ----------
    rows
        The band.
    fluid, ped : (band, columns)
        Log-odds.
    subretinal : (band, columns) bool
        Whether fluid there would be SRF.
    grey : (band, columns)
        The local mean, from 0 in the vitreous to 1 in the brightest layers.
    surfaces, spreads : (3, columns)
        As in `Layers`, but in the B-scan's own pixels and from its top.
    folded : (columns,) bool
    zoom
        Working pixels for each of the B-scan's own, in depth and across. Sizes that decoding
        states in working pixels are scaled by it.
    """

    rows: slice
    fluid: np.ndarray
    ped: np.ndarray
    subretinal: np.ndarray
    grey: np.ndarray
    surfaces: np.ndarray
    spreads: np.ndarray
    folded: np.ndarray
    zoom: tuple[float, float]

    def own_size(self, window: tuple[int, int]) -> list[int]:
        """A window of working pixels, in the B-scan's own."""
        return [max(round(side / zoom), 1) for side, zoom in zip(window, self.zoom, strict=True)]

    def between(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        """The pixels of the band whose middles lie between two surfaces."""
        depth = np.arange(self.rows.start, self.rows.stop, dtype=np.float32)[:, None] + 0.5
        return (depth >= top) & (depth < bottom)


def restore_odds(
    prediction: Prediction, layers: Layers, view: View, band: slice, width: int
) -> Odds:
    """Undo the zoom, the band of working rows and the field. `width` is the whole B-scan's."""
    rows, columns = prediction.fluid.shape
    source_rows, field = view.source_rows(band), view.field

    def doubled(half: np.ndarray, nearest: bool = False) -> np.ndarray:
        shape = (2 * half.shape[0], 2 * half.shape[1])
        return resize(np.ascontiguousarray(half), shape, nearest=nearest)[:rows, :columns]

    def restored(values: np.ndarray, outside: float, kind: type) -> np.ndarray:
        whole = np.full((source_rows.stop - source_rows.start, width), outside, kind)
        inside = np.ascontiguousarray(values)
        whole[:, field.columns] = view.restore(inside, band, nearest=kind is bool)
        return whole

    def along(halves: np.ndarray) -> np.ndarray:
        """Lines for each pair of working A-scans, for each of the B-scan's own."""
        inside = field.image.shape[1]
        at = (np.arange(inside) + 0.5) * columns / inside / 2 - 0.5
        whole = np.full((len(halves), width), np.nan, np.float32)
        whole[:, field.columns] = [np.interp(at, np.arange(len(line)), line) for line in halves]
        return whole

    _, over_rpe, over_bruch = prediction.over
    return Odds(
        rows=source_rows,
        fluid=restored(prediction.fluid, CERTAINLY_NOT, np.float16),
        ped=restored(doubled(np.minimum(-over_rpe, over_bruch)), CERTAINLY_NOT, np.float16),
        subretinal=restored(doubled(prediction.subretinal > 0, nearest=True), False, bool),
        grey=restored(local_mean(view.grey(band)).clip(0, 1), 0, np.float16),
        surfaces=along((layers.depths + band.start) / view.depth_zoom + field.rows.start),
        spreads=along(layers.spreads / view.depth_zoom),
        folded=along(layers.folded[None])[0] > 0.5,
        zoom=(view.depth_zoom, columns / field.image.shape[1]),
    )
