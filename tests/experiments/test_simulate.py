import copy
import itertools
import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.experiments.environment import reward_at
from pp_dts.model.problems import uniform_history
from tests import oracles
from tests.examples import problem

MODEL = problem("LL")[0]


class Always:
    def __init__(self, action):
        self.action = action

    def init(self, key, rounds):
        return ()

    def select(self, state, key, context):
        return jnp.array(self.action)

    def update(self, state, context, action, reward):
        return state


def test_the_regret_is_equation_2():
    theta = np.outer(range(6), [1, 0, 0])
    model = dts.Model(MODEL.prior, dts.Bernoulli(), 6)
    world = dts.Environment(model, pool=[[0.5, 1, 1]], parameters=theta)
    result = dts.simulate(world, {"first": Always(0), "best": Always(5)}, rounds=10, runs=2)
    assert_allclose(result.regret["first"][1], (1 / (1 + np.exp(-2.5)) - 0.5) * np.arange(1, 11))
    assert not result.regret["best"].any()


def test_uniform_choice_has_the_regret_of_the_expected_maximum():
    model = dts.Model(dts.DiffusionPrior([np.eye(3)], [1, 1]), dts.Gaussian(), 2)
    row = dts.simulate(dts.Environment(model, pool=np.eye(3)), ["uniform"], 20, 400).table.iloc[0]
    assert abs(row.regret - 20 / np.sqrt(np.pi)) < 4 * row.standard_error < 2


@pytest.mark.slow
def test_policies_meet_common_problems_and_rank_as_their_knowledge():
    model = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, [0.1, 1, 1]), dts.Gaussian(), 50)
    world = dts.Environment(model, "per-action")
    result = dts.simulate(world, ["oracle", "paper", "lints", "uniform"], 100, 20)
    names = list(result.regret)
    for better, worse in itertools.pairwise(names[:4]):
        gap, error = result.difference(worse, better)
        assert gap > 3 * error
    assert result.plot().axes[0].get_xlabel() == "round"


class Echo:
    """Its choices spell out the rewards that it was given."""

    def init(self, key, rounds):
        return jnp.zeros(())

    def select(self, state, key, context):
        return jnp.int32(1000 * jnp.abs(state + context.sum())) % 6

    def update(self, state, context, action, reward):
        return state + reward


@pytest.mark.parametrize("setting", ["LL", "LN", "LP"])
def test_a_jax_policy_meets_the_problems_and_the_noise_that_an_agent_does(setting, monkeypatch):
    def select(agent, context):
        rewards = agent._record.memory(0).unsettled.rewards
        return int(1000 * abs(rewards.sum() + context.sum())) % 6

    monkeypatch.setattr(dts.Agent, "_best", select)
    monkeypatch.setattr("pp_dts.agent.memory.Memory.is_due", lambda *_, **__: False)
    result = dts.simulate(dts.Environment(problem(setting)[0]), ["paper", Echo()], 30, 3)
    assert_allclose(*result.regret.values())
    assert len(np.unique(result.regret["Echo"][:, -1])) == 3


@pytest.mark.parametrize("setting", ["LL", "LN"])
def test_sparing_an_agent_its_checks_and_its_doubts_changes_no_choice(setting, monkeypatch):
    def with_all(player, agent, family):
        vars(player).update(_agent=agent, _needs_checks=True)

    world = dts.Environment(problem(setting)[0])
    spared = dts.simulate(world, ["fast"], 100, 2).regret
    monkeypatch.setattr("pp_dts.experiments.players.AgentPlayer.__init__", with_all)
    with warnings.catch_warnings(action="ignore", category=dts.AccuracyWarning):
        checked = dts.simulate(world, ["fast"], 100, 2).regret
    assert np.array_equal(*spared.values(), *checked.values())


def test_rewards_that_an_agents_family_cannot_have_are_still_refused():
    model = problem("LL")[0]
    of_clicks = dts.policies.dts(dts.Model(model.prior, dts.Bernoulli(), model.actions))
    with pytest.raises(dts.InputError, match="reward"):
        dts.simulate(dts.Environment(model), [of_clicks], 5, 1)


