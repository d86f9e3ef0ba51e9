"""The 25-mode benchmark."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pp_dts as dts


@functools.cache
def problem():
    return dts.modes_problem(dim=8, observations=1, seed=102)


def test_the_exact_posterior_is_the_prior_reweighted():
    draws, history = problem().prior.sample(400_000), problem().history
    misfit = (draws @ history.contexts.T - history.rewards) / problem().model.reward.sigma
    weights, exact = special.softmax(-(misfit**2).sum(1) / 2), problem().posterior.sample(100_000)
    assert np.sort(problem().posterior.weights)[-2] > 0.1  # so there are several modes
    error = 4 * exact.std(0) * (weights @ weights + 1e-5) ** 0.5
    assert (np.abs(weights @ draws - exact.mean(0)) < error).all()
    assert_allclose(np.cov(draws.T, aweights=weights), np.cov(exact.T), rtol=0.2, atol=0.5)


@pytest.mark.parametrize("given", [{"dim": 3}, {"dim": 2, "observations": 4}, {"levels": 2000}])
def test_sizes_outside_the_benchmark_are_refused(given):
    with pytest.raises(dts.InputError, match="must be"):
        dts.modes_problem(**given)
