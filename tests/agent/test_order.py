"""An agent with binary rewards, in orders that one pass of EP gets wrong."""

import numpy as np
import pytest

import pp_dts as dts
from tests.cases.orders import LOGS, ORDERS, error, log_of
from tests.oracles import sd

pytestmark = pytest.mark.filterwarnings("ignore:EP is outside")


@pytest.mark.parametrize("name", ["30% clicks", "0.1% clicks", "separable"])
def test_a_log_gives_the_posterior_of_fit_in_any_order(name):
    model, history = log_of(name, "shuffled")
    fit = dts.fit(model, history, "fast")
    for order in ORDERS:
        log = log_of(name, order)[1]
        agent = dts.Agent(model, "fast")
        for part in np.split(np.arange(len(log)), [2000, 2900]):
            agent.update(log.contexts[part], log.actions[part], log.rewards[part])
        assert error(agent.posterior, fit) < 0.05
    assert error(dts.Agent(model, "fast", history=log).posterior, fit) < 1e-6


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.slow
def test_single_rows_in_the_worst_order_stay_close_where_one_pass_does_not(name):
    model, history = log_of(name, "by action, clicks last" if "K = " in name else "clicks last")
    agent, fit = dts.Agent(model, "fast"), dts.fit(model, history, "fast")
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.update(*row)
    assert error(agent.posterior, fit) < 0.2
    assert np.abs(sd(agent.posterior) / sd(fit) - 1).max() < 0.2
    with pytest.warns(dts.AccuracyWarning, match="cannot be refitted"):
        assert error(dts.fit(model, history, dts.Method(single_pass=True)), fit) > 0.4


def test_keep_bounds_the_memory():
    model, history = log_of("30% clicks", "shuffled")
    agent, held = dts.Agent(model, keep=200), []
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.update(*row)
        memory = agent._record.memory(0)
        held.append(len(memory.fixed.actions) + len(memory.observations.rewards))
    assert 200 < max(held) <= 2 * (200 + LOGS["30% clicks"].actions * 3)
    assert error(agent.posterior, dts.fit(model, history, "fast")) < 0.2


def test_evidence_that_keep_has_frozen_warns_when_rare_clicks_come_last():
    model, history = log_of("30% clicks", "shuffled")
    clicks, agent = np.arange(3000) >= 2970, dts.Agent(model, "fast", keep=200)
    with pytest.warns(dts.AccuracyWarning, match="cannot be refitted"):
        for part in np.split(np.arange(3000), 100):
            agent.update(history.contexts[part], history.actions[part], clicks[part])
