"""Train the shipped weights, and the folds that docs/accuracy.md scores.

python benchmarks/train_shipped.py runs            # every stage; a second call resumes
python benchmarks/train_shipped.py runs shipped    # one stage and those before it
"""

import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from corpus import FOLDS, items
from mirror_average import MirrorAverage
from model_labels import MISLEADING, first_example, has_disc, lesson, taught_example
from pretrained import pretrained_network

import octfluid
from octfluid.methods.net import NetMethod
from octfluid.phantom import Disease, make_phantom
from octfluid.training.batches import Pool, calibration_batches
from octfluid.training.examples import make_example
from octfluid.training.export import export_model, import_network
from octfluid.training.loop import Schedule, fit
from octfluid.training.targets import SRF
from octfluid.training.teacher import sets_of

# The model of release 0.1 gives the first stages their surfaces, and nothing else.
FIRST_MODEL = Path(__file__).parents[1] / "tests/stored/version1/model.onnx"


@dataclass(frozen=True)
class Stage:
    schedule: Schedule
    folds: tuple[int, ...]  # whose patients it learns from
    after: str | None = None  # gives the starting weights
    self_taught: bool = False  # whether those weights also label what no grader marked
    left_out: str | None = None  # a collection


def others(fold):
    return tuple(each for each in FOLDS if each != fold)


STAGES = {
    **{f"first{k}": Stage(Schedule(2400, seed=k), others(k)) for k in FOLDS},
    "teacher": Stage(Schedule(2400, 2.5e-3, seed=10), FOLDS, "first1"),
    "shipped": Stage(Schedule(8000, 2e-3, seed=20), FOLDS, "teacher", self_taught=True),
    **{
        f"fold{k}": Stage(Schedule(1400, 2e-3, seed=30 + k), others(k), f"first{k}", True)
        for k in FOLDS
    },
    "without-duke": Stage(Schedule(800, seed=40), FOLDS, left_out="duke"),
}


def pools(examples, self_taught):
    """`examples` maps items to examples. Without a teacher, unmasked scans show only surfaces."""

    def pool(chosen, share, drawn_share=0.0):
        patients = defaultdict(list)
        for item, example in examples.items():
            if chosen(item):
                patients[item.case].append(example)
        return Pool(list(patients.values()), share, drawn_share)

    def masked(*kinds):
        return lambda item: item.collection == "kermany_masks" and item.kind in kinds

    def other(*kinds):
        return lambda item: item.kind in kinds and item.collection not in ("kermany_masks", "duke")

    def shows_srf(item):
        return item.is_spectralis and (examples[item].targets[0] == SRF).any()

    unmasked = 1.0 if self_taught else 0.1
    found = [
        pool(masked("DME"), 0.14, 0.05),
        pool(masked("CNV"), 0.11),
        pool(masked("DRUSEN"), 0.075),
        pool(shows_srf, 0.06),
        pool(other("complete"), 0.11, 0.05),
        pool(other("partial"), 0.035),
        pool(lambda item: item.collection == "duke", 0.12, 0.03),
        pool(other("dry", "NORMAL"), 0.16, 0.42),
        pool(other("NO_DME"), 0.04, 0.15),
        pool(has_disc, 0.02),
        pool(other("CNV"), 0.1 * unmasked),
        pool(other("CSR", "AMD"), 0.04 * unmasked),
        pool(other("DME", "DR"), 0.06 * unmasked, 0.1),
        pool(other("DRUSEN"), 0.015 * unmasked, 0.3),
        pool(other("MH"), 0.02 * self_taught),
        Pool([[phantom_example(seed)] for seed in range(100, 130)], 0.015),
    ]
    return [each for each in found if each.patients and each.share]


def phantom_example(seed):
    random = np.random.default_rng(seed)
    disease = Disease(*random.uniform(0, [350, 160, 180]) * (random.random(3) < 0.7))
    offset = tuple(random.normal(0, 500, 2))
    phantom = make_phantom((1, 496, 512), disease, seed=seed, fovea_offset_um=offset)
    surfaces, trusted = (phantom.ilm[0], phantom.bruch[0]), np.ones((2, 512), bool)
    marks = [sets_of(phantom.labels[0])]
    return make_example(phantom.scan.pixels[0], marks, 3.87, surfaces, trusted)


def first_surfaces(item):
    try:
        result = octfluid.segment(item.image(), model=FIRST_MODEL)
    except octfluid.NoRetinaError:
        return None
    return result.ilm[0], result.rpe[0]


def stage_examples(stage, start):
    scans = [
        item
        for item in items(folds=stage.folds)
        if item.name not in MISLEADING and item.collection not in ("duke_volumes", stage.left_out)
    ]
    if not stage.self_taught:
        return {item: first_example(item, first_surfaces(item)) for item in scans}
    teacher = NetMethod(MirrorAverage(start))
    return {item: taught_example(item, lesson(teacher, item)) for item in scans}


def train(name, folder):
    path, stage = folder / f"{name}.onnx", STAGES[name]
    if path.exists():
        return path
    start = train(stage.after, folder) if stage.after else None
    torch.manual_seed(stage.schedule.seed)
    network = import_network(start) if start else pretrained_network()
    sources = pools(stage_examples(stage, start), stage.self_taught)
    losses, began = [], time.monotonic()

    def report(step, loss):
        losses.append(loss)
        if step % 200 == 0:
            seconds = time.monotonic() - began
            print(f"{name} {step}: loss {np.mean(losses[-200:]):.3f}, {seconds:.0f} s", flush=True)

    network = fit(network, sources, stage.schedule, path.with_suffix(".checkpoint"), report)
    title = "octfluid-2" if name == "shipped" else f"octfluid-2 {name}"
    calibration = calibration_batches(sources, stage.schedule.input_name)
    export_model(network, path, name=title, calibration=calibration)
    return path


if __name__ == "__main__":
    runs = Path(sys.argv[1])
    runs.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or STAGES:
        train(wanted, runs)
