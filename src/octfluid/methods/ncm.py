"""The paper's method made to work, with no training.

NCM clusters the neutrosophic truth inside the retina. A darkest cluster exists in any eye, so a
pocket of the dark clusters is fluid only on evidence of its own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from octfluid.core.scan import Scan
from octfluid.core.segmentation import DOUBT_STEPS, Algorithm, Segmentation
from octfluid.methods import evidence
from octfluid.methods.pipeline import Findings, Method, Plan, run_method
from octfluid.neutrosophic import cmeans
from octfluid.neutrosophic.transform import window_sum
from octfluid.retina.field import find_field
from octfluid.retina.grid import View, Zoom
from octfluid.retina.presence import require_layers, require_surfaces
from octfluid.retina.scale import find_zoom, smooth_view
from octfluid.retina.surfaces import find_surfaces

CLUSTERS = 12
WINDOW = 5
MAX_ITER = 25
UNDER_ILM, OVER_RPE = 5, 8  # pixels that the window would mix with the vitreous and the RPE
BAND_MARGIN = 4  # pixels kept over and under the retina
HEALTHY_THICKNESS, OUTER_RETINA = 85, 32  # pixels
# Of a fluid cluster, from the vitreous (0) to the retina's typical tissue (1).
MAX_GREY, MAX_OUTER_GREY = 0.66, 0.22
FIRST_EVIDENCE, POCKET_EVIDENCE = 0.0, -0.7  # the first pocket of a B-scan needs more

Clusterer = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, cmeans.Memberships]]


class Retina(NamedTuple):
    """A B-scan on the working grid, with its surfaces in the same pixels."""

    view: View
    ilm: np.ndarray
    rpe: np.ndarray


class BscanByBscan(Method[Plan, Findings]):
    """A method whose verdict on a B-scan does not depend on its neighbours."""

    def decode(self, scan: Scan, evidence: Sequence[Findings | None], index: int) -> Findings:
        findings = evidence[index]
        assert findings is not None
        return findings


class Ncm(BscanByBscan[Zoom | None]):
    """All B-scans share one working scale. Each is then judged by itself."""

    algorithm = Algorithm("ncm")

    def __init__(self, cluster: Clusterer) -> None:
        self.cluster = cluster

    def prepare(self, scan: Scan) -> Zoom | None:
        return find_zoom(scan.pixels)

    def predict(self, bscan: np.ndarray, plan: Zoom | None) -> Findings:
        view, ilm, rpe = find_retina(bscan, plan)
        top, bottom = int(ilm.min()) - BAND_MARGIN, int(rpe.max()) + BAND_MARGIN
        band = slice(max(top, 0), min(bottom, len(view.image)))
        labels, doubt = _find_fluid(view, band, ilm - band.start, rpe - band.start, self.cluster)
        return Findings(
            (view.source_rows(band), view.field.columns),
            view.restore(labels * np.uint8(255), band) >= 128,
            view.restore(doubt, band),
            view.restore_surface(ilm, bscan.shape[1]),
            view.restore_surface(rpe, bscan.shape[1]),
            field=view.field,
        )


def segment_ncm(scan: Scan, threads: int | None, cluster: Clusterer | None = None) -> Segmentation:
    """Find fluid of any type by neutrosophic c-means.

    Parameters
    ----------
    scan : Scan
    threads : int or None
        None for every core.
    cluster : callable, optional
        Stands in for `neutrosophic_clusters`, to compare NCM with other clusterings.

    Returns
    -------
    Segmentation

    Examples
    --------
    >>> from octfluid.phantom import make_phantom
    >>> segment_ncm(make_phantom((1, 496, 512)).scan, threads=1).legend
    {1: 'fluid'}
    """
    return run_method(Ncm(cluster or neutrosophic_clusters), scan, threads)


def neutrosophic_clusters(
    truth: np.ndarray, counts: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, cmeans.Memberships]:
    """Rising centres, and the memberships of each distinct value."""
    rule = cmeans.Rule(delta=cmeans.spread(truth, counts))
    centres, _ = cmeans.iterate(truth, counts, start, rule, 1e-3, MAX_ITER)
    centres = np.sort(centres, axis=0)
    return centres, cmeans.memberships(truth, centres, rule)


def find_retina(bscan: np.ndarray, zoom: Zoom | None = None) -> Retina:
    """Trace a B-scan's surfaces, or raise `NoRetinaError`. The default zoom goes by its size."""
    field = find_field(bscan)
    require_layers(field)
    view = smooth_view(field, zoom) if zoom else View.of(field)
    ilm, rpe = find_surfaces(view.image, field)
    require_surfaces(view, ilm, rpe)
    return Retina(view, ilm, rpe)


