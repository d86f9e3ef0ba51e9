import dataclasses
import logging
import types

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import stats

import pp_dts as dts
from pp_dts import progress
from pp_dts.model.observing import observe
from pp_dts.model.problems import uniform_history
from pp_dts.reference import choose, parallel
from pp_dts.reference.collapse import collapse
from pp_dts.reference.diagnostics import EXAMINED, agreement, diagnose
from pp_dts.reference.frame import prior_frame
from pp_dts.reference.moves import evaluate, move
from tests.cases.two_modes import log_evidence as by_quadrature
from tests.examples import assert_close, problem, two_modes
from tests.oracles import log_evidence

QUICK = dts.Smc(particles=512)


@pytest.mark.parametrize("rounds", [7, 60])
def test_the_collapsed_density_is_the_programs_whatever_the_stand_ins(rounds):
    model, history = problem("NP", rounds=rounds)
    rng, data = np.random.default_rng(0), observe(model, history)
    with jax.enable_x64(True):
        collapsed, to = collapse(model, data, (rng.random(rounds), rng.normal(size=rounds)))
        seen = np.arange(3) < to.seen[:-1, None]
        assert seen.sum() == np.minimum(np.unique_counts(data.actions).counts, 3).sum()

        noise, u = rng.normal(size=(2, 1, 3)), rng.normal(size=seen.shape)
        own = np.resize(u[seen], (collapsed.own_size, 1))
        state = evaluate(collapsed, noise, own)
        ours = collapsed.constant + state.factors.sum() + stats.norm.logpdf(noise).sum()
        ours += stats.norm.logpdf(u).sum() - np.linalg.slogdet(to.root[:-1])[1].sum()

        theta = np.tile(state.centre[0], (6, 1))
        theta[to.tried] = (to.gain @ theta[0] + to.offset)[:-1] + (to.root[:-1] @ u[..., None])[
            ..., 0
        ]
        sites = {"psi_1": state.psi[0, 0], "psi_2": state.psi[1, 0], "theta": theta}
        program = log_density(dts.program, (model, history), {}, sites)[0]
    untried = 3 * (6 - len(to.tried)) * stats.norm.logpdf(0)
    assert float(ours) + untried == pytest.approx(float(program), rel=1e-10)


@pytest.mark.slow
def test_every_reference_agrees_with_nuts_on_the_plain_program(monkeypatch):
    model, history = problem("NN", rounds=12)  # so that some directions are unseen
    plain = dts.fit(model, history, "nuts")
    assert_close(plain, dts.fit(model, history, dts.Nuts(collapsed=True)), slack=0.05)
    guided = dts.fit(model, history, QUICK)
    assert_close(plain, guided, slack=0.05)

    # Nothing rests on what is borrowed from EP.
    monkeypatch.setattr("pp_dts.fitting.ep_sites", lambda *_: (np.zeros(12), np.zeros(12)))
    unguided = dts.fit(model, history, QUICK)
    assert_close(plain, unguided, slack=0.05)
    error = np.hypot(unguided.log_evidence_se, guided.log_evidence_se)
    assert abs(unguided.log_evidence - guided.log_evidence) < 4 * error


@pytest.mark.parametrize(
    "variances",
    [(1, 1, 1), (1e-10, 1e-6, 1e4), (1e4, [1e-8, 1, 1e4], 1), ([1, 0, 2], 0, 1), (0, 1, 1)],
)
@pytest.mark.slow
def test_on_linear_gaussian_problems_moments_and_evidence_match_the_closed_form(variances):
    links = [dts.Affine(link.matrix, 0.5) for link in problem("LL")[0].prior.links]
    model = dts.Model(dts.DiffusionPrior(links, variances), dts.Gaussian(0.7), 6)
    drawn = dts.draw_problem(model, 60, tried=4)
    exact, cheapest, smc = (dts.fit(model, drawn.history, m) for m in ("exact", "reference", QUICK))
    assert (cheapest.method, cheapest.log_evidence) == ("nuts", None)
    assert "cheapest" in cheapest.why
    assert_close(cheapest, exact)
    assert_close(smc, exact)
    known = log_evidence(model, drawn.history)
    assert exact.log_evidence == pytest.approx(known, abs=1e-6)
    assert abs(smc.log_evidence - known) < 4 * smc.log_evidence_se < 0.4
    for seed in range(4):  # the way back is the noisier
        low, high = smc.evidence_bounds(drawn.psi, drawn.theta, seed)
        assert low - smc.log_evidence_se < known < high + smc.log_evidence_se
        assert high - low < 1


