"""Train or fine-tune on a user's data set, and score on patients that were held out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from octfluid.core.errors import NoRetinaError, OctfluidError
from octfluid.core.lesions import is_fluid
from octfluid.core.scan import Scan
from octfluid.measurement.agreement import Counts
from octfluid.methods import segment_scan
from octfluid.methods.model import model_hash
from octfluid.training.dataset import Dataset
from octfluid.training.examples import DRY, Example
from octfluid.training.export import export_model, import_network
from octfluid.training.loop import Pool, Schedule, fit
from octfluid.training.network import NeutrosophicNet

FINE_TUNING_RATE, FRESH_RATE = 6e-4, 3e-3


@dataclass(frozen=True)
class Trained:
    trained_on: list[str]
    held_out: list[str]
    dice_before: float  # of the starting model on the held-out patients; NaN if there is none
    dice_after: float


def split_patients(patients: list[str], share: float, seed: int) -> tuple[list[str], list[str]]:
    ordered = sorted(
        patients, key=lambda name: hashlib.sha256(f"{seed} {name!a}".encode()).digest()
    )
    count = min(int(np.ceil(share * len(ordered))), len(ordered) - 1)
    return sorted(ordered[count:]), sorted(ordered[:count])


def train_model(
    dataset: Dataset,
    output: Path,
    *,
    start: Path | None,
    steps: int,
    holdout: float = 0.2,
    seed: int = 0,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> Trained:
    """`start` is the model to fine-tune. A checkpoint beside `output` lets the same call resume."""
    trained_on, held_out = split_patients(list(dataset.patients), holdout, seed)
    patients = [examples for name in trained_on if (examples := dataset.examples(name))]
    if not patients:
        raise OctfluidError("no B-scan of the training patients could be used")
    schedule = Schedule(steps, FINE_TUNING_RATE if start else FRESH_RATE, seed=seed)
    torch.manual_seed(seed)
    network = import_network(start) if start else NeutrosophicNet()

    output.parent.mkdir(parents=True, exist_ok=True)
    fingerprint = _fingerprint(patients, f"{schedule} {start and model_hash(start)}")
    checkpoint = output.with_name(f"{output.name}.{fingerprint}.checkpoint")
    network = fit(network, _pools(patients), schedule, checkpoint, on_step)
    before = _dice(dataset, held_out, start) if start else np.nan
    export_model(network, output, name=output.stem, finds_ped=dataset.has_ped)
    checkpoint.unlink()
    return Trained(trained_on, held_out, before, _dice(dataset, held_out, output))


def _pools(patients: list[list[Example]]) -> list[Pool]:
    """Most B-scans of a volume are dry, so the wet ones are drawn more often."""
    pools = []
    for wet, share, lesion_share in ((True, 0.7, 0.08), (False, 0.3, 0.3)):
        groups = [[e for e in each if (e.targets[0] & DRY == 0).any() == wet] for each in patients]
        if any(groups):
            pools.append(Pool([group for group in groups if group], share, lesion_share))
    return pools


def _fingerprint(patients: list[list[Example]], settings: str) -> str:
    """Other data or settings never resume from this run's checkpoint."""
    digest = hashlib.sha256(settings.encode())
    for example in (example for patient in patients for example in patient):
        for array in (example.view.image, *example.targets):
            digest.update(array.tobytes())
    return digest.hexdigest()[:10]


def _dice(dataset: Dataset, patients: list[str], model: Path) -> float:
    counts = Counts()
    for bscan in (bscan for patient in patients for bscan in dataset.patients[patient]):
        try:
            found = segment_scan(Scan(bscan.pixels), "net", model).fluid[0]
        except NoRetinaError:
            found = np.zeros(bscan.pixels.shape, bool)
        for grading in bscan.gradings:
            counts += Counts.of(found, is_fluid(grading.labels), grading.graded)
    return counts.dice
