import copy

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.inference.online.ledger import SPARE
from tests.examples import problem

MODEL, HISTORY = problem("LL")
X = np.array([0.3, -0.5, 1.0])


def choices(agent):
    return [agent.select(X) for _ in range(30)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.update(X, 6, 1.0), "action is 6, an unknown action"),
        (lambda a: a.update(X, 0, np.nan), "reward holds nan"),
        (lambda a: a.update(np.ones((6, 3)), 0, 1.0), "chosen action's own row"),
        (lambda a: a.update([X, X], [0, 9], [1, 1]), "actions at row 1 is 9"),
        (lambda a: a.select(X[:2]), r"shape \(3,\), or \(6, 3\)"),
        (lambda a: a.select(X, eligible=[]), "eligible is empty"),
        (lambda a: a.select(X, eligible=[7]), "eligible at row 0 is 7"),
        (lambda a: a.select(X, eligible=[True] * 6), "not a mask"),
        (lambda a: a.top_k(X, 3, eligible=[0, 1]), "only 2 actions are eligible"),
        (lambda a: a.add_actions(["new", 3]), "3 is an action already"),
        (lambda a: a.update(X, 0, 1.0, weight=-1), "weight holds -1; a weight cannot"),
        (lambda a: a.update([X, X], [0, 1], [1, 1], [1, 2, 3]), r"shape \(2,\), not \(3,\)"),
        (lambda a: a.forget(1.5), "factor must be one number from 0 to 1"),
        (lambda a: a.remove_actions([0, 9]), "labels at row 1 is 9"),
        (lambda a: a.remove_actions(range(6)), "one action at least"),
        (lambda a: a.remove_actions(3), "must be a sequence of labels"),
        (lambda a: dts.Agent(problem("LN")[0], "paper", keep=9), "keep cannot bound"),
        (lambda a: dts.Agent(MODEL, "nuts"), "not 'nuts'"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    agent, twin = (dts.Agent(MODEL, history=HISTORY) for _ in range(2))
    with pytest.raises(dts.InputError, match=message):
        call(agent)
    assert agent.rounds == len(HISTORY)
    assert choices(agent) == choices(twin)


def test_looking_does_not_change_later_choices():
    agent, twin = (dts.Agent(MODEL, history=HISTORY) for _ in range(2))
    agent.propensities(X, eligible=[0, 5])
    agent.posterior.sample(3)
    assert choices(copy.deepcopy(agent)) == choices(agent) == choices(twin)
    assert choices(dts.Agent(MODEL, seed=1)) != choices(dts.Agent(MODEL, seed=2))


def test_batched_late_and_shuffled_updates_give_one_posterior():
    agent, order = dts.Agent(MODEL), np.random.default_rng(0).permutation(60)
    columns = HISTORY.contexts[order], HISTORY.actions[order], HISTORY.rewards[order]
    for row in list(zip(*columns, strict=True))[:20]:
        agent.update(*row)
    agent.update(*(column[20:] for column in columns))
    assert_allclose(agent.posterior.mean(), dts.fit(MODEL, HISTORY).mean(), atol=1e-10)


def test_added_actions_start_from_the_learned_centre():
    agent = dts.Agent(MODEL, history=HISTORY)
    agent.add_actions(["6", 70, "new"])
    assert_allclose(agent.posterior.mean(["new"]), agent.posterior.mean([5]))
    assert agent.select(X, eligible={"6"}) == "6"
    agent.update(X, "new", 100.0)
    assert agent.select(X) == agent.top_k(np.tile(X, (9, 1)), 2)[0] == "new"

    wider = dts.Model(MODEL.prior, MODEL.reward, [*range(6), "6", 70, "new"])
    longer = dts.History([*HISTORY.contexts, X], [*HISTORY.actions, "new"], [*HISTORY.rewards, 100])
    assert_allclose(agent.posterior.mean(), dts.fit(wider, longer).mean(), atol=1e-10)


def test_one_parameter_shared_by_all_actions_is_bayesian_linear_regression():
    model = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, [0, 0, 1]), dts.Gaussian(), 6)
    mean = dts.Agent(model, history=HISTORY).posterior.mean()
    x, y = HISTORY.contexts, HISTORY.rewards
    assert_allclose(mean, np.tile(np.linalg.solve(np.eye(3) + x.T @ x, x.T @ y), (6, 1)))