def test_two_modes_get_their_weights_and_evidence():
    truth = dts.fit(*two_modes(), "reference")
    grid = np.linspace(-4, 4, 4001)
    density = np.exp(-(grid**2) / 2 - (grid**2 + 0.3 * grid - 2) ** 2 / (0.05 + 0.3**2 / 4))
    assert (truth.method, truth.converged) == ("smc", True)
    weight = density[grid > 0].sum() / density.sum()
    assert (truth.draws.psi[..., 0, 0] > 0).mean() == pytest.approx(weight, abs=0.03)
    assert truth.log_evidence == pytest.approx(by_quadrature(0.3, 0.3, 2.0), abs=0.1)

    with pytest.raises(dts.InputError, match=r"shapes \(1, 2\) and \(3, 2\)"):
        truth.evidence_bounds(np.zeros(2), np.zeros((3, 2)))


@pytest.mark.slow
def test_the_bounds_are_far_apart_where_every_run_missed_the_true_mode():
    def needle(psi):
        return 10 * jax.nn.sigmoid(50 * (psi - 5))  # flat but for a step that no particle reaches

    model = dts.Model(dts.DiffusionPrior([needle], [0.0, 1.0], dim=1), dts.Gaussian(), 1)
    blind = dts.fit(model, dts.History([[1.0]], [0], [10.0]), QUICK)
    low, high = blind.evidence_bounds([[5.2]], [[10.0]])
    assert high - low > 10


@pytest.mark.slow
def test_runs_that_disagree_give_no_verdict():
    model, history = two_modes()
    hasty = dts.Smc(particles=32, effort=0.01, attempts=1)
    with pytest.warns(dts.AccuracyWarning, match="SMC has not converged: R-hat.*log evidence"):
        truth = dts.fit(model, history, hasty)
    table = dts.compare(model, history, ["auto"], reference=truth).table
    assert table.verdict.tolist() == ["no reference"]
    assert table.error.isna().all()


def test_reference_goes_on_to_smc_where_nuts_fails(monkeypatch):
    monkeypatch.setattr(choose, "FIRST", dataclasses.replace(choose.FIRST, draws=10, attempts=1))
    truth = dts.fit(*problem("LL"), "reference")
    assert (truth.method, truth.converged) == ("smc", True)
    assert "NUTS did not converge" in truth.why


@pytest.mark.slow
def test_a_million_actions_need_no_array_over_all_of_them():
    small, history = problem("LN")
    model, asked = dts.Model(small.prior, small.reward, 10**6), [2, 999_999, 2]
    truth, auto = dts.fit(model, history, "reference"), dts.fit(model, history)
    theta = truth.sample(4000, actions=asked).theta.values[0]
    sd = np.sqrt(np.diagonal(auto.covariance(asked), 0, 1, 2))
    assert np.array_equal(theta[:, 0], theta[:, 2])
    apart = [truth.sample(4000, actions=[one]).theta.values[0, :, 0] for one in (999_999, 99)]
    assert np.array_equal(apart[0], theta[:, 1])
    assert np.var(apart[0] - apart[1]) == pytest.approx(2, rel=0.1)
    assert np.abs((truth.mean(asked) - auto.mean(asked)) / sd).max() < 0.1
    assert np.abs(theta.std(0) / sd - 1).max() < 0.1
    with pytest.raises(dts.InputError, match=r"actions=\[...\]"):
        truth.chains()
    comparison = dts.compare(model, history, reference=truth)
    assert comparison.table.verdict.tolist() == ["differs", "agrees"]
    assert set(history.actions) < set(comparison.scored)


@pytest.mark.slow
def test_rows_left_out_of_the_annealing_are_weighed_in_at_the_end():
    prior = dts.DiffusionPrior([np.eye(1)], [0.0, 1e4])
    contexts = np.append(np.full(250, 1.0), np.linspace(-0.03, 0.03, 6))[:, None]
    contexts[:250] *= np.linspace(1e-7, 2e-7, 250)[
        :, None
    ]  # these say almost nothing, and each has probability a half
    model, history = (
        dts.Model(prior, dts.Bernoulli(), 1),
        dts.History(contexts, [0] * 256, [1] * 256),
    )
    truth = dts.fit(model, history, QUICK)
    grid = np.linspace(-600, 600, 12_001)
    density = np.exp(-np.logaddexp(0, -contexts * grid).sum(0)) * stats.norm.pdf(grid, scale=100)
    (schedule,) = truth._runs.backwards[0].args
    assert len({id(stage) for stage, _ in schedule}) == 3
    assert abs(truth.log_evidence - np.log(density.sum() * 0.1)) < 4 * truth.log_evidence_se < 0.2


