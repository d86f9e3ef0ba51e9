import numpy as np
import pytest

import pp_dts as dts
from tests.cases.propensities import by_quadrature, one_feature
from tests.examples import problem


def test_chosen_actions_among_thousands_have_their_true_propensities():
    agent, context = one_feature(2000, 3000), np.array([1.0])
    truth, found = by_quadrature(agent), agent.propensities(context, errors=True)
    chosen = agent.select_many(np.ones((300, 1)))
    assert truth.sum() == pytest.approx(1, abs=1e-4)
    assert (found.propensity > 0).all()
    assert np.median(np.abs(found.propensity / truth - 1)[chosen]) < 0.05
    assert (np.abs(found.propensity - truth) < 5 * found.standard_error)[chosen].all()


def test_many_rounds_give_what_single_ones_do_and_ineligible_actions_get_zero():
    model, history = problem("LL", rounds=14)
    agent, rng = dts.Agent(model, history=history), np.random.default_rng(0)
    for contexts in (rng.normal(size=(4, 3)), rng.normal(size=(4, 6, 3))):
        many = agent.propensities_many(contexts[[0, 1, 2, 3, 0]], draws=4000)
        single = [agent.propensities(context) for context in contexts[[0, 1, 2, 3, 0]]]
        assert np.abs(many.to_numpy() - single).max() < 0.035
    assert (agent.propensities(contexts[0], [1, 5]) > 0).tolist() == [0, 1, 0, 0, 0, 1]
    assert agent.propensities(np.zeros(3)).tolist() == pytest.approx([1 / 6] * 6)
