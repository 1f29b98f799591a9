"""The cost that models speckle: its updates against a numerical minimiser, and its sets."""

import numpy as np
import pytest
from scipy import ndimage, optimize, stats

from octfluid.neutrosophic import likelihood
from octfluid.neutrosophic.likelihood import (
    BOUNDARY,
    LEAST_CENTRE,
    Observations,
    best_centres,
    cluster,
    cost,
    distances,
    find_centres,
    memberships,
)
from octfluid.neutrosophic.speckle import estimate_speckle
from octfluid.neutrosophic.support import (
    Estimate,
    Neighbour,
    choose_window,
    estimate_greys,
    first_estimate,
    pool,
    support,
)

seeds = pytest.mark.parametrize("seed", range(3))
CENTRES = np.array([0.3, 0.6, 1.0])


def some_pixels(seed, count):
    random = np.random.default_rng(seed)
    grey, precision = random.uniform(-0.1, 1.2, count), random.uniform(30, 200, count)
    return Observations(grey, precision, random.exponential(2, count))


def speckled(clean, spread, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=clean.shape), 0.6)
    return (clean + spread * noise / noise.std()).astype(np.float32)


@seeds
def test_the_memberships_minimise_the_cost(seed):
    pixels, shape = some_pixels(seed, 4), (len(CENTRES) + 2, 4)
    found = optimize.minimize(
        lambda shares: cost(pixels, shares.reshape(shape), CENTRES),
        np.full(shape, 1 / shape[0]).ravel(),
        method="SLSQP",
        constraints={"type": "eq", "fun": lambda shares: shares.reshape(shape).sum(0) - 1},
        tol=1e-12,
    )
    assert memberships(distances(pixels, CENTRES)).ravel() == pytest.approx(found.x, abs=1e-5)


@seeds
@pytest.mark.parametrize(
    "start", [CENTRES, np.array([0.0, 0.6, 1.0])], ids=["free", "at its bound"]
)
def test_the_centres_minimise_the_cost(seed, start):
    pixels = some_pixels(seed, 60)
    shares = memberships(distances(pixels, start))
    found = optimize.minimize(
        lambda centres: cost(pixels, shares, centres), CENTRES, bounds=[(LEAST_CENTRE, None)] * 3
    )
    assert best_centres(pixels, shares) == pytest.approx(found.x, abs=1e-5)


@seeds
def test_the_cost_falls_at_every_step_to_a_minimum(seed):
    pixels = some_pixels(seed, 80)

    def least_cost(centres):
        return cost(pixels, memberships(distances(pixels, centres)), centres)

    costs = [least_cost(find_centres(pixels, 0, steps)) for steps in range(8)]
    assert (np.diff(costs) < 0).all()
    centres = find_centres(pixels, 1e-8, 2000)
    found = optimize.minimize(least_cost, centres, bounds=[(LEAST_CENTRE, None)] * len(centres))
    assert found.fun == pytest.approx(least_cost(centres), rel=1e-7)


def test_distances_differ_as_log_likelihoods_do():
    pixels = some_pixels(0, 20)
    logs = stats.norm.logpdf(pixels.grey, CENTRES[:, None], pixels.precision**-0.5)
    table = distances(pixels, CENTRES)[:BOUNDARY]
    assert table - table[0] == pytest.approx(-2 * (logs - logs[0]))


@seeds
def test_the_pooled_grey_is_the_most_likely(seed):
    greys = np.random.default_rng(seed).normal(0.5, 0.1, 5).astype(np.float32)
    own = Estimate(greys[None], np.full((1, 5), 0.01, np.float32))
    pooled = pool(own, [Neighbour(own, 0, across, 0.7) for across in (-2, -1, 1, 2)])
    weights = np.array([0.7 * support(greys[2], 0.01, grey, 0.01) for grey in greys])
    weights[2] = 1
    found = optimize.minimize_scalar(lambda true: -weights @ stats.norm.logpdf(greys, true, 0.1))
    assert pooled.grey[0, 2] == pytest.approx(found.x, abs=1e-5)


@pytest.mark.parametrize("spread", [0.05, 0.3])
def test_the_stated_variance_is_the_real_one(spread):
    picture = speckled(np.full((200, 200), 0.5), spread)
    speckle = estimate_speckle(picture)
    first = first_estimate(picture, speckle, choose_window(speckle))
    for grey, variance in (first, estimate_greys(picture, speckle)):
        assert np.sqrt(variance.mean()) == pytest.approx(grey.std(), rel=0.2)
    assert grey.std() < min(0.05, spread / 3)


@pytest.mark.parametrize("spread", [0.05, 0.3])
def test_noise_is_falsity_and_a_boundary_is_indeterminacy(spread):
    clean = np.repeat([0, 1, 0.5], 40)[:, None] * np.ones(200)
    picture = speckled(clean, spread)
    found = cluster(estimate_greys(picture, estimate_speckle(picture)), clean >= 0)
    truth = 1 - found.indeterminacy - found.falsity
    assert found.falsity[:30].mean() > 0.6 > 0.05 > found.falsity[50:].mean()
    assert found.indeterminacy[39:41].mean() > 2 * found.indeterminacy[50:70].mean()
    assert truth[50:70].mean() > 0.75
    assert np.abs(found.grey - clean).mean() < 0.06


def test_a_neighbouring_picture_helps_only_where_it_agrees():
    clean = np.full((60, 200), 0.8)
    with_a_hole = np.where(np.arange(200) < 100, clean, 0)
    own, other = (
        estimate_greys(picture, estimate_speckle(picture))
        for picture in (speckled(clean, 0.3, seed=1), speckled(with_a_hole, 0.3, seed=2))
    )
    pooled = pool(own, [Neighbour(other, 0, 0, 0.5)])
    assert pooled.grey[:, :90].std() < 0.9 * own.grey[:, :90].std()
    assert np.array_equal(pooled.grey[:, 110:], own.grey[:, 110:])


@pytest.mark.parametrize(("down", "across"), [(9, 0), (-9, 0), (0, 9), (0, -9), (-9, -9)])
def test_a_neighbour_outside_its_picture_adds_nothing(down, across):
    own = Estimate(*np.random.default_rng(0).uniform(0.5, 1, (2, 4, 5)).astype(np.float32))
    assert np.array_equal(pool(own, [Neighbour(own, down, across, 1)]), own)


def test_a_flat_picture_has_finite_memberships():
    flat = np.zeros((20, 30), np.float32)
    found = cluster(estimate_greys(flat, estimate_speckle(flat)), flat == 0)
    assert np.isfinite(found).all()
    assert (found.falsity > 1 / (likelihood.CLUSTERS + 2)).all()
