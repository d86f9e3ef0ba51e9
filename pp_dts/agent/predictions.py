"""Each action's expected reward in one context, with an interval."""

import numpy as np
import pandas as pd
from scipy import special

from pp_dts.errors import InputError
from pp_dts.inference.grouped import GroupedPosterior
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.scores import Scores, posterior_scores
from pp_dts.model.inputs import real_array
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.prior import action_root

DRAWS = 4000
AT_ONCE = 2**24  # numbers of θ
NODES = np.linspace(-12, 12, 241)  # standard deviations of a score, for the trapezoid rule


def tails_of(level: float) -> np.ndarray:
    """The probabilities below the two ends of an interval."""
    number = real_array(level, "level")
    if number.ndim or not 0 < number < 1:
        raise InputError(f"level must be one number between 0 and 1, such as 0.9, not {level!r}.")
    return (1 + np.array([-1, 1]) * number) / 2


@np.errstate(over="ignore")
def predicted(posterior: Posterior, context: np.ndarray, tails: np.ndarray) -> pd.DataFrame:
    """The posterior mean of g(x·θ) and its quantiles, given a context (d,) or (K, d)."""
    model = posterior.model
    labels = posterior.model.actions.array()
    contexts = np.broadcast_to(context, (len(labels), model.prior.dim))
    every = np.arange(len(labels))
    columns = np.empty((3, len(labels)))
    grouped = isinstance(posterior, GroupedPosterior)
    for part, at, places in posterior._split(every) if grouped else [(posterior, every, every)]:  # type: ignore[attr-defined]
        columns[:, at] = _columns(part, places, contexts[at], tails)
    return pd.DataFrame(columns.T, pd.Index(labels, name="action"), ["mean", "low", "high"])


def _columns(
    posterior: Posterior, positions: np.ndarray, contexts: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """Those of some actions of one group, (3, actions)."""
    reward = likelihood_of(posterior.model.reward).mean
    labels = posterior.model.actions.array()[positions]
    if posterior.monte_carlo:
        parts = []
        step = max(1, AT_ONCE // (DRAWS * contexts.shape[1]))
        for at in (slice(first, first + step) for first in range(0, len(labels), step)):
            theta = posterior.sample(DRAWS, 0, labels[at])["theta"].to_numpy()[0]
            rewards = reward(np.vecdot(theta, contexts[at]))
            parts.append([rewards.mean(0), *np.quantile(rewards, tails, axis=0)])
        return np.hstack(parts)
    mean, sd = _normal_scores(posterior, positions, contexts)
    average = special.softmax(-(NODES**2) / 2) @ reward(mean + sd * NODES[:, None])
    return np.vstack([average, reward(mean + sd * special.ndtri(tails)[:, None])])


def _normal_scores(
    posterior: Posterior, positions: np.ndarray, contexts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores' means and standard deviations."""
    root = action_root(posterior.model.prior)
    rows = posterior._solution.rows
    scores = Scores(contexts.copy(), np.zeros(len(contexts)), ((contexts @ root) ** 2).sum(1))
    tried = np.flatnonzero(np.isin(positions, rows.actions))
    for column, own in zip(
        scores, posterior_scores(rows, root, contexts[tried], positions[tried])[0], strict=True
    ):
        column[tried] = own
    mean, variance = scores.moments(posterior._centre)
    return mean, np.sqrt(variance)
