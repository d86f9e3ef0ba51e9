"""Under unbounded rewards, a learning agent gives every action a least number of tries."""

import copy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts


def settled(family=None, **settings):
    """In 3 tries, "silent" has only paid 0 and "noisy" little. "tried" has had 200."""
    agent = dts.Agent.start(
        ["best", "silent", "noisy", "tried"], family or dts.Gaussian(), **settings
    )
    actions = ["best"] * 3000 + ["silent", "noisy"] * 3 + ["tried"] * 200
    rewards = [49, 51] * 1500 + [0, 0, 0, 1, 0, 2] + [0] * 200
    agent.update([{}] * len(actions), actions, rewards)
    return agent


@pytest.mark.parametrize("explore", ["optimistic", "thompson"])
def test_every_way_of_choosing_agrees_with_the_propensities(explore, tmp_path):
    agent = settled(explore=explore)
    for eligible, expected in (None, [0.9, 0.05, 0.05, 0]), (["best", "noisy"], [0.9, 0, 0.1, 0]):
        assert_allclose(agent.propensities({}, eligible), expected, atol=1e-3)
        assert_allclose(agent.propensities_many([{}], eligible=eligible), [expected], atol=1e-3)
        ranked = [agent.top_k({}, 2, eligible) for _ in range(600)]
        assert all(len(set(two)) == 2 and "best" in two for two in ranked)
        single = [agent.select({}, eligible) for _ in range(600)]
        for chosen in agent.select_many([{}] * 600, eligible), single, [r[0] for r in ranked]:
            shares = [chosen.count(action) / 600 for action in agent.model.actions]
            assert_allclose(shares, expected, atol=4 * (0.09 / 600) ** 0.5)
    for _ in range(5):
        agent.update({}, "noisy", 1)
        agent.save(tmp_path / "agent")
        assert dts.Agent.load(tmp_path / "agent").select_many([{}] * 99) == agent.select_many(
            [{}] * 99
        )
    assert agent.propensities({})["noisy"] > 0.04  # 8 tries, where 8.03 are due
    agent.update({}, "noisy", 1)
    assert_allclose(agent.propensities({}), [0.9, 0.1, 0, 0], atol=1e-3)


def test_counts_have_it_too():
    found = settled(dts.Poisson(), explore="thompson").propensities({})
    assert_allclose(found, [0.9, 0.05, 0.05, 0], atol=0.005)


def test_it_follows_the_actions_and_is_capped_among_many():
    agent = settled()
    agent.remove_actions(["silent", "noisy"])
    assert agent.propensities({})["best"] > 0.999
    agent.add_actions(range(98))
    agent.update([{}] * 196, [*range(98)] * 2, np.zeros(196))
    assert agent.propensities({})["best"] == pytest.approx(0.98, abs=1e-3)


def test_there_is_none_under_clicks_or_a_prior_that_does_not_change(tmp_path):
    clicks = dts.Agent.start(2, dts.Bernoulli())
    clicks.update([{}] * 4, [0, 0, 1, 1], [1, 0, 1, 0], [90_000, 10_000, 20, 180])
    assert clicks.propensities({})[0] > 0.999
    settled().save(tmp_path / "agent")
    assert dts.Agent.load(tmp_path / "agent", relearn=False).propensities({})["best"] > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_a_jackpot_beside_a_flat_action(seed):
    rng, agent = np.random.default_rng(seed), dts.Agent.start(2, dts.Gaussian(), seed=seed)
    for _ in range(150):
        chosen = np.array(agent.select_many([{}] * 40))
        rewards = np.where(chosen, 50 * (rng.random(40) < 0.06), rng.normal(1, 0.1, 40))
        agent.update([{}] * 40, chosen, rewards)
    assert agent.propensities({})[1] > 0.9


def test_a_locked_agent_of_format_3_chooses_as_before_until_it_relearns(tmp_path):
    """It has had 1 ± 0.1 from "flat" 1,000 times, and nothing from "jackpot" 3 times."""
    dts.Agent.load(Path(__file__).parents[1] / "formats" / "locked-3.safetensors").save(
        tmp_path / "again"
    )
    agent, rng = dts.Agent.load(tmp_path / "again"), np.random.default_rng(0)
    assert agent.rounds == 1003 and agent.propensities({})["flat"] > 0.999
    doubled = copy.copy(agent)
    doubled.update([{}] * 1003, ["flat"] * 1003, rng.normal(1, 0.1, 1003))
    assert doubled.model.reward.sigma == pytest.approx(0.1, rel=0.05)
    assert doubled.propensities({})["jackpot"] == pytest.approx(0.2 / 2**0.5, abs=1e-3)
    agent.update({}, "jackpot", 50)
    assert agent.propensities({})["jackpot"] > 0.5
