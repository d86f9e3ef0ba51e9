"""What an agent's speed is measured against. The libraries come with the group `benchmark`."""

from types import SimpleNamespace
from typing import Any

import numpy as np

ACTIONS, DIM = 10_000, 20
RNG = np.random.default_rng(0)


class NumpyLinTS:
    """The baseline: a (K, d, d) covariance array, one matrix-vector product and K scalar draws."""

    def __init__(self, actions: int = ACTIONS, dim: int = DIM) -> None:
        self.actions = actions
        self.means = np.zeros((actions, dim))
        self.covariances = np.tile(np.eye(dim), (actions, 1, 1))

    def select(self, x: np.ndarray) -> Any:
        """The best scalar draw."""
        if x.ndim == 1:
            means = self.means @ x
            variances = self.covariances.reshape(self.actions, -1) @ np.outer(x, x).ravel()
        else:
            means = np.einsum("ki,ki->k", self.means, x)
            variances = np.einsum("ki,ki->k", np.einsum("kij,kj->ki", self.covariances, x), x)
        return (means + np.sqrt(variances) * RNG.standard_normal(self.actions)).argmax()

    def select_many(self, xs: np.ndarray) -> Any:
        """The same for m shared contexts, by two matrix products."""
        outers = (xs[:, :, None] * xs[:, None]).reshape(len(xs), -1)
        scores = np.sqrt(outers @ self.covariances.reshape(self.actions, -1).T)
        scores *= RNG.standard_normal(scores.shape)
        scores += xs @ self.means.T
        return scores.argmax(1)

    def update(self, x: np.ndarray, action: int, reward: float) -> None:
        """Sherman and Morrison's rank-one update."""
        spread = self.covariances[action] @ x
        gain = spread / (1 + x @ spread)
        self.means[action] += gain * (reward - x @ self.means[action])
        self.covariances[action] -= np.outer(gain, spread)


def mabwiser() -> Any:
    """Its own linear Thompson sampling."""
    from mabwiser.mab import MAB, LearningPolicy

    mab = MAB(list(range(ACTIONS)), LearningPolicy.LinTS())
    mab.fit([0], [0.0], np.ones((1, DIM)))
    return SimpleNamespace(
        select=lambda x: mab.predict(x[None]),
        update=lambda x, action, reward: mab.partial_fit([action], [reward], x[None]),
    )


def bayesianbandits() -> Any:
    """Likewise."""
    from bayesianbandits import Arm, ContextualAgent, NormalRegressor, ThompsonSampling

    arms = [Arm(i, learner=NormalRegressor(alpha=1, beta=1)) for i in range(ACTIONS)]
    agent = ContextualAgent(arms, ThompsonSampling())
    return SimpleNamespace(
        select=lambda x: agent.pull(x[None])[0],
        update=lambda x, action, reward: agent.update(x[None], np.array([reward])),
    )