def _find_fluid(
    view: View, band: slice, ilm: np.ndarray, rpe: np.ndarray, cluster: Clusterer
) -> tuple[np.ndarray, np.ndarray]:
    sums = window_sum(view.image[band], WINDOW)
    top, bottom = (ilm + UNDER_ILM).astype(np.int32), (rpe - OVER_RPE).astype(np.int32)
    histogram = evidence.retina_histogram(sums, top, bottom)
    values = np.flatnonzero(histogram)
    counts, span = histogram[values], max(values[-1] - values[0], 1)
    darkest, tissue, brightest = values[
        np.searchsorted(np.cumsum(counts), counts.sum() * np.array([0.002, 0.7, 0.99]))
    ]
    start = (np.linspace(darkest, brightest, CLUSTERS) - values[0]) / span
    # Equation 4, on each distinct value once.
    centres, found = cluster(((values - values[0]) / span)[:, None], counts, start[:, None])

    vitreous = _vitreous(view, ilm + band.start) * WINDOW**2
    contrast = max(tissue - vitreous, 1.0)
    grey = (sums - np.float32(vitreous)) * np.float32(1 / contrast)
    cluster_greys = (centres[:, 0] * span + values[0] - vitreous) / contrast
    levels, hesitation = np.zeros(len(histogram), np.intp), np.zeros(len(histogram))
    levels[values], hesitation[values] = _levels(found)

    limit = values[cluster_greys[levels[values]] < MAX_GREY].max(initial=0)
    rows, columns = evidence.dark_pixels(sums, top, bottom, limit)
    level = levels[sums[rows, columns]]
    dark = cluster_greys[level] < _grey_limits(rows, columns, ilm, rpe)
    rows, columns, level = rows[dark], columns[dark], level[dark]

    scores = evidence.pixel_evidence(grey, rows, columns, level, ilm, rpe)
    scores -= POCKET_EVIDENCE if scores.max(initial=-np.inf) > FIRST_EVIDENCE else FIRST_EVIDENCE
    labels, doubt, of_pocket = np.zeros((3, *sums.shape), np.uint8)
    labels[rows, columns] = scores > 0
    # Doubt of the pocket, and near it the doubt of the memberships.
    of_pocket[rows, columns] = DOUBT_STEPS * np.exp(-np.abs(scores))
    if labels.any():
        outline = window_sum(labels, 7)
        at = np.nonzero((outline > 0) & (outline < 49))
        closeness = 1 - np.abs(outline[at] / 24.5 - 1)
        doubt[at] = DOUBT_STEPS * np.sqrt(closeness) * (1 + hesitation[sums[at]]) / 2
    return labels, np.maximum(doubt, of_pocket)


def _levels(found: cmeans.Memberships) -> tuple[np.ndarray, np.ndarray]:
    """Each value's cluster, and how much of its membership lies elsewhere (I and F included).

    A value is at level k once its truth in clusters 0 to k outweighs its truth in the rest.
    """
    darker = np.cumsum(found.truth, axis=1)
    return (2 * darker < darker[:, -1:]).sum(1), 1 - found.truth.max(1)


def _grey_limits(
    rows: np.ndarray, columns: np.ndarray, ilm: np.ndarray, rpe: np.ndarray
) -> np.ndarray:
    """The outer nuclear layer is dark in any eye, so fluid must be darker where that lies."""
    thickness = rpe - ilm
    usual = min(evidence.usual_thickness(ilm, rpe), HEALTHY_THICKNESS)
    swelling = np.clip(2 * (thickness / usual - 1), 0, 1)
    limits = (MAX_GREY - 0.2 * (1 - swelling))[columns]
    return np.where(rpe[columns] - rows < OUTER_RETINA, MAX_OUTER_GREY, limits)


def _vitreous(view: View, ilm: np.ndarray) -> float:
    rows = (ilm[::2].astype(int) - np.arange(6, 22, 3)[:, None]).clip(0)
    return float(np.median(view.image[rows, np.arange(0, len(ilm), 2)].mean(0)))
