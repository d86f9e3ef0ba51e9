import logging
import pickle

import jax
import numpy as np
import pytest
from scipy import special, stats

import pp_dts as dts
from pp_dts import progress
from pp_dts.fitting import fit_quietly
from pp_dts.model.prior import fresh_draws
from pp_dts.refinement import move, refine
from tests.examples import problem
from tests.oracles import sd


def no_clicks(width=10.0, rows=200):
    """One effect under a wide prior, which the data only bound from above."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [0.0, width**2]), dts.Bernoulli(), 2)
    return model, dts.History(np.ones((rows, 1)), [0] * rows, [0] * rows)


@pytest.mark.parametrize(
    ("width", "rows", "moved"),
    [(10, 200, False), (3, 5000, False), (100, 5, False), (30, 1, False), (10, 200, True)],
)
@pytest.mark.slow
def test_an_effect_with_no_clicks_matches_quadrature(width, rows, moved, monkeypatch):
    if moved:
        monkeypatch.setattr(refine, "_pooled", lambda *_: None)
    grid = np.linspace(-7 * width, 3 * width, 200_001)
    density = stats.norm.pdf(grid, scale=width) * special.expit(-grid) ** rows
    mean = np.average(grid, weights=density)
    true_sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
    posterior = dts.fit(*no_clicks(width, rows))
    assert str(posterior.method) == "ep+exact, refined"
    assert posterior.parts[0].draws.moved == moved
    assert abs(posterior.mean()[0, 0] - mean) < 0.1 * true_sd
    assert sd(posterior)[0, 0] == pytest.approx(true_sd, rel=0.1)
    evidence = np.log(np.trapezoid(density, grid))
    assert (
        abs(posterior.log_evidence - evidence) < 4 * posterior.diagnostics["log_evidence_se"] < 0.3
    )


def test_a_refined_posterior_is_a_posterior():
    model, history = no_clicks()
    posterior, fast = dts.fit(model, history, seed=3), fit_quietly(model, history, "fast", 3)
    assert isinstance(posterior, dts.Posterior)
    assert (posterior.converged, posterior.monte_carlo, fast.converged) == (True, True, False)
    assert sd(fast)[0, 0] < 0.9 * sd(posterior)[0, 0]
    assert np.array_equal(posterior.evidence(1).precision, fast.evidence(1).precision)
    with pytest.raises(dts.InputError, match="no refinement"):
        posterior.covariance_terms(0)
    for same in (
        dts.fit(model, history, posterior.method, 3),
        pickle.loads(pickle.dumps(posterior)),
    ):
        assert np.array_equal(same.mean(), posterior.mean())

    for count in (7, 2048, 10_000):
        draws = posterior.sample(count, actions=[1])
        assert np.allclose(draws.theta[:, :, 0], draws.centre)
        assert draws.psi.shape == (1, count, 1, 1)
    assert draws.theta.std() == pytest.approx(sd(posterior)[1, 0], rel=0.02)
    assert posterior.sites(5)["theta_noise"].shape == (5, 2, 1)


@pytest.mark.parametrize("setting", ["LL", "LN", "NL", "NN"])
def test_without_a_doubt_auto_is_fast(setting):
    auto, fast = (dts.fit(*problem(setting), method) for method in ("auto", "fast"))
    assert auto.method == fast.method
    assert np.array_equal(auto.mean(), fast.mean())


def test_it_warns_only_if_refinement_fails(monkeypatch):
    monkeypatch.setattr(refine, "_pooled", lambda *_: None)
    monkeypatch.setattr(move, "FEWEST", 32)
    monkeypatch.setattr(move, "usual_particles", lambda _: 0)
    monkeypatch.setattr(move, "_each", lambda _: 32)
    monkeypatch.setattr(move, "until_precise", lambda attempt, *_, **__: attempt(1.0))
    with pytest.warns(dts.AccuracyWarning, match="Refinement failed.*effective sample size"):
        assert not dts.fit(*no_clicks()).converged


def test_beyond_the_memory_limit_the_fast_fit_is_kept_and_warns(monkeypatch):
    monkeypatch.setenv("PP_DTS_MEMORY_GIB", "1e-5")
    with pytest.warns(
        dts.AccuracyWarning, match="EP is outside.*Refinement failed.*PP_DTS_MEMORY_GIB"
    ):
        assert not dts.fit(*no_clicks()).method.refine


def test_a_link_with_no_gradient_is_fitted_and_warns_of_a_doubt():
    def looped(psi):
        return jax.lax.while_loop(lambda s: s[1] < 2, lambda s: (s[0] ** 2, s[1] + 1), (psi, 0))[0]

    model = dts.Model(dts.DiffusionPrior([looped], [0, 1], dim=8), dts.Gaussian(1e-5), 1)
    with pytest.warns(dts.AccuracyWarning, match="gradients to check that near the data"):
        assert dts.fit(model, dts.History(np.eye(8), [0] * 8, [1.0] * 8)).method.chain == "moments"
    with pytest.warns(dts.AccuracyWarning, match="Refinement failed.*gradients"):
        dts.fit(model, dts.History(np.eye(8)[:7], [0] * 7, [1.0] * 7))


def test_few_particles_are_no_excuse_for_few_draws():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 100.0]), dts.Bernoulli(), 2, "each")
    posterior = dts.fit(model, no_clicks()[1], dts.Method(particles=32, refine=True))
    assert len(np.unique(posterior.sample(4000, actions=[0]).theta)) > 625
    with pytest.warns(dts.AccuracyWarning, match="particles are worth only"):
        dts.fit(*problem("NL"), dts.Method(chain="particles", particles=256))
    refined = dts.fit(*problem("NL"), dts.Method(particles=32, refine=True))
    assert len(np.unique(refined.sample(4000).centre[0, :, 0])) > 625


def test_many_thin_actions_are_weighed_without_moves_and_match_quadrature():
    """Each action has one row, which sees its θ in one direction and not in the other."""
    count = 60
    model = dts.Model(dts.DiffusionPrior([np.eye(2)], [64.0, 4.0]), dts.Bernoulli(), count)
    clicks = np.arange(count) < 6
    posterior = dts.fit(model, dts.History(np.tile([1.0, 0.0], (count, 1)), range(count), clicks))
    draws = posterior.parts[0].draws
    assert draws.refined and not draws.moved and len(draws.effects.actions) == count

    grid = np.linspace(-60, 60, 1801)
    around = stats.norm.pdf(grid[:, None], grid, 8)  # θ by row, and the centre by column
    clicked, missed = (special.expit(sign * grid)[:, None] * around for sign in (1, -1))
    centre = stats.norm.pdf(grid, 0, 2) * clicked.sum(0) ** 6 * missed.sum(0) ** (count - 6)
    for action, own in (0, clicked), (count - 1, missed):
        density = own @ (centre / own.sum(0))
        mean = np.average(grid, weights=density)
        true_sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
        assert abs(posterior.mean()[action, 0] - mean) < 4 * 0.04 * true_sd
        assert sd(posterior)[action] == pytest.approx([true_sd, 68**0.5], rel=4 * 0.04)


@pytest.mark.slow
def test_clicks_between_the_modes_of_a_trained_diffusion_need_no_moves(monkeypatch):
    rng = np.random.default_rng(5)
    points = np.r_[rng.normal(-2, 0.3, (200, 2)), rng.normal(2, 0.3, (200, 2))]
    prior = dts.train_diffusion(points, spread=0.3, levels=20, steps=1000, progress=False).prior
    contexts, actions = rng.uniform(-1, 1, (60, 2)), rng.integers(4, size=60)
    history = dts.History(contexts, actions, rng.integers(2, size=60))
    monkeypatch.setattr(move, "from_prior", None)
    posterior = dts.fit(dts.Model(prior, dts.Bernoulli(), 5), history)
    assert posterior.method.refine and posterior.converged

    # The truth: many draws of the prior, with each action's θ summed out on a grid.
    centres = np.concatenate([fresh_draws(prior, seed, 2**15)[1] for seed in range(6)])
    axis = np.linspace(-5, 5, 101)
    theta = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
    logs = special.log_expit((2 * history.rewards - 1) * (theta @ contexts.T))
    first, second = (np.exp(-((own[:, None] - axis) ** 2) / 0.6) for own in centres.T)
    weights = np.prod(
        [np.vecdot(first @ np.exp(logs[..., actions == a].sum(-1)), second) for a in range(4)], 0
    )
    weights /= weights.sum()
    mean = weights @ centres
    true_sd = np.sqrt(weights @ (centres - mean) ** 2 + 0.3)  # of the untried action
    error = 4 * np.sqrt(1 / 625 + weights @ weights)
    assert error < 0.3
    assert np.abs((posterior.mean()[4] - mean) / true_sd).max() < error
    assert sd(posterior)[4] == pytest.approx(true_sd, rel=error)


def test_long_refinement_shows_its_progress(caplog, monkeypatch):
    monkeypatch.setattr(progress, "INTERVAL", 0.0)
    with caplog.at_level(logging.WARNING, "pp_dts"):
        dts.fit(*no_clicks())
    assert "Refining the posterior" in caplog.text