def test_each_action_is_judged_by_its_own_rows_when_most_have_nothing_to_move():
    model = dts.Model(dts.DiffusionPrior([np.eye(2)], [[1, 0], 1]), dts.Bernoulli(), 101)
    data = observe(model, dts.History([[0, 1]] * 100 + [[50, 0]], range(101), [1] * 101))
    with jax.enable_x64(True):
        whole = collapse(model, data, (np.zeros(101), np.zeros(101)))[0]
        part = dataclasses.replace(
            whole, remainder=whole.remainder.only(whole.remainder.powers > 0)[0]
        )
        sign = np.sign(part.remainder.loads[0])
        state = evaluate(part, np.zeros((1, 200, 2)), np.full((part.own_size, 200), sign))
        for seed in range(10):
            state = jax.jit(move)(part, prior_frame(model.prior), state, np.ones(4), 0.0, 1, seed)[
                0
            ]
    assert -0.2 < (sign * np.asarray(state.own[0])).min() < 0.2  # the click is a wall at zero


@pytest.mark.slow
def test_smc_is_calibrated_and_a_planted_fault_is_caught(monkeypatch):
    model = problem("NL")[0]
    cheap = dts.Smc(particles=512, runs=2, attempts=1)

    def rank(seed):
        """Of the true centre among 39 draws, by the distance from their mean."""
        drawn = dts.draw_problem(model, 60, seed)
        draws = dts.fit(model, drawn.history, cheap, seed).sample(39, seed).centre[0]
        centres = np.vstack([drawn.centre, draws])
        distances = (stats.zscore(centres) ** 2).sum(1)
        return (distances < distances[0]).sum()

    def counted_twice(*arguments):
        whole, to = collapse(*arguments)
        rows = 2**0.5 * whole.rows
        return dataclasses.replace(whole, rows=rows, targets=2**0.5 * whole.targets), to

    error = 40 / np.sqrt(12 * 60)
    with pytest.warns(dts.AccuracyWarning):  # two runs often disagree
        honest = np.mean([rank(seed) for seed in range(60)])
        monkeypatch.setattr(choose, "collapse", counted_twice)
        faulty = np.mean([rank(seed) for seed in range(60)])
    assert abs(honest - 19.5) < 3 * error < faulty - 19.5


def test_one_bad_coordinate_or_run_among_many_is_found():
    values = np.random.default_rng(0).normal(size=(8, 512, EXAMINED + 1))
    assert not agreement(values[..., :50]).faults()
    for fault in (lambda x: x + 1, lambda x: 0.2 * x):
        spoilt = values.copy()
        spoilt[0, :, 7] = fault(spoilt[0, :, 7])
        assert agreement(spoilt[..., :50]).faults()
    assert diagnose(spoilt[:2], 0).r_hat > 1.1


def test_a_long_run_reports_its_progress_and_a_short_one_is_silent(caplog, monkeypatch):
    model = problem("LL")[0]
    history = uniform_history(model, 60, 0, tried=4)
    for interval, expected in ((1e9, ""), (0.0, "SMC, attempt 1: run 8 of 8, about ")):
        monkeypatch.setattr(progress, "INTERVAL", interval)
        with caplog.at_level(logging.WARNING, "pp_dts"):
            dts.fit(model, history, QUICK)
        assert expected in caplog.text if expected else not caplog.text


def test_the_time_left_follows_the_pace_since_the_first_report(caplog, monkeypatch):
    clock = types.SimpleNamespace(monotonic=iter([50.0, 60.0, 350.0]).__next__)
    monkeypatch.setattr(parallel, "time", clock)
    monkeypatch.setattr(progress, "INTERVAL", 0.0)
    report = parallel.countdown()
    with caplog.at_level(logging.WARNING, "pp_dts"):
        for done in (0.1, 0.2, 0.4):
            report("work", done)
    lines = [message.partition(" (")[0] for message in caplog.messages]
    assert lines == ["work", "work, about 80 s left", "work, about 10 min left"]


@pytest.mark.parametrize(
    "settings", [{"runs": 1}, {"particles": 5}, {"effort": 0}, {"attempts": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(dts.InputError, match=next(iter(settings))):
        dts.Smc(**settings)
