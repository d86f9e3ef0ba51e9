import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy import stats

import pp_dts as dts
from tests import oracles
from tests.examples import problem


def test_the_log_density_is_equation_1():
    model, history = problem("NN")
    rng = np.random.default_rng(0)
    psi_1, psi_2, theta = rng.normal(size=3), rng.normal(size=3), rng.normal(size=(6, 3))
    with jax.enable_x64(True):
        values = {"psi_1": psi_1, "psi_2": psi_2, "theta": theta}
        found = float(log_density(dts.program, (model, history), {}, values)[0])
        f_1, f_2 = model.prior.links
        noise = np.vstack([psi_2, psi_1 - f_2(psi_2), theta - f_1(psi_1)])
    chance = stats.logistic.cdf((history.contexts * theta[history.actions]).sum(1))
    expected = (
        stats.norm.logpdf(noise).sum() + stats.bernoulli.logpmf(history.rewards, chance).sum()
    )
    assert found == pytest.approx(expected, abs=1e-9)


def test_predictive_draws_every_site_and_takes_singular_levels():
    model = dts.Model(dts.DiffusionPrior([np.eye(2)] * 2, [0, [1, 0], 1]), dts.Poisson(), 3)
    history = dts.History([[0.1, 0.2]], [1], [4])
    draws = Predictive(dts.program, num_samples=4000)(jax.random.key(0), model, history, False)
    assert {"psi_1", "psi_2", "centre", "theta", "reward"} <= set(draws)
    assert (draws["theta"] == draws["centre"][:, None]).all()
    np.testing.assert_allclose(draws["centre"].var(0), [2, 1], rtol=4 * np.sqrt(2 / 4000))
    assert draws["reward"].mean() == pytest.approx(np.exp(0.03), abs=0.07)
    assert Predictive(dts.program, num_samples=2)(jax.random.key(0), model)["reward"].shape == (
        2,
        0,
    )


def test_plain_mcmc_finds_the_exact_posterior():
    model, history = problem("LL")
    with jax.enable_x64(True):
        mcmc = MCMC(NUTS(dts.program), num_warmup=300, num_samples=2000, progress_bar=False)
        mcmc.run(jax.random.key(0), model, history)
        theta = np.asarray(mcmc.get_samples()["theta"])
    exact = dts.fit(model, history)
    ess = numpyro.diagnostics.effective_sample_size(theta[None])
    assert (np.abs(theta.mean(0) - exact.mean()) < 4.5 * oracles.sd(exact) / np.sqrt(ess)).all()


def test_render_model_draws_the_chain():
    source = numpyro.render_model(dts.program, model_args=problem("NL")).source
    for edge in ("psi_2 -> psi_1", "psi_1 -> centre", "theta -> reward"):
        assert edge in source


def test_a_family_that_indexes_by_the_reward():
    class Stars(dts.RewardFamily):
        def distribution(self, score):
            return numpyro.distributions.OrderedLogistic(score, np.array([-1.0, 1.0]))

    model, history = (
        dts.Model(dts.DiffusionPrior([[[1]]], [1, 1]), Stars(), 1),
        dts.History([[1]], [0], [2]),
    )
    found = log_density(
        dts.program, (model, history), {}, {"psi_1": np.zeros(1), "theta": np.zeros((1, 1))}
    )[0]
    assert found == pytest.approx(2 * stats.norm.logpdf(0) + stats.logistic.logsf(1), abs=1e-5)
    grid = np.linspace(-10, 10, 2001)
    mean = np.average(grid, weights=np.exp(-(grid**2) / 4) * stats.logistic.cdf(grid - 1))
    assert dts.fit(model, history).mean()[0, 0] == pytest.approx(mean, abs=1e-3)
