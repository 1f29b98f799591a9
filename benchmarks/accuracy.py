"""The figures of docs/accuracy.md. Each patient is scored by the fold that never saw them.

python benchmarks/accuracy.py runs              # after train_shipped.py
python benchmarks/accuracy.py runs ncm          # only one of net and ncm
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scoring import Scorer, dice_by_patient
from sklearn.cluster import KMeans

from octfluid import segment
from octfluid.methods.ncm import segment_ncm
from octfluid.neutrosophic import cmeans

MAX_ITER = 25


def jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=75)
    return np.asarray(Image.open(buffer))


def enlarge(image):
    size = (2 * image.shape[1], 2 * image.shape[0])
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


# How a picture is altered, and how its mask is brought back.
EXPORTS = {
    "mirrored": (np.fliplr, np.fliplr),
    "JPEG 75": (jpeg, np.asarray),
    "white frame": (lambda a: np.pad(a, 30, constant_values=255), lambda a: a[30:-30, 30:-30]),
    "black-on-white": (lambda a: 255 - a, np.asarray),
    "enlarged 2×": (enlarge, lambda a: a[::2, ::2]),
}


def fuzzy_clusters(truth, counts, start):
    rule = cmeans.fuzzy_rule()
    centres = np.sort(cmeans.iterate(truth, counts, start, rule, 1e-3, MAX_ITER)[0], axis=0)
    return centres, cmeans.memberships(truth, centres, rule)


def hard_clusters(truth, counts, start):
    model = KMeans(len(start), init=start, n_init=1, max_iter=MAX_ITER)
    centres = np.sort(model.fit(truth, sample_weight=counts).cluster_centers_, axis=0)
    nearest = np.eye(len(centres))[np.abs(truth - centres.T).argmin(1)]
    return centres, cmeans.Memberships(nearest, 0 * counts, 0 * counts)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def cross_validated(runs, stage):
    return Scorer(lambda scan, item: segment(scan, model=runs / f"{stage}{item.fold}.onnx"))


def doubt_and_surfaces(scores):
    for collection in ("cirrus", "kermany_masks", "duke", None):
        scans = scores.graded(collection)
        held, patients = scores.range_coverage(scans)
        row(collection or "all", f"AUROC {scores.auroc(scans):.3f}", f"holds {held} of {patients}")
    _, (ilm, rpe), count = scores.surface_errors()
    row(f"ILM {ilm:.2f} px", f"RPE {rpe:.2f} px", f"{count} scans")


def exports(scores):
    """The Dice of each altered scan's fluid with that of the scan itself."""
    scans = [item for item in scores.graded() if scores.fluid(item).any()][::4]
    for name, (alter, restore) in EXPORTS.items():
        masks = []
        for item in scans:
            plain, altered = scores.fluid(item), scores.run(alter(item.image()), item)
            masks.append(
                (item.case, plain, restore(altered.fluid[0]) if altered else plain & False)
            )
        row(name, f"{dice_by_patient(masks).value:.3f}")


def net(runs):
    scores = cross_validated(runs, "fold")
    for name, figure in scores.dice().items():
        row(name, figure, f"{figure.by_patient:.2f}", figure.patients)
    row("Duke by eye", *(f"{dice:.2f}" for dice in scores.duke_by_eye().values()))
    for name, figure in scores.presence().items():
        row(name, f"{figure.value:.1%} ({figure.low:.1%} to {figure.high:.1%})", figure.patients)
    doubt_and_surfaces(scores)
    exports(scores)
    print("Unreadable:", [item.name for item, found in scores.results.items() if found is None])


def ncm(runs):
    methods = {
        "ncm": Scorer(lambda scan, item: segment(scan, "ncm")),
        "fuzzy c-means": Scorer(lambda scan, item: segment_ncm(scan, 1, fuzzy_clusters)),
        "k-means": Scorer(lambda scan, item: segment_ncm(scan, 1, hard_clusters)),
        "paper": Scorer(lambda scan, item: segment(scan, "paper")),
    }
    for name, scores in methods.items():
        flagged = scores.flagged(scores.diagnosed("NORMAL")).value
        row(name, scores.duke(), scores.cirrus(), f"{flagged:.0%}")
    doubt_and_surfaces(methods["ncm"])
    exports(methods["ncm"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (net, ncm)}
    for wanted in sys.argv[2:] or parts:
        print(f"\n{wanted}")
        parts[wanted](Path(sys.argv[1]))
