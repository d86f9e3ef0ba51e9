"""The samplers that the study judges on the 25-mode benchmark."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from validation.samplers import guided, laplace_dps
from validation.samplers.many_modes import chains_own, shares


@functools.cache
def problem():
    return dts.modes_problem(dim=8, observations=1, seed=102)


def variation(draws):
    found = shares(draws.theta.values.reshape(-1, 8), problem().posterior.means)
    return np.abs(found - problem().posterior.weights).sum() / 2


@pytest.mark.slow
def test_auto_pools_particles_until_the_modes_have_their_weights():
    given = problem().model, problem().history
    with pytest.warns(dts.AccuracyWarning, match="The particles"):
        dts.fit(*given, "fast")
    posterior = dts.fit(*given)
    assert posterior.method.refine and posterior.diagnostics["particle_ess"] >= 1.5 * 625
    assert (
        np.abs(posterior.mean()[0] - (own := chains_own(problem())).mean(0)).max()
        < 0.13 * own.std(0).max()
    )
    assert variation(posterior.sample(4000)) < 0.1 < variation(dts.fit(*given, "paper").sample())


@pytest.mark.slow
def test_tds_tends_to_the_truth_and_the_others_follow_the_data():
    model, history = problem().model, problem().history
    assert variation(guided.tds(model, history, 4000, 0, 16_384, variance=128.0)) < 0.1

    def misfit(theta):
        return np.abs(theta @ history.contexts[0] - history.rewards[0]).mean()

    for sampler in guided.dps, laplace_dps.sampler:
        theta = sampler(model, history, 1000, 0).theta.values[0, :, 0]
        assert misfit(theta) < misfit(problem().prior.sample()) / 2


def test_a_step_of_dps_is_the_published_one():
    """With a linear noise predictor, the gradient and so the mean of the draws are known."""
    prior = dts.prior_from_noise_predictor(lambda x, step: 0.5 * x, [0.99], 1, 0.0)
    gain = (1 - 0.5 * 0.99**0.5) / 0.1  # from the noisy point to the guess
    model, history = dts.Model(prior, dts.Gaussian(3.0), 1), dts.History([[2.0]], [0], [1000.0])
    moved = [guided.dps(model, history, 100, 0, stride).theta.mean() for stride in (0.0, 0.3)]
    assert_allclose(moved[1] - moved[0], 0.3 * 2.0 * gain)
