"""The manual's page of plain NumPy, held to `fit` and to `Agent`."""

import re
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import pp_dts as dts
from tests import oracles

PAGE = Path(__file__).parents[2] / "docs" / "tutorials" / "learn.md"
MODEL = oracles.random_linear_model(3, dim=2, levels=3, actions=4, affine=False)


class Noise:
    """Stands in for a generator, and gives out these numbers in turn."""

    def __init__(self, values):
        self.values = iter(values)

    def standard_normal(self, count):
        return np.array([next(self.values) for _ in range(count)])


def played(rounds):
    """The page's agent, and the history that it chose."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1], names)
    rng = np.random.default_rng(0)
    W = [link.matrix for link in MODEL.prior.links]
    plain = names["DTS"](W, MODEL.prior.covariances, MODEL.reward.sigma, 4, rng)
    theta = rng.normal(size=(4, 2))
    rows = []
    for x in rng.normal(size=(rounds, 2)):
        action = plain.select(x)
        rows.append((x, action, x @ theta[action] + MODEL.reward.sigma * rng.normal()))
        plain.update(*rows[-1])
    return plain, dts.History(*zip(*rows, strict=True))


def test_the_page_has_the_posterior_of_fit():
    plain, history = played(20)
    posterior = dts.fit(MODEL, history)
    for level, (G, B) in enumerate(plain.ascend(), 1):
        assert_allclose(G, posterior.evidence(level).precision, atol=1e-10)
        assert_allclose(B, posterior.evidence(level).information, atol=1e-10)

    # A draw is linear in its noise, so no noise gives its mean, and unit vectors a root.
    draws = []
    for noise in np.vstack([np.zeros(14), np.eye(14)]):
        plain.rng = Noise(noise)
        draws.append(plain.sample())
    mean, *moved = draws
    root = np.stack(moved - mean, axis=-1)
    assert_allclose(mean, posterior.mean(), atol=1e-10)
    assert_allclose(root @ root.mT, posterior.covariance(), atol=1e-10)


def test_the_page_chooses_as_the_agent_does():
    plain, history = played(12)
    agent = dts.Agent(MODEL)
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.update(*row)
    x = np.array([1.0, -0.5])
    ours = np.bincount([plain.select(x) for _ in range(2000)], minlength=4)
    theirs = np.bincount(agent.select_many(np.tile(x, (20_000, 1))), minlength=4)
    assert stats.chi2_contingency([ours, theirs]).pvalue > 0.001
