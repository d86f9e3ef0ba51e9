"""The optimistic rule in every call that chooses, and what an agent predicts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pp_dts as dts
from pp_dts.agent.chooser import rule_of
from pp_dts.model.problems import uniform_history, unit_gain_prior

MODEL = dts.Model(dts.DiffusionPrior([np.eye(2)], [0.1, 1.0]), dts.Gaussian(2.0), 6)
HISTORY = uniform_history(MODEL, 30, 0, tried=4)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("context", [np.array([1.0, 0.5]), 1 + RNG.normal(size=(6, 2)) / 10])
def test_every_call_chooses_as_the_rule_is_written(context, tmp_path):
    dts.Agent(MODEL, history=HISTORY, explore="optimistic").save(tmp_path / "agent")
    agent, posterior = dts.Agent.load(tmp_path / "agent"), dts.fit(MODEL, HISTORY)
    centres = posterior.sample(40_000).centre.to_numpy()[0]
    (optimism, noise, _), values = rule_of("optimistic", 6), []
    for action, x in enumerate(np.broadcast_to(context, (6, 2))):
        given = posterior.action_conditional(action)
        margin = optimism + noise * RNG.normal(size=len(centres))
        values.append(given.mean(centres) @ x + margin * np.linalg.norm(x @ given.root))
    expected = np.bincount(np.argmax(values, 0), minlength=6) / len(centres)

    assert_allclose(agent.propensities(context, draws=4000), expected, atol=0.02)
    assert_allclose(agent.propensities_many([context], 4000).iloc[0], expected, atol=0.02)
    for chosen in (
        agent.select_many([context] * 2000),
        [agent.select(context) for _ in range(2000)],
        [agent.top_k(context, 2)[0] for _ in range(2000)],
    ):
        assert_allclose(np.bincount(chosen, minlength=6) / 2000, expected, atol=4 * 0.5 / 2000**0.5)
    thompson = dts.Agent.load(tmp_path / "agent", explore="thompson").propensities(context)
    assert np.abs(thompson - expected).max() > 0.07


def test_with_item_features_it_takes_each_scores_whole_posterior():
    items = pd.DataFrame({"item": range(6), "price": [1, 2, 3, 5, 8, 9]})
    model = dts.Agent.start(items, dts.Gaussian()).model
    agent = dts.Agent(model, explore="optimistic", relearn=False)
    agent.update([{}] * 9, [0, 1, 2] * 3, np.random.default_rng(0).normal(size=9))
    table, (optimism, noise, _) = agent.predict({}), rule_of("optimistic", 6)
    sds = (table.high - table.low).to_numpy() / 2 / stats.norm.ppf(0.95)
    values = table["mean"].to_numpy() + sds * RNG.normal(optimism, noise, (40_000, 6))
    expected = np.bincount(values.argmax(1), minlength=6) / len(values)
    assert_allclose(agent.propensities({}, draws=4000), expected, atol=0.02)
    chosen = agent.select_many([{}] * 2000)
    assert_allclose(np.bincount(chosen, minlength=6) / 2000, expected, atol=4 * 0.5 / 2000**0.5)


def test_among_many_actions_it_has_far_less_regret_than_thompson_sampling():
    model = dts.Model(dts.DiffusionPrior([np.eye(3)], [1.0, 1.0]), dts.Gaussian(), 3000)
    regret = dts.simulate(dts.Environment(model), ["auto", "optimistic"], 600, 2).table.regret
    assert regret[1] < 0.7 * regret[0]


def test_a_prediction_is_the_posterior_of_the_mean_reward():
    for family, mean in (dts.Gaussian(), np.asarray), (dts.Bernoulli(), special.expit):
        model = dts.Model(MODEL.prior, family, list("abcdef"))
        agent, x = dts.Agent(model, history=uniform_history(model, 30, 0, tried=4)), [2.0, -1.0]
        found, posterior = agent.predict(x, level=0.8), agent.posterior
        scores = stats.norm(posterior.mean() @ x, np.sqrt(posterior.covariance() @ x @ x))
        assert list(found.index) == list("abcdef")
        assert_allclose(found[["low", "high"]].T, mean(scores.ppf([[0.1], [0.9]])))
        quantiles = (np.arange(10_000)[:, None] + 0.5) / 10_000
        assert_allclose(found["mean"], mean(scores.ppf(quantiles)).mean(0), atol=1e-5)
    with pytest.raises(dts.InputError, match="level must be"):
        agent.predict(x, level=90)


def test_a_prediction_under_networks_comes_from_the_posteriors_draws():
    model = dts.Model(unit_gain_prior(0, 3, 2, linear=False), dts.Gaussian(), 4)
    agent = dts.Agent(model, history=uniform_history(model, 20, 0))
    contexts = np.random.default_rng(0).normal(size=(4, 3))
    scores = np.vecdot(agent.posterior.sample(20_000, 1).theta.to_numpy()[0], contexts)
    expected = np.column_stack([scores.mean(0), *np.quantile(scores, [0.05, 0.95], axis=0)])
    assert (np.abs(agent.predict(contexts) - expected).T / scores.std(0)).max(axis=None) < 0.15
