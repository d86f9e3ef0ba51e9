import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from tests import oracles
from tests.examples import problem

SETTINGS = ["LL", "LN", "NL", "NN", "LP"]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(("rounds", "ridge"), [(7, 0.1), (60, 0.1), (60, 1.0)])
def test_paper_is_the_published_formulas(setting, rounds, ridge):
    model, history = problem(setting, rounds=rounds)
    actions, levels, evidence = oracles.published(model, history, ridge)
    posterior = dts.fit(
        model, history, "paper" if ridge == 0.1 else dts.Method("paper", "paper", ridge=ridge)
    )

    ours = [posterior.action_conditional(i) for i in model.actions]
    ours += [posterior.conditional(level) for level in (1, 2)]
    for found, (covariance, gain, offset) in zip(ours, actions + levels, strict=True):
        assert_allclose(found.covariance, covariance, atol=1e-9)
        assert_allclose(found.gain, gain, atol=1e-9)
        assert_allclose(found.offset, offset, atol=1e-9)
    for level, (precision, information) in enumerate(evidence, start=1):
        assert_allclose(posterior.evidence(level).precision, precision, atol=1e-9)
        assert_allclose(posterior.evidence(level).information, information, atol=1e-9)


@pytest.mark.parametrize("setting", ["NL", "NN"])
def test_paper_draws_go_down_the_real_links(setting):
    model, history = problem(setting)
    literal = oracles.published_draws(model, history, 20_000)
    posterior = dts.fit(model, history, "paper")
    ours = posterior.sample(20_000).theta.values[0]
    assert posterior.monte_carlo
    assert_same_moments(ours, literal)
    assert np.abs((posterior.mean() - literal.mean(0)) / literal.std(0)).max() < 0.04


@pytest.mark.parametrize("setting", SETTINGS[:4])
@pytest.mark.parametrize("method", ["paper", "auto"])
def test_no_data_gives_the_prior(setting, method):
    model, empty = problem(setting, rounds=0)
    draws = 2048  # as many as there are particles, so that they are independent
    ours = dts.fit(model, empty, method).sample(draws).theta.values[0]
    assert_same_moments(ours, oracles.published_draws(model, empty, draws))


def assert_same_moments(first, second):
    for power in (1, 2):
        a, b = first**power, second**power
        error = np.sqrt((a.var(0) + b.var(0)) / len(a))
        assert (np.abs(a.mean(0) - b.mean(0)) < 4.5 * error).all()


def test_the_mle_is_found_for_large_counts():
    model = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, [100.0] * 3), dts.Poisson(), 6)
    history = dts.History(np.eye(3), [0] * 3, [1e6, 1e3, 1e9])
    posterior = dts.fit(model, history, "paper")
    assert posterior.converged
    assert_allclose(posterior.mean()[0], np.log(history.rewards), atol=1e-2)
