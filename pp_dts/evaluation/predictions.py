"""The model of rewards behind the doubly robust estimate: linear, with actions pooled.

It need not be right, only better than nothing. No row is predicted by a fit that has seen it,
or any other row of its unit.
"""

import warnings
from typing import NamedTuple

import numpy as np

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.fitting import fit_quietly
from pp_dts.learning.empirical_bayes import empirical_bayes
from pp_dts.model.history import History

FOLDS = 5
MOST_VARYING = 8  # features; with more, the search is slow, and only the intercept varies


class Predictor(NamedTuple):
    """Called on some of a log's rows, it gives every action's expected reward, (rows, K)."""

    contexts: np.ndarray
    folds: np.ndarray  # (n,)
    theta: np.ndarray  # (FOLDS, K, d); a row uses the fit that left out its fold
    limits: tuple[float, float]

    @classmethod
    def of(
        cls,
        contexts: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        count: int,
    ) -> "Predictor":
        """`actions` are positions among `count`, or negative for those not to be predicted."""
        contexts = np.column_stack([np.ones(len(rewards)), contexts[:, np.ptp(contexts, 0) > 0]])
        actions = np.where(actions < 0, count, actions)
        folds = units % FOLDS
        theta = np.zeros((FOLDS, count, contexts.shape[1]))
        theta[..., 0] = rewards.mean()
        varying = None if contexts.shape[1] <= MOST_VARYING else [0]
        try:
            with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
                history = History(contexts, actions, rewards, weights)
                model = empirical_bayes(history, actions=count + 1, varying=varying).model
        except InputError:  # the log is too small, or too regular, to learn from
            return cls(contexts, folds, theta, (rewards.min(), rewards.max()))
        for fold in range(FOLDS):
            others = History(contexts, actions, rewards, weights * (folds != fold))
            theta[fold] = fit_quietly(model, others, "exact", 0).mean()[:count]
        return cls(contexts, folds, theta, (rewards.min(), rewards.max()))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), self.theta.shape[1]))
        for fold, theta in enumerate(self.theta):
            inside = self.folds[rows] == fold
            found[inside] = self.contexts[rows[inside]] @ theta.T
        return found.clip(*self.limits)
