"""Signs that a Gaussian is standing in for something that it cannot be. None needs MCMC."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import special

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.scores import Scores
from pp_dts.model.compiling import compiled
from pp_dts.model.history import Observations, take
from pp_dts.model.inputs import LARGEST
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import by_rows

ROWS = 8192  # examined; a longer history is sampled
LINES = 8  # of each kind
FARTHEST = 4.0  # shift of a score that `drift` tells from a larger one
POINTS = np.arange(-4.0, 5.0)  # standard deviations along a line


def looseness(prior: Normal, posterior: Normal) -> float:
    """The centre's posterior standard deviation over its prior one, in the worst direction."""
    scale = np.linalg.norm(prior.root, axis=1, keepdims=True)
    scale = np.where(scale > 0, scale, 1.0)
    ratio = np.linalg.pinv(prior.root / scale, rtol=1e-6) @ (posterior.root / scale)
    return float(np.linalg.norm(ratio, 2))


def examined(data: Observations) -> Observations:
    """At most `ROWS` rows that stand for all."""
    if (total := len(data.rewards)) <= ROWS:
        return data
    return take(data, np.random.default_rng(0).choice(total, ROWS, replace=False))


def unevenness(
    family: RewardFamily, data: Observations, scores: Scores, centre: Normal, total: int
) -> float:
    """The most that the log-likelihood's curvature varies along a line through the mean.

    The unit is the posterior's own curvature, and Gaussian rewards give zero. A line moves one
    row's score, and all else as the posterior ties it to that score: through the centre, or
    through the row's own action too. The most uneven rows get a line, without their own term,
    since EP gets the moments of one row exactly. What it gets wrong is many rows that cut off the
    same side, as rare or separable rewards do.

    `data` is what was `examined` of `total` rows.
    """
    if not total:
        return 0.0
    _, actions, rewards, weights = data
    mean, shared, own = scores.moments(centre)[0], scores.lean @ centre.root, scores.own

    def bends(moves: np.ndarray) -> np.ndarray:
        return by_rows(functools.partial(_bends, family), mean, moves, rewards)

    sds = np.sqrt(np.column_stack([(shared**2).sum(1), (own**2).sum(1)]).cumsum(1))
    each = np.ptp(bends(sds), axis=2) * weights.clip(max=1)[:, None]
    picks = np.resize(np.argsort(-each, axis=0), (LINES, 2))
    moves = shared @ shared[picks.T.ravel()].T
    moves[:, LINES:] += own @ own[picks[:, 1]].T * (actions[:, None] == actions[picks[:, 1]])
    sizes = np.take_along_axis(sds, picks, axis=0).T.ravel()
    counted = (weights[:, None] - (np.arange(len(mean))[:, None] == picks.T.ravel())).clip(0)
    along = (counted[:, :, None] * bends(moves / np.where(sizes > 0, sizes, 1.0))).sum(0)
    return float(np.ptp(along, axis=1).max() * total / len(mean))


def drift(rows: Rows, now: np.ndarray, contexts: np.ndarray) -> float:
    """How far r·θ now lies from where these rows were fitted, in their own standard deviations.

    Chance moves each by 1 at most. So this is the worst row, or all of them together in
    standard errors above that, if it is more. Under rare rewards a row's weight grows as the
    exponential of the score, so a move counts for more as it shifts the scores of `contexts`.
    """
    if not len(moves := now - rows.values[:, -1]):
        return 0.0
    if len(contexts):
        scale = np.abs(contexts).max(0).clip(1 / LARGEST)
        whitening = np.linalg.pinv(np.linalg.qr(contexts / scale, mode="r"), rtol=1e-8)
        sizes = np.linalg.norm(rows.values[:, :-2] / scale @ whitening, axis=1)
        shifts = np.abs(moves) / np.where(sizes > 0, sizes * len(contexts) ** 0.5, np.inf)
        moves = moves * special.exprel(shifts.clip(max=FARTHEST))
    return float(max(np.abs(moves).max(), (np.linalg.norm(moves) - len(moves) ** 0.5) * 2**0.5))


@compiled
def _bends(family: RewardFamily, mean: Any, moves: Any, rewards: Any) -> Any:
    scores = mean[:, None, None] + moves[:, :, None] * POINTS
    bends = -jnp.diff(family.log_likelihood(scores, rewards[:, None, None]), 2)
    return jnp.nan_to_num(bends, nan=LARGEST).clip(-LARGEST, LARGEST)  # where a family overflows
