"""Environments and baselines for a model with several groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from tests.four_modes import LINEAR, log_likelihood, modes


@pytest.mark.slow
def test_an_environment_draws_a_centre_for_each_group_and_knowing_that_pays():
    model = dts.Model(modes(), dts.Gaussian(2.0), 12, "each")
    shared = dts.policies.dts(dts.Model(modes(), model.reward, 12), dts.Method(chain="moments"))
    policies = {"oracle": "oracle", "each": "auto", "mixture": "mixture", "all": shared}
    result = dts.simulate(dts.Environment(model), policies, rounds=150, runs=8)
    for better, worse in ("oracle", "each"), ("each", "all"), ("mixture", "all"):
        gap, error = result.difference(worse, better)
        assert gap > 2 * error


@pytest.mark.parametrize("family", [dts.Gaussian(0.7), dts.Bernoulli()], ids=repr)
def test_the_mixture_policy_has_the_mixtures_posterior(family):
    rng = np.random.default_rng(0)
    pool = rng.choice([-1.5, 1.5], (400, 1)) + 0.4 * rng.normal(size=(400, 2))
    player = dts.policies.mixture(dts.Model(LINEAR, family, 1), pool).start(None, 0, 0)
    prior = dts.Mixture(np.exp(player.log_weights[0]), player.means[0], player.covariances[0])
    draws, contexts, rewards = prior.sample(200_000), rng.normal(size=(3, 2)), [1.0, 0.0, 1.0]
    logs = sum(log_likelihood(family, draws @ x, y) for x, y in zip(contexts, rewards, strict=True))
    for context, reward in zip(contexts, rewards, strict=True):
        player.update(context, 0, reward)
    shares = np.exp(player.log_weights[0]) / np.exp(player.log_weights[0]).sum()
    assert len(shares) > 1
    assert_allclose(shares @ player.means[0], np.average(draws, 0, np.exp(logs)), atol=0.02)
