"""Each action's expected reward in some contexts, with an interval."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pp_dts.errors import InputError
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.scores import Scores, posterior_scores
from pp_dts.inference.solution import Solution
from pp_dts.learning.standard import unseen_variance
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.inputs import check_memory, real_array
from pp_dts.model.learned import Learned
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.prior import action_root
from pp_dts.progress import ticker

COLUMNS = "mean", "low", "high"
DRAWS = 4000
AT_ONCE = 2**22  # numbers in one array
NODES = np.linspace(-12, 12, 241)  # standard deviations of a score, for the trapezoid rule


def tails_of(level: float) -> Float[Array, "2"]:
    """The probabilities below the two ends of an interval."""
    number = real_array(level, "level")
    if number.ndim or not 0 < number < 1:
        raise InputError(f"level must be one number between 0 and 1, such as 0.9, not {level!r}.")
    return (1 + np.array([-1, 1]) * number) / 2


@np.errstate(over="ignore")
def predicted(
    posterior: Posterior,
    rounds: Float[Array, "n *K _"],
    expand: Callable[..., Any],
    tails: Float[Array, "2"],
) -> Float[Array, "_ 3"]:
    """The posterior mean of g(x·θ) and its quantiles, for each round and within it each action.

    `expand` makes a context, (d,) or (K, d), of a round.
    """
    shape = count, dim = len(posterior.model.actions), posterior.model.prior.dim
    check_memory(3 * len(rounds) * count, "The predictions", "Use fewer rows")
    found = np.empty((len(rounds), count, 3))
    step = max(1, AT_ONCE // (count * max(dim, len(NODES))))
    tick = ticker()
    for first in range(0, len(rounds), step):
        some = slice(first, first + step)
        contexts = np.array([np.broadcast_to(expand(own), shape) for own in rounds[some]])
        unseen = _unseen(posterior.model.prior.learned, contexts)
        for part, at, places in posterior.split(np.arange(count)):
            columns = _from_draws if part.monte_carlo else _from_moments
            found[some, at] = columns(part, places, contexts[:, at], unseen[:, at], tails)
        tick(f"Predicting round {first + 1} of {len(rounds)}")
    return found.reshape(-1, 3)


def _from_draws(
    solution: Solution,
    places: Int[Array, "K"],
    contexts: Float[Array, "m K d"],
    unseen: Float[Array, "m K"],
    tails: Float[Array, "2"],
) -> Float[Array, "m K 3"]:
    """The mean and the two quantiles, for some actions of one group, with `_unseen` added."""
    reward = likelihood_of(solution.model.reward).mean
    found = np.empty((*contexts.shape[:2], 3))
    step = max(1, AT_ONCE // (DRAWS * contexts.shape[2]))
    for at in (slice(first, first + step) for first in range(0, len(places), step)):
        rng = np.random.default_rng(0)
        theta = solution.draw(DRAWS, places[at], rng)[0]
        noise = rng.standard_normal((DRAWS, 1))
        for row, own in enumerate(contexts):
            rewards = reward(np.vecdot(theta, own[at]) + noise * np.sqrt(unseen[row, at]))
            found[row, at] = np.vstack([rewards.mean(0), np.quantile(rewards, tails, axis=0)]).T
    return found


def _from_moments(
    solution: Solution,
    places: Int[Array, "K"],
    contexts: Float[Array, "m K d"],
    unseen: Float[Array, "m K"],
    tails: Float[Array, "2"],
) -> Float[Array, "m K 3"]:
    """The same where the scores are Gaussian."""
    reward = likelihood_of(solution.model.reward).mean
    rows = contexts.reshape(-1, contexts.shape[2])
    mean, variance = _normal_scores(solution, np.tile(places, len(contexts)), rows)
    sd = np.sqrt(variance + unseen.ravel())
    average = special.softmax(-(NODES**2) / 2) @ reward(mean + sd * NODES[:, None])
    found = np.vstack([average, reward(mean + sd * special.ndtri(tails)[:, None])])
    return found.T.reshape(*contexts.shape[:2], 3)


def _unseen(learned: Learned | None, contexts: Float[Array, "m K d"]) -> Float[Array, "m K"]:
    """The variance that a score gains from levels which a learned prior has not seen."""
    if learned is None:
        return np.zeros(contexts.shape[:2])
    rows = contexts.reshape(-1, contexts.shape[2])
    return unseen_variance(learned, rows).reshape(contexts.shape[:2])


def _normal_scores(
    solution: Solution, places: Int[Array, "n"], contexts: Float[Array, "n d"]
) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
    """The scores' means and variances."""
    root = action_root(solution.model.prior)
    scores = Scores(contexts.copy(), np.zeros(len(contexts)), ((contexts @ root) ** 2).sum(1))
    tried = np.flatnonzero(np.isin(places, solution.tried))
    of_tried = posterior_scores(solution.summed.rows, root, contexts[tried], places[tried])[0]
    for column, own in zip(scores, of_tried, strict=True):
        column[tried] = own
    return scores.moments(solution.centre)
