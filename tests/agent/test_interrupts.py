"""An agent under interrupts and threads."""

import contextlib
import copy
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from tests.examples import problem
from tests.oracles import sd

PACKAGE, X = str(Path(dts.__file__).parent), np.array([0.3, -0.5, 1.0])
CALLS = {
    "select": lambda agent: agent.select(X),
    "one row": lambda agent: agent.update(X, 5, 1.0),
    "a batch": lambda agent: agent.update(np.tile(X, (20, 1)), [5] * 20, [1] * 20),
    "forget": lambda agent: agent.forget(0.5),
    "add": lambda agent: agent.add_actions(["new"]),
    "remove": lambda agent: agent.remove_actions([0]),
    "posterior": lambda agent: agent.posterior,
}


def interrupted(call, agent, met):
    """Interrupt the call at the first line of the package that it has not `met`, if any."""

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if (place := (frame.f_code, frame.f_lineno, event)) not in met and event != "call":
            met.add(place)
            raise KeyboardInterrupt
        return trace

    # An exception from a trace function can skip the end of a `with`, so these restore for it.
    before = len(met)
    with jax.enable_x64(False), np.errstate(), contextlib.suppress(KeyboardInterrupt):
        sys.settrace(trace)
        try:
            call(agent)
        finally:
            sys.settrace(None)
    return len(met) > before


def state(agent):
    agent.select(X)
    centre = agent._engine().belief.centre.moments.mean
    return agent.rounds, list(agent.model.actions), centre.round(9).tolist()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("setting", "name"),
    [*itertools.product(["LL"], CALLS), ("LN", "one row"), ("LN", "a batch"), ("NL", "one row")],
)
@pytest.mark.slow
def test_an_interrupt_at_any_line_leaves_all_of_the_call_or_none(setting, name):
    model, history = problem(setting, rounds=12)
    original = dts.Agent(model, history=history)
    original.update(X, 0, 0.0)

    def fresh():
        agent = copy.copy(original)
        agent.select(X)
        agent.update(X, 1, 1.0)
        return agent

    done, met, outcomes = fresh(), set(), set()
    CALLS[name](done)
    allowed = [state(fresh()), state(done)]
    while interrupted(CALLS[name], agent := fresh(), met):
        outcomes.add(allowed.index(state(agent)))
    assert len(met) > (30 if name == "add" else 50)
    assert outcomes == ({0} if name in ("select", "posterior") else {0, 1})


def test_an_update_that_overflows_is_refused_whole():
    class Brittle(dts.Poisson):
        def log_likelihood(self, score, reward):
            return super().log_likelihood(score, reward) + 0 * jax.numpy.log(1e6 - reward)

    model, _ = problem("LN")
    agent = dts.Agent(dts.Model(model.prior, Brittle(), 6))
    agent.update(X, 0, 0.0)
    before = state(agent)
    with pytest.raises(dts.InputError, match="nothing was learned"):
        agent.update(X, 0, 1e7)
    assert state(agent) == before


@pytest.mark.parametrize(("setting", "tolerance"), [("LL", 1e-9), ("LN", 0.2)])
def test_eight_threads_lose_no_update(setting, tolerance, tmp_path):
    model, history = problem(setting, rounds=800)
    agent, interval = dts.Agent(model), sys.getswitchinterval()

    def work(thread):
        for row in range(thread, 800, 8):
            agent.select(history.contexts[row])
            agent.update(history.contexts[row], history.actions[row], history.rewards[row])
            if row % 97 == 0:
                agent.save(tmp_path / "agent")
                assert agent.posterior.mean().dtype == float

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    fit = dts.fit(model, history)
    assert agent.rounds == 800
    assert_allclose((agent.posterior.mean() - fit.mean()) / sd(fit), 0, atol=tolerance)
    assert dts.Agent.load(tmp_path / "agent").rounds > 0
