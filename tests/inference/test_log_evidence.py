import numpy as np
import pytest
from scipy import stats

import pp_dts as dts
from pp_dts.fitting import fit_quietly
from tests import oracles
from tests.cases.two_modes import log_evidence
from tests.examples import Binomial, problem, two_modes


@pytest.mark.parametrize("rounds", [0, 2, 60])
def test_every_route_gives_the_closed_form(rounds):
    model = oracles.random_linear_model(rounds)
    history = dts.draw_problem(model, rounds, tried=3).history
    known = oracles.log_evidence(model, history) if rounds else 0.0
    for method in ("auto", "paper", dts.Method("ep"), dts.Method(chain="particles")):
        assert dts.fit(model, history, method).log_evidence == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "rewards"),
    [(dts.Bernoulli(), [0, 1]), (dts.Poisson(), [3, 7]), (Binomial(9), [3, 7])],
)
def test_eps_is_close_to_quadrature_and_counts_weights(family, rewards):
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [0.5, 0.5]), family, 1)
    weights, grid = np.array([6, 0.5]), np.linspace(-8, 8, 1601)
    likelihood = family.distribution(grid[:, None]).log_prob(np.array(rewards)) @ weights
    known = np.log(np.trapezoid(np.exp(likelihood) * stats.norm.pdf(grid), grid))
    found = dts.fit(model, dts.History([[1.0]] * 2, [0, 0], rewards, weights), "fast")
    assert found.log_evidence == pytest.approx(known, abs=0.02)


def test_the_particles_estimate_survives_tempering():
    found = [fit_quietly(*two_modes(), "fast", seed).log_evidence for seed in range(10)]
    assert abs(np.mean(found) - log_evidence(0.3, 0.3, 2.0)) < 4 * stats.sem(found) < 0.1


def test_there_is_none_for_the_papers_approximations_or_an_agent():
    for setting in ("LN", "NL"):
        assert dts.fit(*problem(setting), "paper").log_evidence is None
    model, history = problem("LL")
    assert dts.Agent(model, history=history).posterior.log_evidence is None
