"""Each action's expected reward in one context, with an interval."""

import numpy as np
import pandas as pd
from scipy import special

from pp_dts.errors import InputError
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.scores import Scores, posterior_scores
from pp_dts.inference.solution import Solution
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.inputs import real_array
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.prior import action_root

DRAWS = 4000
AT_ONCE = 2**24  # numbers of θ
NODES = np.linspace(-12, 12, 241)  # standard deviations of a score, for the trapezoid rule


def tails_of(level: float) -> Float[Array, "2"]:
    """The probabilities below the two ends of an interval."""
    number = real_array(level, "level")
    if number.ndim or not 0 < number < 1:
        raise InputError(f"level must be one number between 0 and 1, such as 0.9, not {level!r}.")
    return (1 + np.array([-1, 1]) * number) / 2


@np.errstate(over="ignore")
def predicted(
    posterior: Posterior, context: Float[Array, "*K d"], tails: Float[Array, "2"]
) -> pd.DataFrame:
    """The posterior mean of g(x·θ) and its quantiles, given a context (d,) or (K, d)."""
    model = posterior.model
    labels = posterior.model.actions.array()
    contexts = np.broadcast_to(context, (len(labels), model.prior.dim))
    columns = np.empty((3, len(labels)))
    for part, at, places in posterior.split(np.arange(len(labels))):
        columns[:, at] = _columns(part, places, contexts[at], tails)
    return pd.DataFrame(columns.T, pd.Index(labels, name="action"), ["mean", "low", "high"])


def _columns(
    solution: Solution,
    places: Int[Array, "K"],
    contexts: Float[Array, "K d"],
    tails: Float[Array, "2"],
) -> Float[Array, "3 K"]:
    """The mean and the two quantiles, for some actions of one group."""
    reward = likelihood_of(solution.model.reward).mean
    if solution.monte_carlo:
        parts = []
        step = max(1, AT_ONCE // (DRAWS * contexts.shape[1]))
        for at in (slice(first, first + step) for first in range(0, len(places), step)):
            theta = solution.draw(DRAWS, places[at], np.random.default_rng(0))[0]
            rewards = reward(np.vecdot(theta, contexts[at]))
            parts.append([rewards.mean(0), *np.quantile(rewards, tails, axis=0)])
        return np.hstack(parts)
    mean, sd = _normal_scores(solution, places, contexts)
    average = special.softmax(-(NODES**2) / 2) @ reward(mean + sd * NODES[:, None])
    return np.vstack([average, reward(mean + sd * special.ndtri(tails)[:, None])])


def _normal_scores(
    solution: Solution, places: Int[Array, "K"], contexts: Float[Array, "K d"]
) -> tuple[Float[Array, "K"], Float[Array, "K"]]:
    """The scores' means and standard deviations."""
    root = action_root(solution.model.prior)
    scores = Scores(contexts.copy(), np.zeros(len(contexts)), ((contexts @ root) ** 2).sum(1))
    tried = np.flatnonzero(np.isin(places, solution.tried))
    of_tried = posterior_scores(solution.summed.rows, root, contexts[tried], places[tried])[0]
    for column, own in zip(scores, of_tried, strict=True):
        column[tried] = own
    mean, variance = scores.moments(solution.centre)
    return mean, np.sqrt(variance)