@pytest.mark.parametrize("setting", ["LL", "LN", "LP"])
@pytest.mark.parametrize("method", ["fast", "paper"])
@pytest.mark.filterwarnings("ignore:EP is outside")
def test_an_agent_under_linear_links_never_calls_jax(setting, method, tmp_path):
    model, history = problem(setting)
    with jax.no_execution(True), jax.no_tracing(True):
        agent = dts.Agent(
            dts.Model(copy.copy(model.prior), model.reward, 6), method, history=history
        )
        for _ in range(70):
            agent.update(X, agent.select(X), agent.rounds % 2)
        agent.add_actions(["new"])
        agent.forget(0.9)
        agent.save(tmp_path / "agent")
        assert len(dts.Agent.load(tmp_path / "agent").propensities(X)) == 7
        assert agent.posterior.mean().shape == (7, 3)
        assert agent.posterior.sample(3).theta.shape == (1, 3, 7, 3)
        with pytest.raises(RuntimeError):
            jax.jit(lambda x: x + 1)(1.0)


@pytest.mark.slow
def test_a_growing_history_does_not_grow_the_state():
    agent = dts.Agent(MODEL)
    for _ in range(9000):
        agent.update(X, agent.select(X), 1.0)
    assert agent._engine().belief.ledger.used <= 1 + 6 * (3 + SPARE)
    assert len(agent._record.memory(0).fixed.actions) <= 6 * 3
    assert len(agent._record.memory(0).unsettled.rewards) < 4096


def test_a_family_whose_mean_falls_with_the_score_is_refused():
    class Waiting(dts.RewardFamily):
        def distribution(self, score):
            return dist.Exponential(jax.numpy.exp(score))

    with pytest.raises(dts.InputError, match="must rise with the score"):
        dts.Agent(dts.Model(MODEL.prior, Waiting(), 6))


def test_contexts_too_large_for_precise_choices_warn():
    with pytest.warns(dts.AccuracyWarning, match="Rescale the contexts"):
        dts.Agent(MODEL).update([1.7e9, 1, 1], 0, 1.0)


def test_a_frame_of_contexts_is_matched_to_the_actions_by_its_index():
    prior = dts.DiffusionPrior([dts.Affine(np.zeros((2, 2)), 1.0)], [0.0, 1.0])  # θ = (1, 1)
    agent = dts.Agent(dts.Model(prior, dts.Gaussian(), ["red", "green", "blue"]))
    rows = [[0, 0], [0, 0], [9, 0]]
    assert agent.select(pd.DataFrame(rows)) == "blue"
    assert agent.select(pd.DataFrame(rows, ["green", "blue", "red"])) == "red"
    assert agent.select(pd.DataFrame(rows, pd.RangeIndex(5, 8))) == "blue"
    counted = dts.Agent(dts.Model(prior, dts.Gaussian(), 3))
    assert counted.select(pd.DataFrame(rows).iloc[::-1]) == 2
    for index, message in ((["red"] * 3, "two actions alike"), ([5, 9, 2], "index at row 0 is 5")):
        with pytest.raises(dts.InputError, match=message):
            agent.select(pd.DataFrame(rows, index))


@pytest.mark.parametrize("setting", ["LL", "LN", "NL"])
def test_removed_actions_are_never_chosen_and_what_they_taught_stays(setting):
    model, history = problem(setting)
    agent = dts.Agent(model, history=history)
    before, gone = agent.posterior.mean(), np.unique(history.actions)[:3].tolist()
    left = [label for label in range(6) if label not in gone]
    agent.remove_actions(gone)
    assert list(agent.model.actions) == left
    assert_allclose(agent.posterior.mean(), before[left], atol=1e-9)
    assert set(choices(agent)) <= set(left)
    with pytest.raises(dts.InputError, match="unknown action"):
        agent.update(X, gone[0], 1)
    agent.add_actions(gone[:1])
    assert_allclose(agent.posterior.mean(gone[:1]), before[[5]], atol=1e-9)


def test_a_change_to_the_reward_family_cannot_reach_an_agent():
    family = dts.Gaussian(2.0)
    model = dts.Model(MODEL.prior, family, 6)
    family.sigma = 9.0
    for held in (model, dts.Agent(model).model, copy.deepcopy(model)):
        with pytest.raises(AttributeError, match="Make another Model"):
            held.reward.sigma = 5.0
        assert held.reward.sigma == 2


@pytest.mark.parametrize("setting", ["LL", "LN"])
def test_a_weight_too_small_for_compiled_code_counts_as_zero(setting):
    model, history = problem(setting, rounds=14)
    agent = dts.Agent(model, history=history)
    before = agent.posterior.mean()
    agent.update(np.ones(3), 0, 1.0, weight=1e-310)
    assert agent.rounds == 15
    assert np.array_equal(agent.posterior.mean(), before)


def test_a_subclass_sees_only_the_updates_that_it_is_given():
    class Counting(dts.Agent):
        def update(self, *row):
            self.seen.append(row)
            super().update(*row)

    agent = Counting(problem("LL")[0], history=problem("LL")[1])
    agent.seen = []
    agent.update(np.ones(3), 0, 1.0)
    assert (len(agent.seen), agent.rounds) == (1, 61)
