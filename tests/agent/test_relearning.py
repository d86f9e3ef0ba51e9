"""A learned prior follows an agent's data, and no other prior does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.agent import relearning

KEPT = Path(__file__).parents[1] / "formats"


def rounds(count, spread, family, seed=0, sigma=2.0):
    """Of 20 actions whose intercepts have this sd."""
    rng, own = np.random.default_rng(seed), np.random.default_rng(7).normal(size=20)
    x, actions = rng.normal(size=count), rng.integers(20, size=count)
    scores = spread * own[actions] + x / 2
    gaussian = isinstance(family, dts.Gaussian)
    rewards = rng.normal(50 + scores, sigma) if gaussian else rng.logistic(size=count) < scores
    return dts.History(np.column_stack([np.ones(count), x]), actions, rewards)


def together(*parts):
    names = "contexts", "actions", "rewards"
    return dts.History(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))


@pytest.mark.parametrize(
    ("family", "method"),
    [
        (dts.Gaussian(), "auto"),
        (dts.Gaussian(), dts.Method("ep")),
        (dts.Bernoulli(), "auto"),
        (dts.Bernoulli(), "paper"),
    ],
)
def test_it_reaches_the_prior_of_its_whole_log_also_through_a_file(family, method, tmp_path):
    pilot, later = rounds(200, 0, family, sigma=1.5), [rounds(n, 1, family, n) for n in (150, 3000)]
    agent = dts.Agent(dts.empirical_bayes(pilot, family, 20).model, method, history=pilot)
    first = agent.model
    for row in zip(later[0].contexts, later[0].actions, later[0].rewards, strict=True):
        agent.update(*row)
    assert agent.model is first  # its data have not doubled
    agent.save(tmp_path / "agent")
    loaded = dts.Agent.load(tmp_path / "agent")
    whole = dts.empirical_bayes(log := together(pilot, *later), family, 20).model
    for each in agent, loaded:
        each.update(later[1])
        assert_allclose(each.model.prior.covariances[0], whole.prior.covariances[0], atol=0.02)
        assert vars(each.model.reward) == pytest.approx(vars(whole.reward), rel=1e-3)
        assert_allclose(each.posterior.mean(), dts.fit(each.model, log, method).mean(), atol=2e-3)
    assert whole.prior.covariances[0][0, 0] > 5 * first.prior.covariances[0][0, 0]
    assert agent.select_many(log.contexts[:50]) == loaded.select_many(log.contexts[:50])


def test_a_prior_that_was_written_down_or_told_to_stay_is_never_changed(tmp_path):
    learned = dts.empirical_bayes(rounds(100, 1, dts.Gaussian()), actions=20).model
    written = dts.Model(
        dts.DiffusionPrior([np.eye(2)], learned.prior.covariances), learned.reward, 20
    )
    dts.Agent(learned, relearn=False).save(tmp_path / "still")
    dts.Agent(learned).save(tmp_path / "learning")
    loaded = (
        dts.Agent.load(tmp_path / "still"),
        dts.Agent.load(tmp_path / "learning", relearn=False),
    )
    for agent in dts.Agent(written), dts.Agent(learned, relearn=False), *loaded:
        model = agent.model
        agent.update(rounds(1000, 3, dts.Gaussian()))
        assert agent.model is model


def test_a_prior_from_a_long_log_outlasts_a_few_new_rows_and_relearning_is_amortised(monkeypatch):
    agent = dts.Agent(dts.empirical_bayes(rounds(100, 1, dts.Gaussian()), actions=20).model)
    searches, real = [], relearning.posterior_mode
    monkeypatch.setattr(relearning, "posterior_mode", lambda *a: searches.append(a[5]) or real(*a))
    log = rounds(1000, 1, dts.Gaussian(), 1)
    for row in zip(log.contexts, log.actions, log.rewards, strict=True):
        agent.update(*row)
    assert [tally.weight for tally in searches] == [200, 400, 800]


def test_the_noise_follows_what_is_not_forgotten():
    log = rounds(1000, 1, dts.Gaussian(), sigma=5)
    agent = dts.Agent(dts.empirical_bayes(log, actions=20).model, history=log)
    agent.forget(1e-6)
    agent.update(rounds(1000, 1, dts.Gaussian(), 1, sigma=0.5))
    assert agent.model.reward.sigma == pytest.approx(0.5, rel=0.07)


@pytest.mark.parametrize("estimate", ["posterior", "reml"])
def test_a_flat_pilot_does_not_keep_an_agent_from_finding_a_difference(estimate):
    pilot = dts.History(np.ones((300, 1)), [0, 1, 2] * 100, np.arange(300) < 15)
    learned = dts.empirical_bayes(pilot, dts.Bernoulli(), estimate=estimate)
    assert learned.on_boundary == (estimate == "reml")
    agent = dts.Agent(learned.model, history=pilot)
    agent.update(np.ones((3, 1)), [0, 1, 2], [0.04, 0.04, 0.08], weight=10_000)
    assert agent.propensities([1.0])[2] > 0.95


@pytest.mark.parametrize("name", ["clicks", "spend"])
def test_a_stuck_agent_of_format_2_keeps_its_prior_until_it_is_told_to_relearn(name):
    rng, arm = np.random.default_rng(0), np.arange(6000) % 3
    later = pd.DataFrame({"x": 2020 + rng.normal(size=6000)})
    rewards = rng.random(6000) < np.where(arm == 2, 0.3, 0.1)
    for relearn, share in (None, 1 / 3), (True, 1):
        agent = dts.Agent.load(KEPT / f"stuck-{name}-2.safetensors", relearn=relearn)
        agent.update(later, arm, rewards)
        assert agent.propensities({"x": 2020})[2] == pytest.approx(share, abs=0.02)
    assert name == "clicks" or agent.model.reward.sigma == pytest.approx(0.357, rel=0.05)
    with pytest.raises(dts.InputError, match="one linear link"):
        dts.Agent.load(KEPT / "agents-2" / "exact.safetensors", relearn=True)


def test_a_date_as_a_number_is_as_good_as_any_other(tmp_path):
    rng, tables = np.random.default_rng(0), []
    day, arm = rng.integers(7, size=2000), rng.choice(["a", "b"], 2000)
    frame = pd.DataFrame({"arm": arm, "y": np.where(arm == "a", 1, -1) * (day - 3)})
    frame["y"] += rng.normal(size=2000)
    for estimate in "posterior", "reml":
        for first in 0, 20240301:
            log = dts.read_log(frame.assign(x=first + day), action="arm", reward="y", context=["x"])
            model = dts.empirical_bayes(log, estimate=estimate).model
            dts.Agent(model, history=log).save(tmp_path / "agent")
            agent = dts.Agent.load(tmp_path / "agent")
            assert agent.select_many([{"x": first}, {"x": first + 6}] * 10) == ["b", "a"] * 10
            tables.append(agent.predict({"x": first + 1}))
            assert_allclose(agent.posterior.mean() @ [1, first + 1], tables[-1]["mean"], atol=1e-3)
        assert_allclose(*tables[-2:], atol=1e-4)


@pytest.mark.parametrize("ones", [0, 1])
def test_the_noise_is_right_after_a_column_that_was_constant_has_varied(ones):
    rng = np.random.default_rng(0)

    def log(count, most):
        quantity, x = rng.integers(1, most + 1, count), rng.normal(size=count)
        contexts = np.column_stack([quantity, *np.ones((ones, count)), x])
        return dts.History(contexts, rng.integers(3, size=count), rng.normal(10 * quantity + x))

    agent = dts.Agent(dts.empirical_bayes(first := log(100, 1)).model, history=first)
    agent.update(log(400, 3))
    assert agent.model.reward.sigma == pytest.approx(1, rel=4 / 1000**0.5)


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_the_first_noise_after_equal_rewards_is_heeded_at_once(size):
    agent = dts.Agent.start(["a", "b"], dts.Gaussian(), explore="thompson")
    agent.update([{}] * 128, ["a", "b"] * 64, np.zeros(128))
    agent.update({}, "a", size)
    assert agent.model.reward.sigma == pytest.approx(size / 129**0.5, rel=0.05)
    assert agent.propensities({})["b"] > 0.1


def test_rewards_with_no_noise_yet_do_not_make_it_certain():
    agent = dts.Agent.start(["a", "b"], dts.Gaussian())
    agent.update([{}] * 8, ["a", "b"] * 4, [5, 4] * 4)
    assert 0.1 < agent.model.reward.sigma < 0.5
