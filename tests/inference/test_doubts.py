import warnings

import numpy as np
import pytest

import pp_dts as dts
from tests.examples import problem
from tests.oracles import sd

WIDE = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, [0.1, 50, 50]), dts.Bernoulli(), 6)


def no_clicks_in_one_group():
    rng = np.random.default_rng(0)
    contexts = np.eye(3)[np.arange(60) % 3]
    return dts.History(
        contexts, rng.integers(4, size=60), (rng.random(60) < 0.5) * (1 - contexts[:, 2])
    )


def separable():
    rng = np.random.default_rng(0)
    contexts = rng.uniform(-1, 1, (60, 3))
    return dts.History(contexts, rng.integers(4, size=60), contexts[:, 0] > 0)


def play(agent, history):
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.update(*row)
        agent.select(row[0])


@pytest.mark.parametrize("history", [no_clicks_in_one_group(), separable()])
def test_ep_warns_where_it_is_too_narrow_and_the_remedy_works(history):
    with pytest.warns(dts.AccuracyWarning, match="EP is outside.*'reference'"):
        posterior = dts.fit(WIDE, history)
    assert not posterior.converged
    assert (sd(posterior) / sd(dts.fit(WIDE, history, "reference"))).min() < 0.95
    with pytest.warns(dts.AccuracyWarning, match="EP is outside"):
        dts.Agent(WIDE, history=history)
    with pytest.warns(dts.AccuracyWarning, match="EP is outside") as said:
        play(dts.Agent(WIDE), history)
    assert len(said) == 1


def test_the_fallback_warns_until_the_data_pin_the_centre_down():
    few, many = (dts.paper_problem("NL", "large", rounds=rounds) for rounds in (10, 200))
    with pytest.warns(dts.AccuracyWarning, match="do not pin the centre down.*'reference'"):
        assert dts.fit(few.model, few.history).diagnostics["looseness"] > 0.5
    assert dts.fit(many.model, many.history).method.chain == "moments"
    with pytest.warns(dts.AccuracyWarning, match="do not pin the centre down"):
        dts.Agent(few.model, history=few.history)
    dts.Agent(many.model, history=many.history).select(np.ones(20))


def test_an_agent_warns_of_a_sorted_log_and_not_of_the_same_rows_shuffled():
    model, rng = problem("LN")[0], np.random.default_rng(0)
    contexts = np.column_stack([np.ones(1000), rng.uniform(-1, 1, (1000, 2))])
    actions, clicks = rng.integers(4, size=1000), rng.random(1000) < 0.3
    dts.Agent(model, history=dts.History(contexts, actions, clicks))
    ordered = dts.History(*(x[np.argsort(clicks)] for x in (contexts, actions, clicks)))
    with pytest.warns(dts.AccuracyWarning, match="single pass"):
        dts.Agent(model, history=ordered)

    agent = dts.Agent(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dts.AccuracyWarning)
        play(agent, ordered)
    with pytest.warns(dts.AccuracyWarning, match="single pass"):
        assert not agent.posterior.converged


def test_an_agent_too_large_to_check_still_learns(monkeypatch):
    model, history = problem("LN")
    agent = dts.Agent(model)
    monkeypatch.setenv("PP_DTS_MEMORY_GIB", "1e-9")
    agent.update(history.contexts, history.actions, history.rewards)
    assert agent.rounds == len(history)
