"""A fault on either side of the proof stops the verdict."""

import dataclasses

import jax
import numpy as np
import pytest

import pp_dts as dts
from pp_dts.checks import closed_form
from pp_dts.fitting import fit_quietly
from pp_dts.model import by_group, draws, program
from pp_dts.model.observing import observe
from pp_dts.reference import choose, grouped, moves, nuts, posterior
from pp_dts.reference.chains import run_chain
from pp_dts.reference.collapse import collapse
from tests.examples import problem

SMC = dts.Smc(particles=512)
COLLAPSED = dts.Nuts(collapsed=True)
# The proof needs no convergence.
SHORT_SMC = dts.Smc(particles=512, runs=2, attempts=1)
SHORT_NUTS = dts.Nuts(collapsed=True, chains=2, draws=100, attempts=1)


def assert_no_verdict(model, history, reference):
    table = dts.compare(model, history, ["fast"], reference=reference).table
    assert table.verdict[0] == "no reference"
    assert "not the program's" in table.reason[0]


@pytest.mark.parametrize(
    "reference", [SHORT_SMC, SHORT_NUTS, "exact"], ids=["smc", "nuts", "exact"]
)
@pytest.mark.parametrize("site", ["theta", "psi_2"])
@pytest.mark.slow
def test_a_fault_in_the_program(reference, site, monkeypatch):
    honest = program.gaussian

    def shifted(name, mean, *others):
        return honest(name, mean + 0.02 * (name == site), *others)

    monkeypatch.setattr(program, "gaussian", shifted)
    assert_no_verdict(*problem("LL"), reference)


@pytest.mark.parametrize("reference", [SHORT_SMC, SHORT_NUTS], ids=["smc", "nuts"])
@pytest.mark.parametrize("part", ["evidence", "rewards", "unseen"])
@pytest.mark.slow
def test_a_fault_in_the_collapsed_model(reference, part, monkeypatch):
    def faulty(*arguments):
        whole, to = collapse(*arguments)
        if part == "evidence":
            return dataclasses.replace(whole, targets=whole.targets + 0.02), to
        if part == "rewards":
            rest = dataclasses.replace(whole.remainder, powers=1.02 * whole.remainder.powers)
            return dataclasses.replace(whole, remainder=rest), to
        to.root[-1] *= 1.02  # of the untried actions, which no sampler moves
        return whole, to

    monkeypatch.setattr(choose, "collapse", faulty)
    assert_no_verdict(*problem("LN"), reference)


@pytest.mark.parametrize("part", ["values", "log_density"])
@pytest.mark.parametrize("collapsed", [False, True])
@pytest.mark.slow
def test_a_fault_in_what_the_chains_keep(collapsed, part, monkeypatch):
    def faulty(*arguments):
        chain = run_chain(*arguments)
        return chain._replace(**{part: 1.02 * getattr(chain, part)})

    monkeypatch.setattr(nuts, "run_chain", faulty)
    with pytest.warns(dts.AccuracyWarning, match="not the program's.*will not help"):
        dts.fit(*problem("LL"), dataclasses.replace(SHORT_NUTS, collapsed=collapsed))


def test_a_fault_in_what_smc_keeps(monkeypatch):
    honest = moves.State.flattened

    def shifted(*arguments):
        values, log_density = honest(*arguments)
        return values + 0.02, log_density

    monkeypatch.setattr(moves.State, "flattened", shifted)
    assert_no_verdict(*problem("LL"), SHORT_SMC)


def shift(monkeypatch, module, name):
    """Move one variable, in every Dataset that a module makes."""

    def shifted(*arguments, **named):
        found = draws.dataset(*arguments, **named)
        return found.assign({name: found[name] + 0.1})

    monkeypatch.setattr(module, "dataset", shifted)


@pytest.mark.parametrize("name", ["theta", "centre", "psi"])
def test_a_fault_in_the_last_step_to_the_user(name, monkeypatch):
    shift(monkeypatch, posterior, name)
    assert_no_verdict(*problem("LL"), SHORT_SMC)


