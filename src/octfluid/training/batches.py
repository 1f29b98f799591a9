"""Batches of crops. Each follows from the seed and its step, so a resumed run carries on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from octfluid.methods.network_input import INPUTS
from octfluid.training.augment import CROP_SHAPES, Crop, Shape, folded_crop, random_crop
from octfluid.training.examples import Example
from octfluid.training.not_retina import crop_without_retina

CROPS = 8  # in a batch
NO_RETINA_SHARE = 0.02
FOLDED_SHARE = 0.025
CALIBRATION_BATCHES = 4


class Batch(NamedTuple):
    """The network's input, each pixel's set of tissues, and each crop's scale."""

    channels: Tensor
    target: Tensor
    magnification: Tensor


@dataclass(frozen=True)
class Pool:
    """Examples that together fill a share of each batch.

    Attributes
    ----------
    patients
        The examples, grouped by patient.
    share
        The pool's weight against the other pools.
    drawn_share
        The share of its crops into which rare anatomy is drawn.
    """

    patients: Sequence[Sequence[Example]]
    share: float
    drawn_share: float = 0.0

    def crop(self, shape: Shape, random: np.random.Generator) -> Crop:
        """One random crop. A patient with many B-scans counts for more, but not in proportion."""
        weights = np.sqrt([len(patient) for patient in self.patients])
        patient = self.patients[random.choice(len(weights), p=weights / weights.sum())]
        example = patient[int(random.integers(len(patient)))]
        chance = random.random()
        if chance < NO_RETINA_SHARE:
            return crop_without_retina(example, shape, random)
        if chance < NO_RETINA_SHARE + FOLDED_SHARE:
            return folded_crop(example, shape, random)
        return random_crop(example, shape, random, self.drawn_share)


def make_batch(pools: Sequence[Pool], input_name: str, seed: int, step: int) -> Batch:
    """The batch of one step. `input_name` is a key of `network_input.INPUTS`."""
    random = np.random.default_rng([seed, step])
    shape = CROP_SHAPES[random.integers(len(CROP_SHAPES))]
    # Evenly spaced draws give each batch nearly the pools' true shares, which steadies training.
    limits = np.cumsum([pool.share for pool in pools])
    draws = (np.arange(CROPS) + random.random()) / CROPS * limits[-1]
    crops = [pools[index].crop(shape, random) for index in np.searchsorted(limits, draws)]
    return Batch(
        torch.from_numpy(np.stack([INPUTS[input_name](crop.grey) for crop in crops])),
        torch.from_numpy(np.stack([crop.target for crop in crops])),
        torch.tensor([crop.magnification for crop in crops], dtype=torch.float32),
    )


def calibration_batches(pools: Sequence[Pool], input_name: str) -> list[Tensor]:
    """A fixed sample of input, from which a model's 8-bit ranges are set."""
    steps = range(CALIBRATION_BATCHES)
    return [make_batch(pools, input_name, seed=0, step=step).channels for step in steps]
