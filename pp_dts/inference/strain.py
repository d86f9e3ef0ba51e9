"""Signs that a Gaussian is standing in for something that it cannot be. Neither needs MCMC."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.inference.chain import Normal
from pp_dts.model.history import Observations
from pp_dts.model.inputs import LARGEST
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.slots import times

ROWS = 8192  # examined; a longer history is sampled
CHUNK = 256  # rows in one compiled call, so that a growing history compiles nothing
LINES = 8  # of each kind
POINTS = np.arange(-4.0, 5.0)  # standard deviations along a line


def looseness(prior: Normal, posterior: Normal) -> float:
    """The centre's posterior standard deviation over its prior one, in the worst direction."""
    scale = np.linalg.norm(prior.root, axis=1, keepdims=True)
    scale = np.where(scale > 0, scale, 1.0)
    ratio = np.linalg.pinv(prior.root / scale, rtol=1e-6) @ (posterior.root / scale)
    return float(np.linalg.norm(ratio, 2))


def unevenness(
    family: RewardFamily, data: Observations, actions: tuple[Any, Any, Any], centre: Normal
) -> float:
    """The most that the log-likelihood's curvature varies along a line through the mean.

    The unit is the posterior's own curvature, and Gaussian rewards give zero. A line moves one
    row's score, and all else as the posterior ties it to that score: through the centre, or
    through the row's own action too. The most uneven rows get a line, without their own term,
    since EP gets the moments of one row exactly. What it gets wrong is many rows that cut off the
    same side, as rare or separable rewards do.

    `actions` holds the gains, offsets and covariances of (5), and `data` names rows of those.
    """
    if (total := len(data.rewards)) > ROWS:
        taken = np.random.default_rng(0).choice(total, ROWS, replace=False)
        data = Observations(*(column[taken] for column in data))
    contexts, slots, rewards = data
    gain, offset, covariance = actions
    lean, own = times(contexts, gain, slots), times(contexts, covariance, slots)
    mean = lean @ centre.mean + (contexts * offset[slots]).sum(1)
    shared, rows = lean @ centre.root, np.arange(len(mean))

    def bends(moves: np.ndarray) -> np.ndarray:
        chunks = np.resize(rows, (-(-len(rows) // CHUNK), CHUNK))
        found = [_bends(family, mean[at], moves[at], rewards[at]) for at in chunks]
        return np.concatenate(found)[: len(rows)]

    sds = np.sqrt(np.column_stack([(shared**2).sum(1), (own * contexts).sum(1).clip(0)]).cumsum(1))
    picks = np.resize(np.argsort(-np.ptp(bends(sds), axis=2), axis=0), (LINES, 2))
    moves = shared @ shared[picks.T.ravel()].T
    moves[:, LINES:] += own @ contexts[picks[:, 1]].T * (slots[:, None] == slots[picks[:, 1]])
    sizes = np.take_along_axis(sds, picks, axis=0).T.ravel()
    moves[picks.T.ravel(), np.arange(2 * LINES)] = 0.0
    ranges = np.ptp(bends(moves / np.where(sizes > 0, sizes, 1.0)).sum(0), axis=1)
    return float(ranges.max() * total / len(rows))


def drift(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> float:
    """Between (means, variances): the typical gap in standard deviations, or in their logarithm."""
    varies = theirs[1] > 0
    mean, variance, other_mean, other_variance = (x[varies] for x in (*ours, *theirs))
    gaps = (
        (mean - other_mean) / other_variance**0.5,
        np.log(variance.clip(1e-300) / other_variance) / 2,
    )
    return float(np.abs(gaps).mean(1).max()) if varies.any() else 0.0


@jax.jit
def _bends(family: RewardFamily, mean: Any, moves: Any, rewards: Any) -> Any:
    scores = mean[:, None, None] + moves[:, :, None] * POINTS
    bends = -jnp.diff(family.log_likelihood(scores, rewards[:, None, None]), 2)
    return jnp.nan_to_num(bends, nan=LARGEST).clip(-LARGEST, LARGEST)  # where a family overflows
