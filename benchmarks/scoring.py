"""Accuracy figures of one segmenter on one part of the split, as docs/accuracy.md defines them."""

import io

import numpy as np
from corpus import DUKE_COLUMNS, DUKE_EYES, items
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from octfluid import NoRetinaError, Scan
from octfluid.measurement.agreement import Counts
from octfluid.measurement.ranges import fluid_bounds


class Scorer:
    """`segmenter(scan, item)` gives a Segmentation. An unreadable scan counts as a miss."""

    def __init__(self, segmenter, split):
        self.segmenter, self.splits = segmenter, [split]
        self.results = {}

    def result(self, item):
        if item not in self.results:
            self.results[item] = self.run(item.image(), item)
        return self.results[item]

    def run(self, image, item):
        try:
            return self.segmenter(Scan(image), item)
        except NoRetinaError:
            return None

    def labels(self, item):
        result = self.result(item)
        return np.zeros(item.image().shape, np.uint8) if result is None else result.labels[0]

    def duke_by_eye(self):
        scores = {}
        for eye in DUKE_EYES:
            scans = [item for item in items("duke") if item.case == eye]
            scores[eye] = np.mean([self._duke(scans, grader) for grader in ("grader1", "grader2")])
        return scores

    def _duke(self, scans, grader):
        return pooled_dice(
            (self.labels(item)[:, DUKE_COLUMNS] > 0, item.mask(grader)[:, DUKE_COLUMNS] > 0)
            for item in scans
        )

    def cirrus(self):
        scans = items("cirrus", "complete", self.splits)
        return pooled_dice((self.labels(item) > 0, graded_fluid(item)) for item in scans)

    def by_type(self, label):
        scans = items("kermany_masks", splits=self.splits)
        return pooled_dice((self.labels(i) == label, i.mask("labels") == label) for i in scans)

    def flagged(self, kind):
        scans = [i for i in items(None, kind, self.splits) if i.collection in ("kermany", "octid")]
        return np.mean([self.labels(item).any() for item in scans])

    def healthy_volume_nl(self):
        """49 healthy Spectralis B-scans' worth of false fluid, 122 µm apart."""
        pixels = [(self.labels(i) > 0).sum() for i in items("kermany", "NORMAL", self.splits)]
        return 49 * np.mean(pixels) * 122 * 3.87 * 11.3 / 1e6

    def graded(self, collection=None):
        scans = items("cirrus", "complete", self.splits) + items("kermany_masks", None, self.splits)
        return [item for item in scans if collection in (None, item.collection)]

    def auroc(self, scans):
        wrong, doubt = [], []
        for item in filter(self.result, scans):
            columns = DUKE_COLUMNS if item.collection == "duke" else slice(None)
            truth, found = graded_fluid(item)[:, columns], self.labels(item)[:, columns] > 0
            if (truth | found).any():
                near = ndimage.distance_transform_edt(~(truth | found)) <= 10
                wrong.append((truth != found)[near])
                doubt.append(self.result(item).doubt[0][:, columns][near])
        return roc_auc_score(np.concatenate(wrong), np.concatenate(doubt))

    def range_coverage(self, scans):
        """How often a patient's summed range holds the grader's sum, where there is fluid."""
        totals = {}
        for item in filter(self.result, scans):
            columns = DUKE_COLUMNS if item.collection == "duke" else slice(None)
            low, high = fluid_bounds(self.result(item), 0)
            graders = ["grader1", "grader2"] if item.collection == "duke" else [None]
            for grader in graders:
                truth = item.mask(grader) > 0 if grader else graded_fluid(item)
                sums = np.array([mask[:, columns].sum() for mask in (low, truth, high)])
                totals[item.case, grader] = totals.get((item.case, grader), 0) + sums
        held = [low <= truth <= high for low, truth, high in totals.values() if truth]
        return int(sum(held)), len(held)

    def robustness(self):
        """Pooled Dice of the mask of each altered scan with the mask of the scan itself."""
        scans = [item for item in self.graded() + items("duke")[::3] if self.labels(item).any()]
        scores = {}
        for name, (alter, restore) in ALTERATIONS.items():
            results = [self.run(alter(item.image()), item) for item in scans]
            scores[name] = pooled_dice(
                (restore(result.fluid[0]) if result else self.labels(i) > 9, self.labels(i) > 0)
                for i, result in zip(scans, results, strict=True)
            )
        return scores

    def surface_errors(self):
        errors = []
        for item in items("octid", "NORMAL", self.splits):
            path = item.path.parents[1] / "layers" / f"{item.name}.csv"
            if path.exists():
                lines, result = np.genfromtxt(path, delimiter=",", names=True), self.result(item)
                columns = lines["x"].astype(int)
                found = {"ilm": result.ilm[0], "rpe": result.rpe[0]}
                errors.append([np.nanmean(abs(found[k][columns] - lines[k])) for k in found])
        return np.mean(errors, axis=0), len(errors)


def graded_fluid(item):
    folders = {"cirrus": ["cyst", "other"], "duke": ["grader1"], "kermany_masks": ["labels"]}
    return np.any([item.mask(folder) > 0 for folder in folders[item.collection]], axis=0)


def pooled_dice(pairs):
    return sum((Counts.of(found, truth) for found, truth in pairs), Counts()).dice


def _jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=75)
    return np.asarray(Image.open(buffer))


def _enlarge(image):
    size = (2 * image.shape[1], 2 * image.shape[0])
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))


ALTERATIONS = {
    "mirrored": (np.fliplr, np.fliplr),
    "JPEG 75": (_jpeg, np.asarray),
    "white frame": (lambda a: np.pad(a, 30, constant_values=255), lambda a: a[30:-30, 30:-30]),
    "black-on-white": (lambda a: 255 - a, np.asarray),
    "enlarged 2×": (_enlarge, lambda a: a[::2, ::2]),
}
