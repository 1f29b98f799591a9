"""Fluid, PED, their indeterminacy and the three surfaces, from the neutrosophic network."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Algorithm, Segmentation
from octfluid.methods.bruch import stiffen_bruch
from octfluid.methods.cavities import fill_cavities
from octfluid.methods.decoding import decode_bscan
from octfluid.methods.layers import Layers, trace_layers
from octfluid.methods.model import STRIDE, Model, Prediction, load_model
from octfluid.methods.neighbours import Neighbour
from octfluid.methods.odds import Odds, restore_odds
from octfluid.methods.pipeline import Findings, Method, run_method
from octfluid.retina.field import BLOCK, Field, block_means, find_field
from octfluid.retina.grid import View, Zoom, usual_zoom
from octfluid.retina.presence import require_layers, require_surfaces

# The scale is left alone up to the first of these errors, in octaves, and wholly corrected from
# the second. Training covers the first, and the ramp between them keeps results from jumping.
TOLERATED_OCTAVES = (0.45, 0.75)
MAX_OCTAVES = 1.5
PROBED_BSCANS = 3
MIN_RETINA_SHARE = 0.3  # of the A-scans

# The band of rows that the network is shown: from the first faint tissue to the last bright one,
# as shares of an A-scan's peak, with margins in working pixels.
FAINT_SHARE, BRIGHT_SHARE = 0.3, 0.6
DIMMEST_PEAK = 0.4  # of the B-scan's brightest; dimmer A-scans hold only noise
MARGIN_OVER, MARGIN_UNDER = 20, 36
MIN_BAND = 128


def segment_net(scan: Scan, model_path: Path | str | None, threads: int | None) -> Segmentation:
    """Segment a scan with the model in a file, or with the shipped one."""
    return run_method(NetMethod(load_model(model_path)), scan, threads)


class NetMethod(Method[Zoom, Odds]):
    """The network's three steps: one zoom for the volume, log-odds, and their decoding."""

    reach = 1

    def __init__(self, model: Model) -> None:
        self.model = model
        self.algorithm = Algorithm("net", True, model.finds_ped, model.name, model.sha256)

    def prepare(self, scan: Scan) -> Zoom:
        """The usual zoom, corrected by the network for crops, thumbnails and other devices.

        It comes from the pixels and never from the header, so a scan has the same mask with its
        true spacing, a false one or none.
        """
        fields = list(islice(_readable_fields(scan), PROBED_BSCANS))
        if not fields:  # `predict` will name the cause
            return usual_zoom(*scan.shape[1:])
        usual = usual_zoom(*np.median([field.image.shape for field in fields], axis=0).tolist())

        def corrected(octaves: float) -> Zoom:
            octaves = float(np.clip(octaves, -MAX_OCTAVES, MAX_OCTAVES))
            return usual._replace(depth=usual.depth / 2**octaves)

        def error_at(zoom: Zoom) -> float:
            looks = [self._look(View.of(field, zoom))[0] for field in fields]
            return float(np.median([look.magnification for look in looks]))

        error = error_at(usual)
        share = float(np.interp(abs(error), TOLERATED_OCTAVES, (0, 1)))
        if share > 0:  # a large error is underestimated, so look again from nearer
            error += error_at(corrected(error))
        return corrected(share * error)

    def predict(self, bscan: np.ndarray, plan: Zoom) -> Odds:
        field = find_field(bscan)
        require_layers(field)
        view = View.of(field, plan)
        prediction, band = self._look(view)
        layers = trace_layers(prediction)
        _require_retina(view, band, layers)
        prediction = fill_cavities(prediction, layers)
        odds = restore_odds(prediction, layers, view, band, bscan.shape[1])
        # A model that knows no PED has one outer surface, which may rightly run over drusen.
        return stiffen_bruch(odds) if self.model.finds_ped else odds

    def decode(self, scan: Scan, evidence: Sequence[Odds | None], index: int) -> Findings:
        odds = evidence[index]
        assert odds is not None
        sides = [side for side in (index - 1, index + 1) if 0 <= side < len(evidence)]
        if scan.geometry.pattern != "volume":  # radial lines and circles lie far apart
            sides = []
        neighbours = [found for side in sides if (found := Neighbour.of(odds, evidence[side]))]
        return decode_bscan(odds, neighbours, self.model.finds_ped)

    def _look(self, view: View) -> tuple[Prediction, slice]:
        """Look only at the rows that hold tissue, unless the retina turns out to leave them."""
        band, height = _tissue_rows(view), len(view.image)
        prediction = self.model.predict(view.grey(band))
        over_ilm, _, over_bruch = prediction.over[:, [0, -1]]
        at_top, at_bottom = ((over_ilm < 0) & (over_bruch > 0)).any(1)
        if (at_top and band.start > 0) or (at_bottom and band.stop < height):
            band = slice(0, height)
            prediction = self.model.predict(view.grey())
        return prediction, band


def _readable_fields(scan: Scan) -> Iterator[Field]:
    """Those nearest to a quarter, a half and three quarters of the way through come first."""
    count = len(scan.pixels)
    marks = np.linspace(0, count - 1, PROBED_BSCANS + 2)[1:-1].round()
    for index in np.abs(np.arange(count)[:, None] - marks).min(1).argsort(kind="stable"):
        with suppress(NoRetinaError):
            field = find_field(scan.pixels[index])
            require_layers(field)
            yield field


def _tissue_rows(view: View) -> slice:
    blocks = block_means(view.image, BLOCK, 4 * BLOCK) - np.float32(view.field.floor)
    peaks = np.maximum(blocks.max(0), DIMMEST_PEAK * blocks.max())
    start = np.flatnonzero((blocks >= FAINT_SHARE * peaks).any(1))[0] * BLOCK - MARGIN_OVER
    stop = np.flatnonzero((blocks >= BRIGHT_SHARE * peaks).any(1))[-1] * BLOCK + MARGIN_UNDER
    height = len(view.image)
    size = min(max(MIN_BAND, STRIDE * int(np.ceil((stop - start) / STRIDE))), height)
    start = int(np.clip((start + stop - size) // 2, 0, height - size))
    return slice(start, start + size)


def _require_retina(view: View, band: slice, layers: Layers) -> None:
    """The network's surfaces must run across the picture, and follow edges that are in it."""
    ilm, _, bruch = layers.depths.repeat(2, axis=1)[:, : view.image.shape[1]] + band.start
    if np.isfinite(bruch).mean() < MIN_RETINA_SHARE:
        raise NoRetinaError("the network sees no retina the right way up")
    require_surfaces(view, ilm, bruch, needs_rpe=False)
