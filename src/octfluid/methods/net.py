"""Fluid, its type, its indeterminacy and the surfaces from the neutrosophic network."""

from pathlib import Path

import numpy as np

from octfluid.core.errors import NoRetinaError
from octfluid.core.lesions import PED
from octfluid.core.scan import Scan
from octfluid.core.segmentation import Algorithm, Segmentation
from octfluid.methods.assemble import Findings, assemble
from octfluid.methods.decoding import EVEN_ODDS, as_bytes, decode_fluid, decode_surfaces, double
from octfluid.methods.model import STRIDE, Model, Prediction, load_model
from octfluid.retina.field import BLOCK, block_means, find_field
from octfluid.retina.grid import View, Zoom, usual_zoom
from octfluid.retina.presence import require_layers, require_surfaces

TOLERATED_OCTAVES = 0.6  # of scale, which training covers
MIN_RETINA_SHARE = 0.3  # of the A-scans
SHADOWED_RPE_GREY = 0.03  # the network follows an RPE that oedema or blood all but hides


def segment_net(scan: Scan, model_path: Path | str | None, threads: int | None) -> Segmentation:
    model = load_model(model_path)
    zoom = _working_zoom(scan, model)
    algorithm = Algorithm("net", True, model.finds_ped, model.name, model.sha256)
    return assemble(scan, algorithm, lambda bscan: _examine(bscan, model, zoom), threads)


def _working_zoom(scan: Scan, model: Model) -> Zoom | None:
    """One zoom for the volume. The network corrects the usual one for crops and thumbnails."""
    count = len(scan.pixels)
    for index in sorted(range(count), key=lambda index: abs(index - count // 3)):
        try:
            field = find_field(scan.pixels[index])
            require_layers(field)
        except NoRetinaError:
            continue
        zoom = usual_zoom(*field.image.shape)
        octaves = float(_predict(View.of(field, zoom), model)[0].magnification)
        if abs(octaves) < TOLERATED_OCTAVES:
            return zoom
        return zoom._replace(depth=zoom.depth * (0.5 if octaves > 0 else 2))
    return None


def _examine(bscan: np.ndarray, model: Model, zoom: Zoom | None) -> Findings:
    field = find_field(bscan)
    require_layers(field)
    view = View.of(field, zoom)
    prediction, band = _predict(view, model)
    ilm, rpe = decode_surfaces(prediction.regions)
    if np.isfinite(ilm).mean() < MIN_RETINA_SHARE:
        raise NoRetinaError("the network sees no retina the right way up")
    top, bottom = (np.repeat(s, 2)[: view.image.shape[1]] + band.start for s in (ilm, rpe))
    require_surfaces(view, top, bottom, SHADOWED_RPE_GREY)

    shape = (band.stop - band.start, view.image.shape[1])

    def enlarge(values: np.ndarray, nearest: bool = False) -> np.ndarray:
        doubled = double(values, nearest)[: shape[0], : shape[1]]
        return view.restore(doubled, band, nearest=nearest)

    odds, kinds, doubt = decode_fluid(prediction, ilm, rpe)
    doubt = enlarge(doubt)
    labels = np.zeros_like(doubt)
    if kinds.any():
        labels = (enlarge(odds) >= EVEN_ODDS) * enlarge(kinds, nearest=True)
    if model.finds_ped:
        labels[(enlarge(as_bytes(prediction.detachment)) >= EVEN_ODDS) & (labels == 0)] = PED

    ilm, rpe = (
        view.restore_surface(surface + band.start, bscan.shape[1]) for surface in (ilm, rpe)
    )
    return Findings((view.source_rows(band), field.columns), labels, doubt, ilm, rpe)


def _predict(view: View, model: Model) -> tuple[Prediction, slice]:
    """Look only at the rows that hold tissue, unless the retina turns out to leave them."""
    band, height = _tissue_rows(view), len(view.image)
    prediction = model.predict(view.grey(band))
    over_ilm, over_rpe = prediction.regions[:, [0, -1]]
    top, bottom = ((over_ilm < 0) & (over_rpe > 0)).any(1)
    if (top and band.start > 0) or (bottom and band.stop < height):
        band = slice(0, height)
        prediction = model.predict(view.grey())
    return prediction, band


def _tissue_rows(view: View) -> slice:
    blocks = block_means(view.image, BLOCK, 4 * BLOCK) - np.float32(view.field.floor)
    peaks = np.maximum(blocks.max(0), 0.4 * blocks.max())
    start = np.flatnonzero((blocks >= 0.3 * peaks).any(1))[0] * BLOCK - 20
    stop = np.flatnonzero((blocks >= 0.6 * peaks).any(1))[-1] * BLOCK + 36
    height = len(view.image)
    size = min(max(128, -(-(stop - start) // STRIDE) * STRIDE), height)
    start = int(np.clip((start + stop - size) // 2, 0, height - size))
    return slice(start, start + size)
