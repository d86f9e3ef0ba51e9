"""Particles that a caller brings end at the posterior, and stay in their own runs."""

import numpy as np
import pytest
from scipy import special

import pp_dts as dts
from pp_dts.model.observing import observe
from pp_dts.reference.population import Population
from pp_dts.reference.rejuvenate import rejuvenate, retemper

RUNS = 16
COUNT = RUNS * 128
PRIOR = dts.DiffusionPrior([np.eye(2)], [0.5, [1.0, 0.0]])


def from_the_prior(rng):
    psi = rng.normal(size=(COUNT, 1, 2)) * [1, 0]
    theta = psi + 0.5**0.5 * rng.normal(size=psi.shape)
    return Population(psi, psi[:, 0], theta, np.zeros(COUNT), RUNS)


def assert_mean(values, expected):
    of_runs = values.reshape(RUNS, -1).mean(1)
    assert abs(of_runs.mean() - expected) < 4 * of_runs.std(ddof=1) / RUNS**0.5


def test_weighted_draws_become_distinct_draws_of_the_posterior():
    rng = np.random.default_rng(0)
    model = dts.Model(PRIOR, dts.Bernoulli(), 3)
    data = observe(model, dts.History([[2.0, 0.0]] * 6, [1] * 6, [1] * 6))
    start = from_the_prior(rng)
    start = start._replace(log_weights=6 * special.log_expit(2 * start.theta[:, 0, 0]))
    moved = rejuvenate(model, data, start, rng)

    grid = np.linspace(-8, 8, 4001)
    weights = special.softmax(6 * special.log_expit(2 * grid) - grid**2 / 3)
    assert_mean(moved.theta[:, 0, 0], weights @ grid)
    assert_mean(moved.theta[:, 0, 0] ** 2, weights @ grid**2)
    assert_mean(moved.centres[:, 0], weights @ grid / 1.5)
    assert len(np.unique(moved.centres[:, 0])) > 0.95 * COUNT


def test_tempering_reaches_evidence_too_sharp_for_weights():
    rng = np.random.default_rng(0)
    nothing = np.zeros((2, 2)), np.zeros(2)
    sharp = np.diag([1e4, 0.0]), np.array([2e4, 0.0])
    found = retemper(PRIOR, nothing, sharp, from_the_prior(rng), rng)
    misfit = 1e4 * (found.centres[:, 0] - 2)
    assert found.theta is None
    assert_mean(misfit, 0)
    assert_mean(misfit**2, 1)


def test_a_run_with_no_weight_is_refused():
    rng = np.random.default_rng(0)
    model = dts.Model(PRIOR, dts.Gaussian(), 3)
    start = from_the_prior(rng)
    start.log_weights[start.run == 3] = -np.inf
    with pytest.raises(dts.InputError, match="vanished at every particle"):
        rejuvenate(model, observe(model, None), start, rng)
