"""A weight is a power of the likelihood, so 3 equals three copies, whatever does the fitting."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density

import pp_dts as dts
from tests.examples import assert_close, problem
from tests.oracles import sd


def both(setting, rounds=30):
    model, history = problem(setting, rounds=rounds)
    counts = np.random.default_rng(0).integers(4, size=rounds)
    columns = history.contexts, history.actions, history.rewards
    copies = dts.History(*(np.repeat(column, counts, axis=0) for column in columns))
    return model, dts.History(*columns, weights=counts), copies


@pytest.mark.parametrize(
    ("setting", "method"), [("LL", "exact"), ("LN", "auto"), ("LP", "auto"), ("LN", "paper")]
)
def test_in_fast_posteriors(setting, method):
    model, weighted, copies = both(setting)
    expected = dts.fit(model, copies, method)
    agent = dts.Agent(model, method, history=weighted)
    for found in (dts.fit(model, weighted, method), agent.posterior):
        assert_allclose(found.mean(), expected.mean(), atol=1e-8)
        assert_allclose(found.covariance(), expected.covariance(), atol=1e-8)


def test_in_the_program():
    model, weighted, copies = both("LP")
    rng = np.random.default_rng(0)
    sites = {"psi_1": np.ones(3), "psi_2": np.ones(3), "theta": rng.normal(size=(6, 3))}
    with jax.enable_x64(True):
        found = [
            float(log_density(dts.program, (model, h), {}, sites)[0]) for h in (weighted, copies)
        ]
    assert found[0] == pytest.approx(found[1], rel=1e-12)


@pytest.mark.parametrize(("setting", "method"), [("LL", "nuts"), ("LP", "reference")])
@pytest.mark.slow
def test_in_the_references(setting, method):
    model, weighted, copies = both(setting)
    assert_close(dts.fit(model, weighted, method), dts.fit(model, copies), slack=0.03)


@pytest.mark.parametrize("setting", ["LL", "LP"])
@pytest.mark.slow
def test_in_the_evidence(setting):
    model, *histories = both(setting)
    first, second = (dts.fit(model, h, dts.Smc(particles=512)) for h in histories)
    noise = np.hypot(first.log_evidence_se, second.log_evidence_se)
    assert abs(first.log_evidence - second.log_evidence) < 4.5 * noise + 1e-9


def test_in_a_learned_prior():
    _, *histories = both("LL", rounds=200)
    first, second = (dts.empirical_bayes(history).model for history in histories)
    assert_allclose(first.prior.covariances, second.prior.covariances, rtol=1e-4, atol=1e-5)
    assert first.reward.sigma == pytest.approx(second.reward.sigma, rel=1e-6)


@pytest.mark.parametrize("weight", [0.3, 1e-4, 1e-12])
def test_a_fraction_of_a_row_under_ep(weight):
    """Against quadrature. Faint rows must not add up to evidence that is only rounding."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 1.0]), dts.Bernoulli(), 1)
    clicks = np.arange(2000) % 10 < 3
    posterior = dts.fit(model, dts.History(np.ones((2000, 1)), [0] * 2000, clicks, weight))
    grid = np.linspace(-12, 12, 24_001)
    log_density = weight * (600 * grid - 2000 * np.logaddexp(0, grid)) - grid**2 / 4
    density = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=density)
    spread = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    tolerance = min(0.01, 1e6 * weight)
    assert abs(posterior.mean().item() - mean) < tolerance * spread
    assert sd(posterior).item() == pytest.approx(spread, rel=tolerance)


def test_weights_that_cannot_be_used():
    with pytest.raises(dts.InputError, match="weights holds -2 at row 1"):
        dts.History([[1], [1]], [0, 0], [1, 1], [1, -2])
    model, weighted, _ = both("LL")
    with pytest.raises(dts.InputError, match="design must have no weights"):
        dts.calibrate(model, design=weighted)
