import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.model.problems import uniform_history
from tests import oracles, sleepstudy


@pytest.mark.parametrize(("dim", "levels"), [(1, 1), (3, 2), (4, 5)])
def test_exact_moments_match_a_dense_joint_gaussian(dim, levels):
    for seed in range(10):
        model = oracles.random_linear_model(seed, dim, levels)
        history = uniform_history(model, 200, seed, tried=4)
        mean, covariance = oracles.dense_marginals(model, history)
        posterior = dts.fit(model, history, "exact")
        assert_allclose(posterior.mean(), mean, rtol=0, atol=1e-9)
        assert_allclose(posterior.covariance(), covariance, rtol=0, atol=1e-9)
        assert not posterior.monte_carlo


SINGULAR = np.array([[1.0, 2, 0], [2, 5, 1], [0, 1, 1]])
COVARIANCES = [0.0, 1e-12, 1.0, 1e10, [1e-12, 1, 1e10], [0, 1e10, 1], SINGULAR, 2.0**33 * SINGULAR]


@pytest.mark.parametrize("spread", range(len(COVARIANCES)))
def test_exact_moments_match_mpmath_at_every_scale(spread):
    for seed, above in enumerate(itertools.product(COVARIANCES, repeat=2)):
        rng = np.random.default_rng([spread, seed])
        prior = dts.DiffusionPrior(rng.normal(size=(2, 3, 3)), [COVARIANCES[spread], *above])
        model = dts.Model(prior, dts.Gaussian(1.0), 4)
        actions = [0, 0, 0, 0, 0, 1, 1, 2]  # more than d rows, fewer, one and none
        history = dts.History(rng.uniform(-1, 1, (8, 3)), actions, rng.normal(size=8))
        mean, covariance = oracles.exact_marginals(model, history)
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        posterior = dts.fit(model, history, "exact")
        assert (np.abs(posterior.mean() - mean) <= 1e-9 * sd).all(), above
        scale = sd[:, :, None] * sd[:, None, :]
        assert (np.abs(posterior.covariance() - covariance) <= 1e-9 * scale).all(), above


def test_joint_draws_have_the_right_covariance_between_actions_and_levels():
    model = oracles.random_linear_model(1)
    history, count = uniform_history(model, 8, 1, tried=3), 100_000
    draws = dts.fit(model, history).sample(count)
    flat = np.hstack([draws[name].values.reshape(count, -1) for name in ("theta", "centre", "psi")])
    mean, covariance = oracles.dense_joint(model, history)
    variance = np.diag(covariance)
    error = np.sqrt((np.outer(variance, variance) + covariance**2) / count)

    assert (np.abs(flat.mean(0) - mean) < 4.5 * np.sqrt(variance / count)).all()
    assert (np.abs(np.cov(flat.T) - covariance) < 4.5 * error).all()
    assert np.abs(covariance / error)[9:12, 12:15].max() > 20  # so independent actions would fail


def test_lemma_c2_term_by_term():
    model = oracles.random_linear_model(2, affine=False)
    history = uniform_history(model, 20, 2, tried=4)
    actions, levels, _ = oracles.published(model, history)
    posterior = dts.fit(model, history)
    for action, (own, reach, _) in enumerate(actions):
        terms = [own]
        for level, (covariance, gain, _) in enumerate(levels):
            reach = reach @ model.prior.links[level].matrix
            terms.append(reach @ covariance @ reach.T)
            reach = reach @ gain
        assert_allclose(posterior.covariance_terms(action), terms, atol=1e-10)
        assert_allclose(posterior.covariance()[action], sum(terms), atol=1e-10)


def test_an_empty_history_gives_the_prior_exactly():
    model, empty = oracles.random_linear_model(3), dts.History(np.zeros((0, 3)), [], [])
    mean, covariance = oracles.dense_marginals(model, empty)
    for history in (empty, dts.History([], [], []), None):
        assert_allclose(dts.fit(model, history, "exact").mean(), mean, atol=1e-12)
        assert_allclose(dts.fit(model, history, "exact").covariance(), covariance, atol=1e-12)


def test_sleepstudy_matches_lme4():
    posterior = dts.fit(sleepstudy.model(), sleepstudy.history(), "exact")
    close = {"rtol": 0, "atol": 1e-5}
    assert_allclose(posterior.conditional(1).offset, sleepstudy.FIXEF, **close)
    assert_allclose(posterior.conditional(1).covariance, sleepstudy.VCOV, **close)
    assert_allclose(posterior.mean(), np.add(sleepstudy.FIXEF, sleepstudy.RANEF), **close)
    assert_allclose(posterior.action_conditional("308").covariance, sleepstudy.CONDVAR, **close)
