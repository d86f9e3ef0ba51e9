"""An agent under "auto" where the fast posterior has a doubt, against quadrature."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import pp_dts as dts
from pp_dts.inference.doubts import Doubt
from pp_dts.refinement import move, refine, weigh
from tests.cases.choices import chosen_by

WIDE = dts.Model(dts.DiffusionPrior([np.eye(1)], [25.0, 25.0]), dts.Bernoulli(), 3)
GRID = np.linspace(-45, 25, 1401)


def clicks_posterior(history):
    """The density on `GRID` of the centre, and each action's chance of being the best."""
    around = stats.norm.pdf(GRID[:, None], GRID, 5)  # θ by row, and the centre by column
    own = np.ones((3, len(GRID), 1)) * around
    for action, reward in zip(history.actions, history.rewards, strict=True):
        own[action] *= special.expit((2 * reward - 1) * GRID)[:, None]
    centre = stats.norm.pdf(GRID, 0, 5) * own.sum(1).prod(0)
    own /= own.sum(1, keepdims=True)
    below = own.cumsum(1) - own / 2
    best = [(own[a] * np.delete(below, a, 0).prod(0)).sum(0) @ centre for a in range(3)]
    return centre / centre.sum(), np.array(best) / centre.sum()


def errors(draws, density, grid):
    """Of the mean and of the width, in the true standard deviations."""
    mean = density @ grid
    sd = np.sqrt(density @ (grid - mean) ** 2)
    return max(abs(draws.mean() - mean) / sd, abs(draws.std() / sd - 1))


@pytest.fixture
def work(monkeypatch):
    """The names of the costly steps of refinement, as they are taken."""
    steps = []

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: steps.append(name) or real(*given))

    count(weigh.ImportanceSampler, "run")
    count(move, "from_prior")
    count(move, "onwards")
    return steps


def no_clicks(rows=40):
    return dts.History(np.ones((rows, 1)), [0] * rows, [0] * rows)


@pytest.mark.parametrize("moved", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_under_rare_clicks_the_choices_are_the_true_posteriors(moved, work, tmp_path, monkeypatch):
    if moved:
        monkeypatch.setattr(refine, "_pooled", lambda *_: None)
    actions = [0] * 40 + [1, 2, 1] + [2] * 15 + [0, 1, 0, 1]
    history = dts.History(np.ones((62, 1)), actions, np.isin(np.arange(62), [43, 47, 58]))
    agent = dts.Agent(WIDE, history=no_clicks())
    for action, reward in zip(history.actions[40:58], history.rewards[40:58], strict=True):
        agent.update([1], action, reward)

    def check(rows):
        density, best = clicks_posterior(dts.History(*(c[:rows] for c in columns)))
        noise = 4 / np.sqrt(100)  # the precision of a choice
        assert errors(chosen_by(agent), density, GRID) < noise
        assert errors(agent.posterior.sample(2000).centre.values, density, GRID) < 4 / 25
        for context in np.ones(1), np.ones((3, 1)):
            chosen = agent.select_many(np.broadcast_to(context, (2000, *context.shape)))
            assert np.abs(np.bincount(chosen, None, 3) / 2000 - best).max() < noise / 3
            assert np.abs(agent.propensities(context) - best).max() < noise / 3

    columns = history.contexts, history.actions, history.rewards
    check(58)
    agent.save(tmp_path / "agent")
    twin = dts.Agent.load(tmp_path / "agent")
    assert twin.select_many(np.ones((50, 1))) == agent.select_many(np.ones((50, 1)))
    with pytest.warns(dts.AccuracyWarning, match="the method 'auto' refines it"):
        dts.Agent.load(tmp_path / "agent", refine=False).select([1])

    agent.update(*(column[58:] for column in columns))  # a click, which few draws expect
    check(62)
    assert set(work) == ({"from_prior", "onwards"} if moved else {"run"})
    agent.remove_actions([0])
    agent.add_actions(["new"])
    agent.update([1], "new", 0)
    assert agent.top_k([1], 3) and agent.posterior.mean().shape == (3, 1)


def test_an_agent_that_keeps_too_little_to_refine_says_what_to_do():
    with pytest.warns(dts.AccuracyWarning, match="Start another agent from the whole log"):
        dts.Agent(WIDE, history=dts.History(np.ones((40, 1)), [0] * 40, [0] * 40), keep=20)


@pytest.mark.parametrize("moved", [True, False], ids=["moved", "pooled"])
@pytest.mark.slow
def test_under_gaussian_rewards_the_draws_follow_a_sharp_row(moved, work, monkeypatch):
    """Draws from Markov moves go on by tempering. Pooled particles are drawn anew."""
    if moved:
        monkeypatch.setattr(refine, "_pooled", lambda *_: None)
        monkeypatch.setattr("pp_dts.inference.solver.doubts_of", lambda *_: [Doubt("", "", "")])
    prior = dts.DiffusionPrior(
        [lambda psi: jnp.array([psi[0], psi[0] ** 2 + psi[1] / 5])], [0, 1], 2
    )
    model = dts.Model(prior, dts.Gaussian(), 2)
    agent = dts.Agent(model, history=dts.History([[0, 1]] * 4, [0] * 4, [9.0] * 4))
    work.clear()
    for row in [([1, 0], 1, 0.3, 1), ([0, 1], 0, 8.4, 1e4), ([1, 0], 1, 2.9, 50)]:
        agent.update(*row)
    assert set(work) == {"onwards"} if moved else work[0] == "run"

    grid = np.linspace(-4, 4, 8001)
    second = (4 * 9.0 + 1e4 * 8.4) / (4 + 1e4)
    density = stats.norm.pdf(grid) * stats.norm.pdf(second, grid**2, np.sqrt(0.04 + 1 / (4 + 1e4)))
    density *= stats.norm.pdf(0.3, grid) * stats.norm.pdf(2.9, grid, 50**-0.5)
    centres = chosen_by(agent)
    assert errors(centres[:, 0], density / density.sum(), grid) < 4 / np.sqrt(100)
    assert centres[:, 1].std() == pytest.approx(0.01, rel=4 / np.sqrt(100))


@pytest.mark.parametrize(("spread", "rows"), [(10, 200), (10, 10), (100, 5)])
def test_optimistic_choices_take_the_true_width_where_eps_is_too_narrow(spread, rows):
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [spread**2, 0.0]), dts.Bernoulli(), 2)
    grid = spread * np.linspace(-7, 3, 10_001)
    density = stats.norm.pdf(grid, scale=spread) * special.expit(-grid) ** rows
    true_sd = np.cov(grid, aweights=density) ** 0.5

    def width(method):
        belief = (
            dts.Agent(model, method, history=no_clicks(rows), explore="optimistic")._engine().belief
        )
        draws = belief.draw(np.random.default_rng(0), 1)
        return belief.given_centre(np.ones((1, 2, 1)), draws)[1][0, 0]

    assert width("auto") == pytest.approx(true_sd, rel=0.15)
    with pytest.warns(dts.AccuracyWarning, match="EP is outside"):
        assert width("fast") < 0.8 * true_sd


