"""The published recipe, untouched: the darkest of 12 clusters of the whole B-scan is fluid.

That cluster is the vitreous, so this is for reproduction and not for measuring.
"""

import numpy as np

from octfluid.core.scan import Scan
from octfluid.core.segmentation import DOUBT_STEPS, Algorithm, Segmentation
from octfluid.methods.assemble import Findings, assemble
from octfluid.methods.ncm import CLUSTERS, WINDOW, find_retina
from octfluid.neutrosophic import cmeans
from octfluid.neutrosophic.transform import to_neutrosophic
from octfluid.retina.field import to_8_bit

WARNING = "Method 'paper' reproduces the published recipe, which marks the vitreous as fluid."


def segment_paper(scan: Scan, threads: int | None) -> Segmentation:
    return assemble(scan, Algorithm("paper"), _examine, threads, [WARNING])


def _examine(bscan: np.ndarray) -> Findings:
    # The surfaces refuse what is no B-scan, and give the thickness. They do not touch the mask.
    view, ilm, rpe = find_retina(bscan)
    truth = to_neutrosophic(to_8_bit(bscan), WINDOW).truth.reshape(-1, 1).astype(np.float64)
    values, counts, kinds = cmeans.merge_repeats(truth, np.ones(len(truth)))
    scale = cmeans.spread(values, counts)
    rule, start = cmeans.Rule(delta=scale), cmeans.starting_centres(values, counts, CLUSTERS, scale)
    centres, _ = cmeans.iterate(values, counts, start, rule, 1e-4 * scale, 300)
    found = cmeans.memberships(values, centres, rule)
    fluid = found.truth.argmax(1) == centres.argmin()
    return Findings(
        (slice(None), slice(None)),
        fluid[kinds].reshape(bscan.shape),
        np.rint(found.indeterminacy * DOUBT_STEPS)[kinds].reshape(bscan.shape),
        *(view.restore_surface(surface, bscan.shape[1]) for surface in (ilm, rpe)),
    )
