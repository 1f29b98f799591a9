"""Train the shipped weights, and the folds that docs/accuracy.md scores.

python benchmarks/train_shipped.py runs            # every stage; a second call resumes
python benchmarks/train_shipped.py runs shipped    # one stage and those before it

A first network learns from the graders, and labels all that no grader marked. A ResNet and a
ConvNeXt learn from both. Last, the ResNet goes on to learn the average of the two.
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from convnext import ConvNext
from corpus import FOLDS
from mirror_average import MirrorAverage
from model_labels import first_example, lesson, taught_example
from pretrained import pretrained_network
from training_data import pools, training_items

from octfluid.methods.network_input import DEFAULT_INPUT
from octfluid.training.augment import CROP_SHAPES
from octfluid.training.batches import Batches
from octfluid.training.export import export_model, import_network
from octfluid.training.loop import Schedule, Teacher, fit
from octfluid.training.network import NeutrosophicNet

# The larger shapes are nearly whole B-scans, which is what a model is shown when it is used.
LARGE_CROPS = {"crops": 6, "shapes": (*CROP_SHAPES[1:], (256, 512), (384, 320), (512, 224))}
REPORT_STEPS = 200


@dataclass(frozen=True)
class Stage:
    schedule: Schedule
    folds: tuple[int, ...]  # whose patients it learns from
    after: str | None = None  # gives the starting weights
    labelled_by: str | None = None  # labels what no grader marked
    teachers: tuple[str, ...] = ()
    is_convnext: bool = False
    left_out: str | None = None  # a collection

    @property
    def input_name(self):
        return "intensity" if self.is_convnext else DEFAULT_INPUT


def taught_stages(name, folds, first, steps):
    """The three stages that follow a first network. `steps` holds the length of each."""
    resnet, convnext = f"{name}-resnet", f"{name}-convnext"
    return {
        resnet: Stage(Schedule(steps[0], 2e-3), folds, first, first),
        convnext: Stage(
            Schedule(steps[1], encoder_share=0.2), folds, labelled_by=first, is_convnext=True
        ),
        name: Stage(Schedule(steps[2], 1.5e-3), folds, resnet, first, (convnext, resnet)),
    }


def all_stages():
    """No stage of a fold sees that fold's patients, nor a label from a network that did."""
    stages = {}
    for fold in FOLDS:
        others = tuple(each for each in FOLDS if each != fold)
        stages[f"first{fold}"] = Stage(Schedule(2400), others)
        stages |= taught_stages(f"fold{fold}", others, f"first{fold}", (1400, 550, 550))
    stages["first"] = Stage(Schedule(2400, 2.5e-3), FOLDS, "first1")
    stages |= taught_stages("shipped", FOLDS, "first", (8000, 4000, 2500))
    stages["without-duke"] = Stage(Schedule(800), FOLDS, left_out="duke")
    return stages


STAGES = all_stages()


def examples(stage, folder):
    scans = [item for item in training_items(stage.folds) if item.collection != stage.left_out]
    if not stage.labelled_by:
        return {item: first_example(item) for item in scans}
    labeller = MirrorAverage(train(stage.labelled_by, folder))
    return {item: taught_example(item, lesson(labeller, item)) for item in scans}


def trained(name, folder):
    path = train(name, folder)
    if not STAGES[name].is_convnext:
        return import_network(path)
    network = NeutrosophicNet(ConvNext())
    network.load_state_dict(torch.load(path, "cpu", weights_only=True))
    return network


def progress(name):
    losses, began = [], time.monotonic()

    def report(step, loss):
        losses.append(loss)
        if step % REPORT_STEPS == 0:
            mean, seconds = np.mean(losses[-REPORT_STEPS:]), time.monotonic() - began
            print(f"{name} {step}: loss {mean:.3f}, {seconds:.0f} s", flush=True)

    return report


def train(name, folder):
    """Train a stage unless its file is there, and return that file."""
    stage, seed = STAGES[name], list(STAGES).index(name)
    path = folder / f"{name}.{'pt' if stage.is_convnext else 'onnx'}"
    if path.exists():
        return path
    sources = pools(examples(stage, folder), self_taught=bool(stage.labelled_by))
    sizes = LARGE_CROPS if stage.teachers or stage.is_convnext else {}
    batches = Batches(sources, seed, stage.input_name, **sizes)
    teachers = [Teacher(trained(each, folder), STAGES[each].input_name) for each in stage.teachers]

    torch.manual_seed(seed)
    if stage.after:
        network = trained(stage.after, folder)
    else:
        network = NeutrosophicNet(ConvNext()) if stage.is_convnext else pretrained_network()
    checkpoint = path.with_suffix(".checkpoint")
    network = fit(network, batches, stage.schedule, checkpoint, progress(name), teachers=teachers)
    if stage.is_convnext:
        torch.save(network.state_dict(), path)
    else:
        title = "octfluid-2" if name == "shipped" else f"octfluid-2 {name}"
        export_model(network, path, name=title, calibration=batches.calibration())
    return path


if __name__ == "__main__":
    runs = Path(sys.argv[1])
    runs.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or STAGES:
        train(wanted, runs)
