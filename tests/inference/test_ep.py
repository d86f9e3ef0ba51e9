import itertools

import jax
import mpmath
import numpy as np
import pytest
from scipy import integrate, special

import pp_dts as dts
from pp_dts.inference import evidence, scores
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards.tilted import Tilted, one_site, site
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.problems import paper_prior, uniform_history
from pp_dts.model.rewards import RewardFamily, curvature, slope
from tests.examples import Binomial, clicks, problem
from tests.oracles import sd

LIKELIHOODS = {
    "bernoulli": (dts.Bernoulli(), [0, 1], lambda s, y: special.log_expit((2 * y - 1) * s)),
    "poisson": (dts.Poisson(), [0, 3, 5000], lambda s, y: y * s - np.exp(np.minimum(s, 600))),
    "own": (Binomial(20), [0, 7], lambda s, y: y * s - 20 * np.logaddexp(0, s)),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_sites_give_the_tilted_moments_at_scores_in_the_thousands(name):
    family, rewards, log_likelihood = LIKELIHOODS[name]
    beliefs = [(0, 1e-3), (0.5, 1), (-4, 3), (30, 5), (-30, 30), (500, 1e3), (-3e3, 1e3), (4e3, 30)]
    beliefs += [(-2, 0.008), (0.3, 0.05), (1, 0.4), (-6, 0.49), (0, 4.5), (-9, 5.6), (8.5, 0.01)]
    cases = np.array([(y, *belief) for y, belief in itertools.product(rewards, beliefs)], float)
    tilted = Tilted(cases[:, 0], cases[:, 1], cases[:, 2] ** 2, np.ones(len(cases)))
    with np.errstate(all="ignore"):
        weights, targets, _ = site(likelihood_of(family), tilted)

    for (y, m, s), weight, target in zip(cases, weights, targets, strict=True):
        grid = np.unique([m + s * np.linspace(-50, 50, 200_001), np.linspace(-60, 60, 200_001)])
        log_density = log_likelihood(grid, y) - ((grid - m) / s) ** 2 / 2
        density = np.exp(log_density - log_density.max())
        density /= integrate.trapezoid(density, grid)
        mean = integrate.trapezoid(grid * density, grid)
        variance = integrate.trapezoid((grid - mean) ** 2 * density, grid)

        precision = 1 / s**2 + weight**2
        assert abs((m / s**2 + weight * target) / precision - mean) < 2e-3 * variance**0.5, (
            y,
            m,
            s,
        )
        assert precision * variance == pytest.approx(1, abs=5e-3), (y, m, s)


def test_a_click_under_a_wide_belief_gets_the_site_that_panels_give():
    rng = np.random.default_rng(0)
    sd = np.exp(rng.uniform(np.log(4), np.log(1e4), 2000))
    power = rng.choice([1.0, 1.0, 0.3, 5.0], 2000)
    tilted = Tilted(rng.choice([0.0, 1.0], 2000), sd * rng.uniform(-12, 12, 2000), sd**2, power)
    likelihood = likelihood_of(dts.Bernoulli())
    with np.errstate(all="ignore"):
        quick = site(likelihood, tilted)
        panels = site(likelihood._replace(logistic=False), tilted)
        singly = [one_site(likelihood, Tilted(*row)) for row in np.transpose(tilted)[:50]]
    variance = 1 / (1 / sd**2 + panels.scales**2)
    assert (np.abs(quick.scores - panels.scores) < 2e-3 * variance**0.5).all()
    assert (np.abs(quick.scales**2 - panels.scales**2) * variance < 5e-3).all()
    assert (quick.scales != panels.scales).any()
    np.testing.assert_allclose(np.array(singly)[:, 2], quick.scores[:50], rtol=1e-4)


@pytest.mark.parametrize("family", [dts.Gaussian(0.3), dts.Bernoulli(), dts.Poisson()], ids=repr)
def test_a_likelihood_in_numpy_is_that_of_the_distribution(family):
    class Plain(RewardFamily):
        distribution = staticmethod(family.distribution)

    rewards = np.array([0.0, 1, 7, -0.5])
    at, rewards = np.meshgrid(np.linspace(-9, 9, 37), rewards[family.allows(rewards)])
    ours = likelihood_of(family)
    with jax.enable_x64(True):
        left_out = np.array(Plain().log_likelihood(at, rewards)) - ours.log(at, rewards)
        derivatives = [np.array(each(Plain(), at, rewards)) for each in (slope, curvature)]
        assert ours.mean(at) == pytest.approx(np.array(Plain().mean(at)))
    assert np.ptp(left_out, axis=1).max() < 1e-9
    assert np.array(ours.derivatives(at, rewards)) == pytest.approx(np.array(derivatives))


def test_ep_is_exact_for_gaussian_rewards():
    model, history = problem("LL")
    exact, ep = dts.fit(model, history, "exact"), dts.fit(model, history, dts.Method("ep"))
    assert np.abs((ep.mean() - exact.mean()) / sd(exact)).max() < 1e-4
    assert np.abs(sd(ep) / sd(exact) - 1).max() < 1e-4


def test_ep_converges_on_the_papers_networks():
    model = dts.Model(paper_prior(0, 20, [20] * 4, linear=False), dts.Bernoulli(), 20)
    history = uniform_history(model, 400, 0)
    with pytest.warns(dts.AccuracyWarning, match="EP is outside"):  # the rewards are only signs
        posterior = dts.fit(model, history, dts.Method("ep", "moments"))
    logits = (posterior.mean()[history.actions] * history.contexts).sum(1)
    assert posterior.diagnostics["ep_change"] <= 2e-3
    assert np.abs(logits).max() > 1000
    assert ((logits > 0) == history.rewards).mean() > 0.98


def test_ep_says_when_it_has_not_converged():
    with pytest.warns(dts.AccuracyWarning, match="EP did not converge in 2 sweeps"):
        assert not dts.fit(*problem("LN"), dts.Method("ep", sweeps=2)).converged


@pytest.mark.parametrize("variances", [(0.25, 100.0), (0.25, 1e6), (1e4, 1e4)])
def test_ep_converges_from_a_wide_prior(variances):
    model = dts.Model(dts.DiffusionPrior([np.eye(3)], variances), dts.Bernoulli(), 6)
    for seed in range(10):
        history, theta = clicks(seed, 2000)
        posterior = dts.fit(model, history)
        assert posterior.converged
        assert np.abs((posterior.mean() - theta) / sd(posterior)).max() < 4.5


@pytest.mark.parametrize("scale", [1.0, 1e8, [1e-6, 1, 1e6, 1, 1, 1]])
def test_the_scores_that_ep_sees_are_exact_for_any_number_of_rows(scale, monkeypatch):
    monkeypatch.setattr(evidence, "IN_CACHE", 2 * 6)  # an action or two at a time
    rng, counts = np.random.default_rng(0), [1, 2, 0, 14, 1, 1, 3, 5, 6, 1, 4, 7, 1]
    actions = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    contexts = rng.normal(size=(len(actions), 6)) * scale
    rows = Rows(actions, np.hstack([contexts, rng.normal(size=(len(actions), 2))]))
    root, start = np.tril(rng.normal(size=(6, 6))), Normal(np.ones(6), np.eye(6))
    asked = np.flatnonzero(actions != 4)
    found, pooled = scores.posterior_scores(rows, root, contexts[asked], actions[asked])

    # The scores are a Gaussian process, seen through unit noise. Their prior mean is x·1.
    with mpmath.workdps(60):
        exact, noise = mpmath.matrix(contexts.tolist()), mpmath.matrix(root.tolist())
        own = np.array((exact * noise * noise.T * exact.T).tolist()) * (actions[:, None] == actions)
        inverse = (exact * exact.T + mpmath.matrix(own.tolist()) + mpmath.eye(len(own))) ** -1
        targets = mpmath.matrix(rows.values[:, -2].tolist())
        mean = targets - inverse * (targets - exact * mpmath.ones(6, 1))
        expected = [[float(mean[i]), float(1 - inverse[i, i])] for i in asked.tolist()]
    assert np.transpose(found.moments(start.given(pooled))) == pytest.approx(
        np.array(expected), abs=1e-6
    )
