"""The estimate of speckle, and the sets that allow for it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from octfluid.neutrosophic.noise_aware import to_noise_aware
from octfluid.neutrosophic.speckle import estimate_speckle


def layered(spreads=(0.04, 0.08, 0.12), beam=(1.0, 0.5), seed=0):
    """Three bands of grey 0, 0.5 and 1, and the same with speckle of a known spread and grain."""
    clean = np.repeat([0, 0.5, 1], 100)[:, None] * np.ones(400)
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=clean.shape), beam)
    noisy = clean + np.repeat(spreads, 100)[:, None] * noise / noise.std()
    return clean, noisy.astype(np.float32)


@pytest.mark.parametrize("spreads", [(0.04, 0.08, 0.12), (0.09, 0.03, 0.06)])
def test_the_spread_is_found_at_each_grey(spreads):
    speckle = estimate_speckle(layered(spreads)[1])
    assert speckle.spread(np.array([0, 0.5, 1])) == pytest.approx(spreads, rel=0.1)


@pytest.mark.parametrize("beam", [(0, 0), (1.0, 0), (0.7, 0.7), (1.5, 0.5)])
def test_the_grain_predicts_what_averaging_gains(beam):
    clean, noisy = layered((0.1, 0.1, 0.1), beam)
    gained = (noisy - clean).var() / ndimage.uniform_filter(noisy - clean, 7).var()
    assert estimate_speckle(noisy).independent_samples(7, 7) == pytest.approx(gained, rel=0.2)


def test_flat_padding_does_not_lower_the_spread():
    _, noisy = layered()
    padded = estimate_speckle(np.pad(noisy, ((300, 0), (0, 200))))
    assert padded.spreads[0] == pytest.approx(0.04, rel=0.15)


def test_speckle_is_neither_truth_nor_a_boundary():
    clean, noisy = layered()
    truth, indeterminacy, falsity = to_noise_aware(noisy)
    assert (truth * 1.5 - 0.2 - clean).std() < 0.6 * (noisy - clean).std()
    assert indeterminacy[110:190].mean() < 0.15
    assert indeterminacy[99:101].mean() > 0.8
    assert falsity[:90].mean() > 0.95
    assert falsity[210:].mean() < 0.15


def test_a_crop_has_the_values_of_the_whole():
    _, noisy = layered()
    whole = np.stack(to_noise_aware(noisy))[:, 60:252, 40:360]
    crop = np.stack(to_noise_aware(noisy[60:252, 40:360]))
    assert np.abs(whole - crop)[:, 3:-3, 3:-3].mean() < 0.01


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays(
        np.float32, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.floats(width=32)
    )
)
def test_any_picture_gives_sets_between_0_and_1(picture):
    before = picture.copy()
    sets = np.stack(to_noise_aware(picture))
    assert sets.dtype == np.float32
    assert sets.shape == (3, *picture.shape)
    assert ((sets >= 0) & (sets <= 1)).all()
    np.testing.assert_array_equal(picture, before)
