import numpy as np
import pytest
from scipy import stats

import pp_dts as dts
from pp_dts.agent.pooled import Pooled
from pp_dts.model.problems import uniform_history
from tests import oracles
from tests.examples import problem

DRAWS = 20_000


def frequencies(agent, context, eligible=None):
    labels = [agent.select(context, eligible) for _ in range(DRAWS // 4)]
    return np.bincount(labels, minlength=len(agent.model.actions))


def assert_same_choices(counts, theta, context):
    literal = np.bincount((theta * context).sum(-1).argmax(1), minlength=len(counts))
    seen = counts + literal > 10
    assert stats.chi2_contingency([counts[seen], literal[seen]]).pvalue > 1e-3


@pytest.mark.parametrize("setting", ["LL", "LN", "NL", "NN"])
@pytest.mark.slow
def test_choices_match_a_literal_algorithm_1(setting):
    model, history = problem(setting, rounds=14)
    agent, rng = dts.Agent(model, "paper", history=history), np.random.default_rng(0)
    theta = oracles.published_draws(model, history, DRAWS)
    for context in (rng.uniform(-1, 1, 3), rng.uniform(-1, 1, (6, 3))):
        assert_same_choices(frequencies(agent, context), theta, context)


@pytest.mark.slow
def test_choices_match_with_full_covariances_and_many_rows():
    model = oracles.random_linear_model(0, actions=900, affine=False)
    history = uniform_history(model, 1500, 0, tried=800)
    agent, rng = dts.Agent(model, history=history), np.random.default_rng(1)
    theta = oracles.published_draws(model, history, DRAWS // 2)
    for context in (rng.uniform(-1, 1, 3), rng.uniform(-1, 1, (900, 3))):
        assert_same_choices(frequencies(agent, context), theta, context)


def test_eligible_propensities_and_top_k_follow_the_same_posterior():
    model, history = problem("LL", rounds=14)
    agent, context = dts.Agent(model, history=history), np.array([0.5, -1, 0.2])
    theta, some = oracles.published_draws(model, history, DRAWS), [1, 2, 5]
    counts = frequencies(agent, context, some)
    assert counts[some].sum() == counts.sum()
    assert_same_choices(counts[some], theta[:, some], context)

    literal = np.bincount((theta @ context).argmax(1), minlength=6) / DRAWS
    found = agent.propensities(context, errors=True)
    assert found.propensity.sum() == pytest.approx(1)
    error = np.sqrt(found.standard_error**2 + literal * (1 - literal) / DRAWS)
    assert (np.abs(found.propensity - literal) <= 4.5 * error).all()
    assert found.propensity[4] == found.propensity[5]

    seconds = np.bincount([agent.top_k(context, 2)[1] for _ in range(2000)], minlength=6)
    literal = np.bincount((theta @ context).argsort(1)[:, -2], minlength=6)
    assert stats.chi2_contingency([seconds + 1, literal + 10]).pvalue > 1e-3


@pytest.mark.parametrize("context", [np.ones(3), np.ones((6, 3)), np.zeros(3)])
def test_ties_are_broken_uniformly_between_tried_and_untried_actions(context):
    model = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, [0.0, 1, 1]), dts.Gaussian(), 6)
    agent = dts.Agent(model, history=uniform_history(model, 10, 0, tried=2))
    assert stats.chisquare(frequencies(agent, context)).pvalue > 1e-3
    firsts = [agent.top_k(context, 1)[0] for _ in range(600)]
    assert stats.chisquare(np.bincount(firsts, minlength=6)).pvalue > 1e-3


@pytest.mark.parametrize("tried", [0, 4, 12])
@pytest.mark.parametrize(
    ("spread", "explore"), [(0.0, "thompson"), (1.0, "thompson"), (1.0, "optimistic")]
)
def test_contexts_from_a_pool_give_the_choices_of_the_same_written_out(tried, spread, explore):
    """With no spread, the actions that have one context all tie."""
    model = dts.Model(dts.DiffusionPrior([np.eye(3)], [spread, 1.0]), dts.Gaussian(), 12)
    history = uniform_history(model, 4 * tried, 0, tried=tried) if tried else None
    agent = dts.Agent(model, history=history, explore=explore)
    pooled = Pooled(np.eye(3) + 1, np.array([0, 1, 1, 2, 0, 0, 0, 0, 0, 0, 1, 1]))
    quick = [agent._best_of_pooled(pooled) for _ in range(1500)]
    plain = agent.select_many(np.broadcast_to(pooled.contexts(), (1500, 12, 3)))
    counts = np.array([np.bincount(each, minlength=12) for each in (quick, plain)])
    assert stats.chi2_contingency(counts + 1).pvalue > 1e-3


def test_choice_goes_by_the_score_where_the_mean_saturates():
    prior = dts.DiffusionPrior([dts.Affine(np.eye(3), 1000.0), np.eye(3)], [1.0] * 3)
    agent = dts.Agent(dts.Model(prior, dts.Bernoulli(), 6))
    assert {agent.select(np.outer([1, 2, 3, 9, 4, 5], np.ones(3))) for _ in range(20)} == {3}
