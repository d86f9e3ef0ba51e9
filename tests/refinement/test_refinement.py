import logging
import pickle

import jax
import numpy as np
import pytest
from scipy import special, stats

import pp_dts as dts
from pp_dts import progress
from pp_dts.fitting import fit_quietly
from pp_dts.refinement import refine as refinement
from tests.examples import problem
from tests.oracles import sd


def no_clicks(width=10.0, rows=200):
    """One effect under a wide prior, which the data only bound from above."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [0.0, width**2]), dts.Bernoulli(), 2)
    return model, dts.History(np.ones((rows, 1)), [0] * rows, [0] * rows)


@pytest.mark.parametrize(("width", "rows"), [(10, 200), (3, 5000), (100, 5), (30, 1)])
def test_an_effect_with_no_clicks_matches_quadrature(width, rows):
    grid = np.linspace(-7 * width, 3 * width, 200_001)
    density = stats.norm.pdf(grid, scale=width) * special.expit(-grid) ** rows
    mean = np.average(grid, weights=density)
    true_sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
    posterior = dts.fit(*no_clicks(width, rows))
    assert str(posterior.method) == "ep+exact, refined"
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
    monkeypatch.setattr(refinement, "DRAWS", 1)
    monkeypatch.setattr(refinement, "usual_particles", lambda _: 32)
    monkeypatch.setattr(refinement, "FEWEST", 1)
    monkeypatch.setattr(refinement, "ATTEMPTS", refinement.ATTEMPTS[:1])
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
    assert dts.fit(model, dts.History(np.eye(8), [0] * 8, [1.0] * 8)).method.chain == "moments"
    with pytest.warns(dts.AccuracyWarning, match="Refinement failed.*gradients"):
        dts.fit(model, dts.History(np.eye(8)[:7], [0] * 7, [1.0] * 7))


def test_long_refinement_shows_its_progress(caplog, monkeypatch):
    monkeypatch.setattr(progress, "INTERVAL", 0.0)
    with caplog.at_level(logging.WARNING, "pp_dts"):
        dts.fit(*no_clicks())
    assert "Refining the posterior" in caplog.text
