"""A reward family's likelihood at NumPy arrays of scores.

The built-in families are written out, so that a round never waits for JAX. A test holds each to
its `distribution`. Any other family is differentiated and compiled by JAX.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.compiling import compiled
from pp_dts.model.history import Observations, take
from pp_dts.model.rewards import Bernoulli, Gaussian, Poisson, RewardFamily, curvature, slope
from pp_dts.model.tracing import by_rows, to_numpy


class Likelihood(NamedTuple):
    """Functions of scores and rewards, which broadcast against each other."""

    log: Callable[[Any, Any], np.ndarray]  # up to a term that is free of the score
    derivatives: Callable[[Any, Any], Any]  # the slope of `log`, and minus its second derivative
    mean: Callable[[Any], np.ndarray]  # of the reward, from the scores alone
    smooth: bool = True  # whether it is log-concave, and changes shape over a unit of score or more
    logistic: bool = False  # whether a reward of 1 has the probability expit(score)


def likelihood_of(family: RewardFamily) -> Likelihood:
    """A family's likelihood. A subclass is not its parent, since it may have changed that."""
    if type(family) is Gaussian:
        precision = family.sigma**-2
        return Likelihood(
            lambda score, reward: -precision * (reward - score) ** 2 / 2,
            lambda score, reward: (precision * (reward - score), precision + 0 * score),
            np.asarray,
        )
    return BUILT_IN.get(type(family)) or Likelihood(
        functools.partial(_elementwise, _log, family),
        functools.partial(_elementwise, _derivatives, family),
        functools.partial(_elementwise, _mean, family),
        smooth=False,
    )


@np.errstate(all="ignore")
def summed_log_likelihood(
    likelihood: Likelihood, data: Observations, theta: Float[Array, "m d"]
) -> Float[Array, "m"]:
    """The log likelihood of all of one action's rows, at each of many θ."""
    total = np.zeros(len(theta))
    # In blocks whose scores stay in the processor's cache.
    height = min(max(len(data.rewards), 1), 64)
    width = 2**14 // height
    blocks = itertools.product(range(0, len(data.rewards), height), range(0, len(theta), width))
    for row, column in blocks:
        contexts, _, rewards, weights = take(data, slice(row, row + height))
        some = slice(column, column + width)
        total[some] += weights @ likelihood.log(contexts @ theta[some].T, rewards[:, None])
    # A family's own arithmetic overflows only where its likelihood has vanished.
    return np.where(np.isfinite(total), total, -np.inf)


def check_rises(family: RewardFamily) -> None:
    """Refuse a family that a policy could not choose for."""
    if not (np.diff(likelihood_of(family).mean(np.linspace(-1.0, 1.0, 3))) > 0).all():
        raise InputError(
            f"The mean of {family!r} must rise with the score, since a policy chooses the highest "
            "score. Change the sign of the score in its distribution."
        )


def _bernoulli_log(score: Any, reward: Any) -> np.ndarray:
    margin = (2 * reward - 1) * score
    odds = np.exp(-np.minimum(np.abs(margin), 100.0))  # an exponential that underflows is slow
    return np.minimum(margin, 0.0) - np.log1p(odds)


def _bernoulli_derivatives(score: Any, reward: Any) -> Any:
    sign = 2 * reward - 1
    other = expit(-sign * score)  # the probability of the reward that did not come
    return sign * other, other * expit(sign * score)


def _poisson_derivatives(score: Any, reward: Any) -> Any:
    rate = np.exp(score)
    return reward - rate, rate


BUILT_IN: dict[type, Likelihood] = {
    Bernoulli: Likelihood(_bernoulli_log, _bernoulli_derivatives, expit, logistic=True),
    Poisson: Likelihood(
        lambda score, reward: reward * score - np.exp(score),
        _poisson_derivatives,
        np.exp,
    ),
}


def _elementwise(function: Callable[..., Any], family: RewardFamily, *arrays: Any) -> np.ndarray:
    """Flatten the arrays, so that their shapes compile nothing."""
    arrays = np.broadcast_arrays(*(np.asarray(array, float) for array in arrays))
    found = by_rows(lambda *flat: to_numpy(function(family, *flat)), *map(np.ravel, arrays)).T
    return found.reshape((*found.shape[:-1], *arrays[0].shape))


@compiled
def _log(family: RewardFamily, scores: Any, rewards: Any) -> Any:
    return family.log_likelihood(scores, rewards)


@compiled
def _derivatives(family: RewardFamily, scores: Any, rewards: Any) -> Any:
    return jnp.column_stack([slope(family, scores, rewards), curvature(family, scores, rewards)])


@compiled
def _mean(family: RewardFamily, scores: Any) -> Any:
    return family.mean(scores)
