import sys
import warnings

import jax
import numpy as np
import pytest
import xarray as xr

import pp_dts as dts
from pp_dts.model.problems import uniform_history
from pp_dts.reference.diagnostics import diagnose
from tests.examples import Binomial, assert_close, problem, two_modes
from tests.oracles import sd


@pytest.mark.parametrize("variances", [(1, 1, 1), (1e-10, 1e-6, 1e10), (1e8, [1e-8, 1, 1e4], 1)])
def test_nuts_converges_to_the_exact_posterior_at_any_scale(variances):
    model = dts.Model(
        dts.DiffusionPrior(problem("LL")[0].prior.links, variances), dts.Gaussian(), 6
    )
    history = uniform_history(model, 60, 0, tried=4)
    assert_close(dts.fit(model, history, "nuts"), dts.fit(model, history))


@pytest.mark.slow
def test_singular_levels_and_thousands_of_untried_actions():
    model = dts.Model(dts.DiffusionPrior([np.eye(2)] * 2, [[1, 0], 0, 1]), dts.Gaussian(), 2000)
    history = dts.History([[1, 2], [1, -1], [2, 0]], [1500, 7, 1500], [3, 0, 5])
    nuts = dts.fit(model, history, "nuts")
    assert_close(nuts, dts.fit(model, history))
    assert dict(nuts.draws.theta.sizes) == {"chain": 4, "draw": 1000, "action": 2000, "feature": 2}
    assert nuts.sample(10, actions=[7]).theta.shape == (1, 10, 1, 2)
    with pytest.raises(dts.InputError, match="holds 4000"):
        nuts.sample(4001)


@pytest.mark.slow
def test_the_collapsed_model_and_auto_agree_with_the_full_program():
    model, history = problem("NL")
    full = dts.fit(model, history, dts.Nuts(target_ess=2000))
    assert_close(dts.fit(model, history, dts.Nuts(collapsed=True)), full, slack=0.03)
    assert_close(full, dts.fit(model, history), slack=0.03)


@pytest.mark.slow
def test_a_users_family_passes_through_program_fit_and_agent():
    model = dts.Model(problem("LL")[0].prior, Binomial(5), 6)
    history = uniform_history(model, 60, 0, tried=4)
    nuts = dts.fit(model, history, "nuts")
    assert_close(nuts, dts.fit(model, history))
    assert np.abs((dts.fit(model, history, "paper").mean() - nuts.mean()) / sd(nuts)).mean() < 0.5

    agent = dts.Agent(model, history=history)
    assert np.abs((agent.posterior.mean() - nuts.mean()) / sd(nuts)).mean() < 0.1
    with pytest.raises(dts.InputError, match=r"reward is 6, which Binomial\(trials=5\) cannot"):
        agent.update(np.ones(3), agent.select(np.ones(3)), 6)


@pytest.mark.slow
def test_a_missed_mode_is_no_reference():
    comparison = dts.compare(*two_modes(), ["auto"], reference=dts.Nuts(attempts=2))
    assert comparison.reference.diagnostics["r_hat"] > 1.1
    assert comparison.table.verdict.tolist() == ["no reference"]
    assert comparison.table.error.isna().all()
    with pytest.warns(dts.AccuracyWarning, match="NUTS has not converged: R-hat"):
        dts.fit(*two_modes(), dts.Nuts(attempts=1))


@pytest.mark.slow
def test_starts_stay_dispersed_under_very_sharp_data():
    model = two_modes()[0]
    model = dts.Model(dts.DiffusionPrior(model.prior.links, [1e-12, 1.0], 2), dts.Gaussian(1e-5), 3)
    with pytest.warns(dts.AccuracyWarning, match="NUTS has not converged: R-hat"):
        sides = dts.fit(model, two_modes()[1], dts.Nuts(attempts=1)).draws.psi[:, -1, 0, 0] > 0
    assert 0 < sides.sum() < 8


def test_stuck_or_divergent_chains_have_not_converged():
    good = np.random.default_rng(0).normal(size=(4, 1000, 2))
    assert not diagnose(good, 0).faults()
    assert diagnose(good, 1).faults() == ["1 transitions diverged"]
    assert diagnose(good[:, :1].repeat(1000, axis=1), 0).faults()


def test_a_problem_too_large_is_refused_with_the_way_round():
    model = dts.Model(problem("LL")[0].prior, dts.Gaussian(), 1000)
    history = dts.History(np.ones((1000, 3)), range(1000), np.ones(1000))
    with pytest.raises(dts.InputError, match=r"3,006 parameters.*limit is 1,500.*collapsed=True"):
        dts.compare(model, history, reference="nuts")
    with pytest.raises(dts.InputError, match="GiB"):
        dts.fit(model, None, dts.Nuts(draws=10**8))


@pytest.mark.slow
def test_refits_of_a_growing_history_compile_nothing_and_so_take_no_more_memory():
    compiled = []

    def listen(event, *_, **__):
        compiled.append("backend_compile" in event or "cache_retrieval" in event)

    model, history = problem("LL")
    columns = history.contexts, history.actions, history.rewards
    dts.fit(model, history, "nuts")
    jax.monitoring.register_event_duration_secs_listener(listen)
    for rounds in (41, 50, 59):
        dts.fit(model, dts.History(*(column[:rounds] for column in columns)), "nuts")
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not any(compiled)


def test_the_diagnostics_are_arvizs_and_need_only_its_statistics(monkeypatch):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 0.23 announces 1.0
        import arviz as az
    values = np.random.default_rng(0).normal(size=(4, 300, 3)).cumsum(1) % 5
    draws = xr.Dataset({"x": (("chain", "draw", "coordinate"), values)})
    tail = az.ess(draws, method="tail", prob=(0.05, 0.95))
    expected = az.rhat(draws).x.max(), az.ess(draws).x.min(), tail.x.min()
    monkeypatch.setitem(sys.modules, "arviz", None)  # as where it cannot write to the user's cache
    found = diagnose(values, 0)
    assert (found.r_hat, found.ess_bulk, found.ess_tail) == pytest.approx([*map(float, expected)])
    stuck = np.arange(4.0)[:, None, None] + np.zeros((4, 300, 1))
    assert diagnose(stuck, 0).r_hat > 2
