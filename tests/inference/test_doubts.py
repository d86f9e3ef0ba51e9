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


@pytest.mark.parametrize("settings", [{"keep": 50}, {"method": dts.Method(single_pass=True)}])
def test_evidence_that_cannot_be_refitted_warns_of_a_sorted_log_and_not_of_a_shuffled(settings):
    model, rng = problem("LN")[0], np.random.default_rng(0)
    contexts = np.column_stack([np.ones(1000), rng.uniform(-1, 1, (1000, 2))])
    actions, clicks = rng.integers(4, size=1000), rng.random(1000) < 0.3
    for order, sound in ((np.arange(1000), True), (np.argsort(clicks), False)):
        agent = dts.Agent(model, **settings)
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            play(agent, dts.History(contexts[order], actions[order], clicks[order]))
            assert agent.posterior.converged == sound
        assert sum("cannot be refitted" in str(one.message) for one in said) == 2 * (not sound)
