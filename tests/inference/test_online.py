import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.model.problems import paper_prior, uniform_history
from tests.examples import problem, two_modes
from tests.oracles import sd


def centres(agent, draws=4000):
    """What the agent's choices really start from."""
    return agent._engine().belief.draw(np.random.default_rng(0), draws)


@pytest.mark.parametrize(
    ("setting", "method"),
    [("LL", "exact"), ("LN", "paper"), ("LP", "paper"), ("NL", "paper"), ("NN", "paper"),
     ("NL", "auto"), ("LN", dts.Method("ep", single_pass=True))],
)  # fmt: skip
def test_the_agent_holds_the_posterior_of_fit(setting, method):
    model, history = problem(setting)
    agent = dts.Agent(model, method)
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.select(row[0])
        agent.update(*row)
    online, batch = agent.posterior, dts.fit(model, history, method)
    assert_allclose(online.mean(), batch.mean(), atol=1e-9)
    assert_allclose(online.covariance(), batch.covariance(), atol=1e-9)

    ours, theirs = centres(agent), batch.sample(4000).centre.values[0]
    noise = 4.5 * np.sqrt(2 / (400 if method == "auto" else 4000))
    assert np.abs((ours.mean(0) - theirs.mean(0)) / theirs.std(0)).max() < noise
    assert np.abs(ours.std(0) / theirs.std(0) - 1).max() < noise


@pytest.mark.parametrize("variances", [(1, 1, 1), (1e-12, 1, 1e10), (1e8, 1, 1), (0, 0, 1e6)])
@pytest.mark.slow
def test_rank_one_updates_keep_the_centre_of_the_recursion_over_a_long_run(variances):
    model = dts.Model(dts.DiffusionPrior([np.eye(3)] * 2, variances), dts.Gaussian(), 6)
    history = uniform_history(model, 20_000, 0, tried=4)
    learner = dts.Agent(model)._engine().learners[0]
    for row in zip(
        history.contexts, history.actions, history.rewards, history.weights, strict=True
    ):
        learner.learn(*row)
    mean, root = learner.belief.centre.moments
    exact = dts.fit(model, history).parts[0].centre
    scale = np.linalg.norm(exact.root, axis=1)
    assert np.abs((mean - exact.mean) / scale).max() < 1e-5
    assert np.abs(np.linalg.norm(root, axis=1) / scale - 1).max() < 1e-5


@pytest.mark.parametrize("setting", ["LN", "LP"])
def test_one_pass_of_ep_is_close_to_its_fixed_point(setting):
    model, history = problem(setting)
    once, full = (dts.fit(model, history, dts.Method(single_pass=s)) for s in (True, False))
    assert once.method == dts.Method("ep", "exact", single_pass=True)
    assert 0 < np.abs((once.mean() - full.mean()) / sd(full)).mean() < 0.1


def test_an_agents_particles_keep_both_modes():
    model, history = two_modes()
    second = centres(dts.Agent(model, history=history))[:, 1]
    assert (np.abs(second) < 0.5).mean() < 0.01
    assert 0.5 < (second > 0).mean() < 0.72


def test_an_agent_warns_of_degenerate_particles():
    model = dts.Model(paper_prior(0, 8, [8] * 3, linear=False), dts.Gaussian(), 6)
    method = dts.Method(chain="particles", particles=64)
    with pytest.warns(dts.AccuracyWarning, match="particles are worth only"):
        dts.Agent(model, method, history=uniform_history(model, 30, 0))


@pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")
def test_once_the_choices_have_fallen_back_the_posterior_draws_no_particles(monkeypatch):
    model = dts.Model(paper_prior(0, 8, [8] * 3, linear=False), dts.Gaussian(), 6)
    agent = dts.Agent(model, dts.Method(particles=64), history=uniform_history(model, 30, 0))
    # 64 particles give 64 centres at most, and a Gaussian gives a new one every time.
    assert len(np.unique(centres(agent, 200), axis=0)) == 200
    monkeypatch.setattr("pp_dts.inference.chain.particles._sweep", None)
    assert agent.posterior.method.chain == "moments"
