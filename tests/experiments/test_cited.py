"""Each cited baseline against its formulas in NumPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special

import pp_dts as dts
from tests.examples import problem

CONTEXTS = np.random.default_rng(1).uniform(-1, 1, (40, 6, 3))


def taught(policy, history):
    player = policy.start(None, 0, 100)
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        player.update(*row)
    return player


def assert_takes_the_highest_bound(policy, history, estimate, radius):
    player, bounds = taught(policy, history), []
    for action in range(6):
        x, y = (column[history.actions == action] for column in (history.contexts, history.rewards))
        inverse, shown = np.linalg.inv(np.eye(3) + x.T @ x), CONTEXTS[:, action]
        bounds.append(shown @ estimate(x, y) + radius * np.sqrt((shown @ inverse * shown).sum(1)))
    assert list(map(player.select, CONTEXTS)) == np.argmax(bounds, axis=0).tolist()


def mode(x, y, mean=0.0, precision=1.0):
    def slope(w):
        return precision * (w - mean) + x.T @ (special.expit(x @ w) - y)

    return optimize.root(slope, np.zeros(3), tol=1e-12).x


def test_linucb():
    prior = problem("LL")[0].prior
    drawn = dts.draw_problem(dts.Model(prior, dts.Gaussian(0.5), 6), 60)
    assert_takes_the_highest_bound(
        dts.policies.cited_linucb(drawn.model, bound=2.0),
        drawn.history,
        lambda x, y: np.linalg.solve(np.eye(3) + x.T @ x, x.T @ y),
        0.5 * np.sqrt(3 * np.log((1 + 60 * 3) / 0.05)) + 2.0,
    )


def test_ucb_glm():
    drawn = dts.draw_problem(problem("LN")[0], 60)
    alpha = 0.5 / 0.25 * np.sqrt(1.5 * np.log(1 + 200 / 3) + np.log(20))
    assert_takes_the_highest_bound(
        dts.policies.cited_ucb_glm(drawn.model), drawn.history, mode, alpha
    )


def test_glm_ts():
    model, history = problem("LN")
    means, precisions = np.zeros((6, 3)), np.ones((6, 3))
    for x, action, y in zip(history.contexts, history.actions, history.rewards, strict=True):
        means[action] = mode(x[None], y, means[action], precisions[action])
        chance = special.expit(x @ means[action])
        precisions[action] += x**2 * chance * (1 - chance)
    player = taught(dts.policies.cited_glm_ts(model), history)
    assert_allclose((player.means, player.variances), (means, 1 / precisions), atol=1e-6)
    for contexts in ("shared", "per-action"):
        result = dts.simulate(
            dts.Environment(model, contexts), ["cited_glm_ts", "uniform"], 200, 10
        )
        gap, error = result.difference("uniform", "cited GLM-TS")
        assert gap > 3 * error
