"""The training loop. Each step's crops follow from its number, so a resumed run carries on."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import swa_utils

from octfluid.core.atomic import write_atomically
from octfluid.methods.model import network_input
from octfluid.training.augment import CROP_SHAPES, crop_without_retina, random_crop
from octfluid.training.examples import Example
from octfluid.training.loss import partial_label_loss
from octfluid.training.network import NeutrosophicNet

NO_RETINA_SHARE = 0.025
CHECKPOINT_STEPS = 100
Batch = tuple[Tensor, Tensor, Tensor]  # neutrosophic sets, targets, magnifications


@dataclass(frozen=True)
class Pool:
    """Examples that together fill a share of each batch, grouped by patient."""

    patients: Sequence[Sequence[Example]]
    share: float
    lesion_share: float = 0.0

    def draw(self, random: np.random.Generator) -> Example:
        # A patient with many B-scans counts for more, but not in proportion.
        weights = np.sqrt([len(patient) for patient in self.patients])
        patient = self.patients[random.choice(len(weights), p=weights / weights.sum())]
        return patient[int(random.integers(len(patient)))]


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 3e-3
    decay_share: float = 0.7  # the last part of the run, over which the rate falls to 0
    batch: int = 12
    seed: int = 0
    neutrosophic: bool = True

    def rate(self, step: int) -> float:
        warm_up = (step + 1) / min(100, self.steps / 10)
        decay = (self.steps - step) / max(self.steps * self.decay_share, 1)
        return self.learning_rate * min(warm_up, decay, 1.0)


def fit(
    network: NeutrosophicNet,
    pools: Sequence[Pool],
    schedule: Schedule,
    checkpoint: Path,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> NeutrosophicNet:
    """Train, resuming from `checkpoint` if it exists. Returns the running average of weights."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    horizon = min(300, max(schedule.steps / 10, 1))
    average = swa_utils.AveragedModel(
        network, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(1 - 1 / horizon), use_buffers=True
    )
    kernels = [p for p in network.parameters() if p.ndim == 4 and min(p.shape[:2]) >= 16]
    others = [p for p in network.parameters() if not any(p is kernel for kernel in kernels)]
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.08, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0.0),
    ]
    parts: list[nn.Module | torch.optim.Optimizer] = [network, average, *optimisers]

    first_step = 0
    if checkpoint.exists():
        first_step, states = torch.load(checkpoint, device, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    for step, batch in enumerate(_batches(pools, schedule, first_step), first_step):
        sets, target, magnification = (tensor.to(device) for tensor in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            heads = network(sets.contiguous(memory_format=torch.channels_last))
        loss = partial_label_loss(heads, target, magnification)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        average.update_parameters(network)
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
            buffer = io.BytesIO()
            torch.save((step + 1, [part.state_dict() for part in parts]), buffer)
            write_atomically(checkpoint, buffer.getvalue())
        on_step(step + 1, loss.item())
    assert isinstance(average.module, NeutrosophicNet)
    return average.module


def _as_matrix(kernel: Tensor) -> Tensor:
    """Muon takes matrices. This view shares a channels-last kernel's memory."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    return bool(torch.cpu._is_avx512_bf16_supported())


def _batches(pools: Sequence[Pool], schedule: Schedule, first_step: int) -> Iterator[Batch]:
    """Each is made while the network learns from the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(_batch, pools, schedule, first_step)
        for step in range(first_step, schedule.steps):
            ready, coming = coming, thread.submit(_batch, pools, schedule, step + 1)
            yield ready.result()


def _batch(pools: Sequence[Pool], schedule: Schedule, step: int) -> Batch:
    random = np.random.default_rng([schedule.seed, step])
    shares = np.array([pool.share for pool in pools])
    crops, shape = [], CROP_SHAPES[random.integers(len(CROP_SHAPES))]
    for index in random.choice(len(pools), schedule.batch, p=shares / shares.sum()):
        example = pools[index].draw(random)
        if random.random() < NO_RETINA_SHARE:
            crops.append(crop_without_retina(example, shape, random))
        else:
            crops.append(random_crop(example, shape, random, pools[index].lesion_share))
    sets = np.stack([network_input(crop.grey, schedule.neutrosophic) for crop in crops])
    return (
        torch.from_numpy(sets),
        torch.from_numpy(np.stack([crop.target for crop in crops])),
        torch.tensor([crop.magnification for crop in crops], dtype=torch.float32),
    )