def test_refined_draws_give_the_scores_given_the_centre_alone():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [4.0, 25.0]), dts.Bernoulli(), 3)
    actions = [0] * 40 + [1] * 200
    history = dts.History(np.ones((240, 1)), actions, np.arange(240) >= 140)
    belief = dts.Agent(model, history=history)._engine().belief
    draws = belief.draw(np.random.default_rng(0), 1000)
    mean, sd = belief.given_centre(np.ones((1, 3, 1)), draws)
    # The second action's rows fix its score whatever the centre is, and the third has none.
    assert sd[0, 1:] == pytest.approx([50**-0.5, 2], rel=0.15)
    assert mean[:, 1].std() < 0.03
    assert mean[:, 2] == pytest.approx(belief.draws.centres[draws, 0])


@pytest.mark.parametrize("groups", ["all", ["x", "x", "y"]], ids=["all", "labelled"])
def test_costly_work_is_kept(groups, work, tmp_path):
    """Through an update and a prediction, a change of actions, and a file."""
    model = dts.Model(WIDE.prior, WIDE.reward, 3, groups)
    agent = dts.Agent(model, history=no_clicks())
    before = agent.predict([1])
    assert work
    work.clear()

    agent.update([1], 1, 0)
    assert agent.predict([1])["mean"][1] < before["mean"][1] / 2
    agent.add_actions(["new"], None if groups == "all" else ["x"])
    assert agent.predict([1]).shape == (4, 3)
    agent.remove_actions([0])
    agent.save(tmp_path / "agent")
    loaded = dts.Agent.load(tmp_path / "agent")
    for _ in range(3):
        assert loaded.select_many(np.ones((50, 1))) == agent.select_many(np.ones((50, 1)))
        agent.update([1], 1, 0)
        loaded.update([1], 1, 0)
    assert not work


def test_a_doubt_of_the_sites_is_seen_between_refits():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [0.0, 900.0]), dts.Bernoulli(), 2)
    agent = dts.Agent(model, "fast")
    agent.update([1], 0, 0)
    assert agent._record.memory(0).recent
    with pytest.warns(dts.AccuracyWarning, match="from its Gaussian"):
        assert not agent.posterior.converged


def test_asking_drops_no_row_that_keep_still_holds():
    agent = dts.Agent(WIDE, history=no_clicks(), keep=40)
    agent.update([1], 0, 0)
    assert agent.posterior.method.refine


def test_asking_for_the_posterior_changes_no_choice():
    asked, plain = (dts.Agent(WIDE, history=no_clicks()) for _ in range(2))
    for reward in [0, 0, 1, 0, 1, 0] * 4:
        asked.predict([1])
        action = plain.select([1])
        assert asked.select([1]) == action
        asked.update([1], action, reward)
        plain.update([1], action, reward)
