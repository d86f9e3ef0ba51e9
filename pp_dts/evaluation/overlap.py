"""How much of what a policy does the log can speak for, and what the rest might earn."""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.inputs import real_array
from pp_dts.tables.log import Log

# The rule of three, for one end of a 95% interval: a kind of round that is expected this many times
# is still absent from 2.5% of logs.
UNSEEN = float(-np.log(0.025))


class Overlap(NamedTuple):
    """A policy against the logging policy.

    Attributes:
        weights: (n,), its probability of each logged action over the logged one.
        blind: (n,), its probability of an action that the logging policy may never take in that
            row. Under an unknown design this is 1 - weight, which is right on average.
        logged_shares: cumulative shares of the logging policy's rounds, from the heaviest on.
        own_shares: the shares of this policy's rounds that those stand for.
        heaviest: the largest weight that a row could have had.
    """

    weights: np.ndarray
    blind: np.ndarray
    logged_shares: np.ndarray
    own_shares: np.ndarray
    heaviest: float

    @classmethod
    def of(
        cls,
        weights: np.ndarray,
        blind: np.ndarray,
        rounds: np.ndarray,
        chance: np.ndarray,
        propensity: np.ndarray,
    ) -> "Overlap":
        """The last two are each policy's probability of the action of most weight in each row."""
        order = np.argsort(-chance / propensity)
        shares = rounds / rounds.sum()
        logged_shares = np.append(0, np.cumsum((propensity * shares)[order]))
        own_shares = np.append(0, np.cumsum((chance * shares)[order]))
        heaviest = chance[order[0]] / propensity[order[0]]
        return cls(weights, blind, logged_shares, own_shares, heaviest)

    def missed(self, share: np.ndarray) -> np.ndarray:
        """The largest share of the policy's rounds that a `share` of the log's can stand for."""
        return np.interp(share, self.logged_shares, self.own_shares)


def reward_limits(log: Log, given: Any) -> np.ndarray:
    """The least and the most mean reward of an action where the log is blind.

    Clicks and their rates lie from 0 to 1. Other rewards have no sure limits, and an action that a
    logging policy shuns may be worse than any that it takes. So the limits lie a standard deviation
    outside the logged rewards, though not past 0 if all of those are on one side of it.
    """
    if given is not None:
        limits = real_array(given, "reward_range")
        if limits.shape != (2,) or limits[0] >= limits[1]:
            raise InputError(f"reward_range must be two numbers, the lower first, not {given!r}.")
        mean = np.average(log.rewards, weights=log.weights)
        if not limits[0] <= mean <= limits[1]:
            raise InputError(
                f"reward_range is {limits[0]:g} to {limits[1]:g}, but the log's mean reward is "
                f"{mean:.4g}. It must hold every action's mean reward in every context."
            )
        return limits
    if holds_clicks(log):
        return np.array([0.0, 1.0])
    rewards = _earned(log)
    least = rewards.min()
    most = rewards.max()
    limits = np.array([least - rewards.std(), most + rewards.std()])
    return limits.clip(0 if least >= 0 else -np.inf, 0 if most <= 0 else np.inf)


def holds_clicks(log: Log) -> bool:
    """Whether its rewards are clicks, or click rates beside their impressions."""
    rewards = _earned(log)
    in_range = rewards.min() >= 0 and rewards.max() <= 1
    return bool(in_range and (log.weights is not None or not (rewards % 1).any()))


def _earned(log: Log) -> np.ndarray:
    return log.rewards if log.weights is None else log.rewards[log.weights > 0]
