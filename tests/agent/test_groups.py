import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.agent.chooser import rule_of
from tests.four_modes import (
    GROUPS,
    LABELS,
    LINEAR,
    corners,
    history,
    modes,
    truth,
)

BOTH = pytest.mark.parametrize("groups", ["each", GROUPS], ids=["each", "labelled"])
CONTEXT = np.array([0.8, -0.5])


def fed(model, data, **settings):
    agent = dts.Agent(model, **settings)
    for row in zip(data.contexts, data.actions, data.rewards, strict=True):
        agent.update(*row)
    return agent


def assert_chooses_by(agent, posterior):
    """Its choices and its propensities are those of Thompson sampling from the posterior."""
    best = (posterior.sample(8000).theta.values[0] @ CONTEXT).argmax(1)
    expected = np.bincount(best, minlength=len(agent.model.actions)) / 8000
    chosen = agent.select_many(np.tile(CONTEXT, (2000, 1)))
    assert_allclose([chosen.count(a) / 2000 for a in agent.model.actions], expected, atol=0.06)
    assert_allclose(agent.propensities(CONTEXT), expected, atol=0.05)


@BOTH
@pytest.mark.parametrize("family", [dts.Gaussian(), dts.Bernoulli()], ids=repr)
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.slow
def test_an_agent_chooses_by_the_posterior_of_fit(groups, family, linear):
    model = dts.Model(LINEAR if linear else modes(), family, LABELS, groups)
    agent, posterior = fed(model, data := history(model, 40)), dts.fit(model, data)
    sd = np.sqrt(np.diagonal(posterior.covariance(), 0, 1, 2))
    assert np.abs((agent.posterior.mean() - posterior.mean()) / sd).max() < (
        0.01 if linear else 0.15
    )
    assert_chooses_by(agent, posterior)
    assert sorted(agent.top_k(CONTEXT, 2, eligible=["d", "a"])) == ["a", "d"]
    scores = posterior.sample(4000).theta.values[0] @ CONTEXT
    rewards = scores if isinstance(family, dts.Gaussian) else 1 / (1 + np.exp(-scores))
    assert_allclose(agent.predict(CONTEXT)["mean"], rewards.mean(0), atol=0.12)


@pytest.mark.parametrize("explore", ["thompson", "optimistic"])
def test_separable_clicks_are_held_as_draws_of_theta(explore):
    model = dts.Model(modes(), dts.Bernoulli(), 3, [0, 1, 0])
    data = dts.History([[6, 0]] * 3 + [[4, 4]] * 3 + [[1, -1]], [0] * 7, [1] * 7)
    agent, (mean, sd, _) = fed(model, data, explore=explore), truth(model, data)
    belief, contexts = agent._engine().belief, np.broadcast_to([0.0, 1.0], (1, 3, 2))
    means, sds = belief.scores(contexts, belief.draw(np.random.default_rng(0), 4000))
    assert_allclose(means.mean(0), mean[:, 1], atol=0.25)
    assert_allclose(np.sqrt(means.var(0) + sds[0] ** 2), sd[:, 1], rtol=0.15)
    assert agent.posterior.method.refine


@BOTH
@pytest.mark.parametrize("linear", [True, False])
def test_the_optimistic_rule_takes_each_scores_whole_uncertainty(groups, linear):
    model = dts.Model(LINEAR if linear else modes(), dts.Gaussian(), LABELS, groups)
    agent = fed(model, data := history(model, 12), explore="optimistic")
    posterior, rule = dts.fit(model, data), rule_of("optimistic", 5)
    sd = np.sqrt(posterior.covariance() @ CONTEXT @ CONTEXT)
    contexts = np.broadcast_to(CONTEXT, (1, 5, 2))
    mean, noise = rule.values(agent._engine().belief, contexts, np.zeros(2, int))
    assert_allclose(noise[0], rule.noise * sd, rtol=0.12)
    assert_allclose(mean[1], posterior.mean() @ CONTEXT + rule.optimism * sd, atol=0.3)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (dts.Gaussian(), {}),
        (dts.Bernoulli(), {"method": "fast", "keep": 10}),
        (dts.Poisson(), {"method": "paper"}),
    ],
    ids=["exact", "keep", "paper"],
)
@pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")
def test_a_saved_agent_goes_on_alike(family, settings, tmp_path):
    model = dts.Model(modes(), family, LABELS, GROUPS)
    agent = fed(model, history(model, 25), **settings)
    agent.remove_actions(["a"])
    agent.add_actions(["f", "g"], groups=["x", "new"])
    agent.update([[1, 0], [0, 1]], ["f", "g"], [1, 0])
    agent.save(tmp_path / "agent")
    loaded = dts.Agent.load(tmp_path / "agent", links=[corners])
    assert loaded.model.groups == (7, "x", "z", 7, "x", "new")
    for context in np.random.default_rng(0).normal(size=(20, 2)):
        action = agent.select(context)
        assert loaded.select(context) == action
        agent.update(context, action, 1)
        loaded.update(context, action, 1)


def test_a_removed_action_teaches_only_its_own_group():
    model = dts.Model(LINEAR, dts.Gaussian(), LABELS, GROUPS)
    agent, exact = fed(model, data := history(model)), dts.fit(model, data)
    for gone in ["a"], ["b", "d"], ["e"]:  # which leaves one group, of an action that had a mate
        agent.remove_actions(gone)
        assert_allclose(agent.posterior.mean(), exact.mean(list(agent.model.actions)), atol=1e-12)
    agent.add_actions(["a", "f"], groups={"f": "x", "a": "other"})
    expected = [exact.mean(["c"])[0], [0.3, -0.2]]
    assert_allclose(agent.posterior.mean()[:2], expected, atol=1e-12)
    centre = exact.sample(4000).centre.sel(group="x").mean(["chain", "draw"])
    assert_allclose(agent.posterior.mean(["f"])[0], centre, atol=0.05)
    assert_chooses_by(agent, agent.posterior)


def test_under_each_a_new_action_starts_from_the_prior():
    agent = dts.Agent(dts.Model(modes(), dts.Gaussian(), ["a"], "each"))
    agent.update([[1, 0]] * 20, ["a"] * 20, [1.5] * 20)
    agent.add_actions(["b"])
    agent.select(CONTEXT)
    agent.add_actions(["c"])
    assert_allclose(agent.posterior.mean()[:, 0], [1.5, 0, 0], atol=0.12)
    assert_chooses_by(agent, agent.posterior)
    agent.remove_actions(["a", "c"])
    assert_allclose(agent.posterior.mean(), [[0, 0]], atol=0.12)


def test_a_new_action_needs_a_group_just_where_groups_are_labelled():
    with pytest.raises(dts.InputError, match="give groups="):
        dts.Agent(dts.Model(LINEAR, dts.Gaussian(), 2, [0, 1])).add_actions([2])
    with pytest.raises(dts.InputError, match="this has 'each'"):
        dts.Agent(dts.Model(LINEAR, dts.Gaussian(), 2, "each")).add_actions([2], [0])


def test_a_learned_prior_is_not_relearned_as_if_the_groups_were_one():
    model = dts.Model(LINEAR, dts.Gaussian(), LABELS, "each")
    prior = dts.empirical_bayes(data := history(model, 30)).prior
    agent = dts.Agent(dts.Model(prior, dts.Gaussian(), LABELS, "each"), history=data)
    agent.update(history(model, 200, 1))
    assert agent.model.prior is prior and agent.model.groups == "each"