@pytest.mark.parametrize("family", [dts.Gaussian(2.0), dts.Bernoulli(), dts.Poisson()], ids=repr)
def test_rewards_have_the_familys_moments(family):
    rewards = np.array([reward_at(family, 0.7, u) for u in np.random.default_rng(0).random(4000)])
    truth = family.distribution(0.7)
    assert abs(rewards.mean() - truth.mean) < 4 * np.sqrt(truth.variance / 4000)
    assert abs(rewards.var() - truth.variance) < 4 * np.std((rewards - rewards.mean()) ** 2) / 63


def test_hierts2_has_the_posterior_of_dts_ll():
    model = oracles.random_linear_model(0)
    history = uniform_history(model, 30, 0, tried=4)
    ours, theirs = dts.fit(model, history), dts.fit(dts.policies.hierts2(model).model, history)
    assert_allclose(ours.mean(), theirs.mean(), atol=1e-10)
    assert_allclose(ours.covariance(), theirs.covariance(), atol=1e-10)


def test_baselines_have_the_priors_of_sections_4_1_2_and_4_1_3():
    first, second = (link.matrix for link in MODEL.prior.links)
    near, far = first @ first.T, first @ second @ (first @ second).T
    lints, hierts = dts.policies.lints(MODEL), dts.policies.hierts1(MODEL)
    assert_allclose(lints.model.prior.covariances, [np.eye(3) + near + far, 0 * far], atol=1e-12)
    assert_allclose(hierts.model.prior.covariances, [np.eye(3) + near, far], atol=1e-12)


def test_baselines_get_the_true_moments_of_a_non_linear_prior():
    model, empty = problem("NN", rounds=0)
    truth = oracles.published_draws(model, empty, 100_000)[:, 0]
    prior = dts.policies.glm_ts(model).model.prior
    assert_allclose(prior.links[0].offset, truth.mean(0), atol=4 * truth.std(0).max() / 2**7)
    assert_allclose(prior.covariances[0], np.cov(truth.T), atol=0.06 * truth.var(0).max())


def test_linucb_takes_the_highest_bound():
    theta, x = np.outer([0, 0, 0, 0, 0, 9], [1, 0, 0]), np.array([[1.0, 0, 0]])
    world = dts.Environment(dts.Model(MODEL.prior, dts.Gaussian(0.01), 6), pool=x, parameters=theta)
    regret = dts.simulate(world, ["linucb"], 30, 10).regret["LinUCB"]
    assert regret[:, -1].max() <= 5 * 9  # no action is tried twice before the best one is
    assert len(set(regret[:, -1])) > 1  # and ties among the untried are broken at random


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([Always(6)], "outside 0 .. 5"),
        ([Always(0.5)], "one integer"),
        (["greedy"], "a policy must be one of"),
        ([object()], "needs init, select and update"),
        (["uniform", "uniform"], "one name"),
    ],
)
def test_a_bad_policy_is_named(policies, message):
    with pytest.raises(dts.InputError, match=message):
        dts.simulate(dts.Environment(MODEL), policies, 2, 1)


def test_an_agent_plays_on_from_what_it_learned_and_is_left_unchanged():
    prior = dts.DiffusionPrior([np.eye(3)] * 2, [1.0] * 3)
    model = dts.Model(prior, dts.Gaussian(), list("abcdef"))
    problem = dts.draw_problem(model, 600, seed=0)
    agent = dts.Agent(model, history=problem.history)
    agent.update(np.ones(3), "a", problem.theta[0].sum())
    twin = copy.copy(agent)

    # The world lists the same actions backwards.
    backwards = dts.Model(prior, dts.Gaussian(), list("fedcba"))
    world = dts.Environment(backwards, parameters=problem.theta[::-1])
    result = dts.simulate(world, {"taught": agent, "new": dts.Agent(model), "auto": "auto"}, 50, 8)
    assert (result.table.regret[0] < result.table.regret[1:] / 5).all()
    np.testing.assert_allclose(result.regret["new"], result.regret["auto"])
    assert agent.rounds == 601
    assert [agent.select(x) for x in problem.theta] == [twin.select(x) for x in problem.theta]
    with pytest.raises(dts.InputError, match="The agent has the actions"):
        dts.simulate(dts.Environment(dts.Model(prior, dts.Gaussian(), list("uvwxyz"))), [agent])