def test_a_fault_in_a_direction_that_a_singular_covariance_fixes(monkeypatch):
    model, history = problem("LL")
    model = dts.Model(dts.DiffusionPrior(model.prior.links, [0, 1, 1]), model.reward, 6)
    shift(monkeypatch, posterior, "theta")
    assert_no_verdict(model, history, SHORT_SMC)


@pytest.mark.parametrize("rounds", [0, 10])
@pytest.mark.parametrize("module", [by_group, grouped], ids=["joined", "untried"])
def test_a_fault_in_the_draws_of_groups(module, rounds, monkeypatch):
    model, history = problem("LL")
    model = dts.Model(model.prior, model.reward, 6, list("abbacc"))
    history = dts.History(history.contexts[:rounds], np.full(rounds, 3), history.rewards[:rounds])
    shift(monkeypatch, module, "theta")
    assert_no_verdict(model, history, SHORT_SMC)


@pytest.mark.slow
def test_groups_are_proved_in_any_order_and_one_group_is_all():
    model, history = problem("LL")

    def fitted(groups, rows):
        columns = history.contexts, history.actions, history.rewards
        some = dts.History(*(column[rows] for column in columns))
        return fit_quietly(dts.Model(model.prior, model.reward, 6, groups), some, SHORT_SMC, 0)

    assert fitted(list("abcbaa"), history.actions == 3).diagnostics["program_gap"] < 1e-9
    assert fitted(list("abcbca"), history.actions > 1).diagnostics["program_gap"] < 1e-9
    assert fitted(["a"] * 6, slice(None)).draws.equals(fitted("all", slice(None)).draws)


def test_a_group_with_no_data_compiles_nothing_for_a_new_number_of_draws():
    compiled = []

    def listen(event, *_, **__):
        compiled.append("backend_compile" in event or "cache_retrieval" in event)

    model = problem("LL")[0]
    truth = dts.fit(dts.Model(model.prior, model.reward, 6, "each"), None, "reference")
    jax.monitoring.register_event_duration_secs_listener(listen)
    sizes = [truth.sample(count).sizes["draw"] for count in (7, 300, 1001)]
    jax.monitoring.unregister_event_duration_listener(listen)
    assert sizes == [7, 300, 1001]
    assert not any(compiled)


@pytest.mark.parametrize("method", ["reference", SMC], ids=["reference", "smc"])
def test_every_run_runs_the_program(method, monkeypatch):
    assert dts.fit(*problem("LL"), method).diagnostics["program_gap"] < 1e-9
    monkeypatch.setattr(program, "program", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dts.fit(*problem("LL"), method)


@pytest.mark.parametrize("setting", ["LL", "LN"])
@pytest.mark.slow
def test_singular_covariances_weights_and_equal_rows_pass(setting):
    model, history = problem(setting)
    variances = [np.outer([1, 2, 0], [1, 2, 0]), [0, 1e-4, 1], np.ones((3, 3))]
    model = dts.Model(dts.DiffusionPrior(model.prior.links, variances), model.reward, 6)
    rows, weights = np.arange(60) % 45, np.arange(60) % 4 / 2
    history = dts.History(
        *(c[rows] for c in (history.contexts, history.actions, history.rewards)), weights
    )
    for reference in (SMC, COLLAPSED, "exact")[: 2 + (setting == "LL")]:
        assert (
            dts.compare(model, history, ["fast"], reference=reference).table.verdict[0] == "agrees"
        )


@pytest.mark.parametrize("groups", ["all", "each"])
@pytest.mark.parametrize("name", ["theta", "centre", "psi"])
def test_a_fault_in_the_draws_of_a_closed_form(name, groups, monkeypatch):
    model, history = problem("LL")
    model = dts.Model(model.prior, model.reward, model.actions, groups)
    data, exact = observe(model, history), dts.fit(model, history, "exact")
    assert not closed_form.faults_of(exact, model, data)
    draws = dts.Posterior.sample

    def shifted(*given):
        found = draws(*given)
        return found.assign({name: found[name] + 1})

    monkeypatch.setattr(dts.Posterior, "sample", shifted)
    assert closed_form.faults_of(exact, model, data)
