"""`evaluate` on agents, as they stand and as they learn."""

import copy

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from tests.cases.trials import ACTIONS, THETA, Kind, read, rounds, simulated

KIND = Kind(rows=6000, bias=0.3)
LOG = read(simulated(KIND, 0)[0])
MODEL = dts.Model(dts.DiffusionPrior([np.eye(3)], [0.25, 1.0]), dts.Gaussian(), ACTIONS)


def test_an_agent_is_judged_as_it_stands_and_is_left_unchanged():
    agent = dts.Agent(MODEL, history=LOG[:60])
    twin, result = copy.copy(agent), dts.evaluate(agent, LOG[60:3000], seed=1)
    contexts, means, _ = rounds(KIND, 20_000, np.random.default_rng(5))
    chosen = twin.select_many(contexts)
    assert agent.select_many(contexts) == chosen
    truth = means[np.arange(len(means)), chosen].mean()
    assert (np.abs(result.table.value - truth) < 3.5 * result.table.value_se).tolist() == [
        0,
        1,
        1,
        1,
    ]
    assert result.verdict == "better"


@pytest.mark.slow
def test_replay_earns_what_a_learning_agent_would():
    agent = dts.Agent(MODEL)
    result = dts.evaluate(agent, LOG, replay=True)
    assert agent.rounds == 0
    assert result.replayed == pytest.approx(len(LOG) * LOG.propensities.min(), rel=0.2)

    world = dts.Environment(MODEL, pool=LOG.contexts, parameters=THETA)
    regret = dts.simulate(world, ["auto"], result.replayed, 10).table.regret[0] / result.replayed
    value, error = result.table.loc["replay", ["value", "value_se"]]
    assert abs(value - ((LOG.contexts @ THETA.T).max(1).mean() - regret)) < 3.5 * error
    assert result.table.low["replay"] > result.table.high["dr"]
    assert result.verdict == "better"


@pytest.mark.parametrize("reward", [dts.Gaussian(2.0), dts.Bernoulli()])
def test_an_agent_that_learned_from_the_same_log_is_noticed(reward):
    frame = simulated(Kind(rows=1500, log_odds=0.0, bias=0.0), 0)[0]
    agent = dts.Agent(dts.Model(MODEL.prior, reward, ACTIONS), history=read(frame[:750]))
    with pytest.warns(dts.AccuracyWarning, match="this very log"):
        assert dts.evaluate(agent, read(frame[:750])).verdict == "cannot tell"
    assert not dts.evaluate(agent, read(frame[750:])).doubts


def test_an_action_that_the_agent_lacks_has_weight_zero():
    agent = dts.Agent(MODEL, history=LOG[:20])
    agent.remove_actions([2])
    weights = pd.Series(dts.evaluate(agent, LOG[20:2000]).weights)
    assert (weights.groupby(LOG[20:2000].actions).max() > 0).tolist() == [1, 1, 0, 1, 1]


def test_an_agent_and_its_table_are_judged_alike_on_rows_in_any_order():
    agent, log = dts.Agent(MODEL), LOG[:1000][::-1]
    table = agent.propensities_many(log)
    assert table.index.equals(log.index)
    assert dts.evaluate(table, log).table.equals(dts.evaluate(agent, log).table)
