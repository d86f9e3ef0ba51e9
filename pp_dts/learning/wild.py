"""Wild values, such as a date typed as an age.

In a linear model one such row outweighs all the others, so it is left out while it is rare. Leaving
out rows by their contexts biases nothing. A large reward may be a true jackpot, so a reward is left
out only if it is absurdly far from all others, and only until a second one comes.
"""

from collections.abc import Sequence

import numpy as np

from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Bool, Float

RARE = 0.05  # the largest share of a column's values that can be wild
FEWEST = 20  # values, among which one can be rare
REACH = 20.0  # times as far from the median as all but the rare ones; 40 sds of a Gaussian
ABSURD = 1000.0  # standard deviations of the other rewards
SAMPLE = 4096  # rows that are looked at for the bounds


def bounds_of(contexts: Float[Array, "n d"], own: int) -> Float[Array, "2 d"]:
    """Those of the tame values in the first `own` features. They are infinite where unknown.

    Values at the median do not count, so that a column which is mostly 0 is judged by the rest.
    """
    bounds = np.outer([-np.inf, np.inf], np.ones(contexts.shape[1]))
    if len(contexts) < FEWEST:
        return bounds
    rows = np.random.default_rng(0).choice(len(contexts), min(len(contexts), SAMPLE), False)
    sample = contexts[rows, :own]
    median = np.median(sample, axis=0)
    distances = np.sort(np.abs(sample - median), axis=0)
    counts = np.count_nonzero(distances, axis=0)
    usual = distances[-1 - (RARE * counts).astype(int), np.arange(own)]
    bounds[:, :own] = median + np.outer([-1, 1], np.where(counts < FEWEST, np.inf, REACH * usual))
    return bounds


def widest(old: Float[Array, "2 d"], new: Float[Array, "2 d"]) -> Float[Array, "2 d"]:
    """The bounds that hold both of these, or whichever is known."""
    both = np.array([np.minimum(old[0], new[0]), np.maximum(old[1], new[1])])
    return np.where(np.isinf(old), new, np.where(np.isinf(new), old, both))


def outside(bounds: Float[Array, "2 d"], contexts: Float[Array, "n d"]) -> Bool[Array, "n d"]:
    """Which values lie outside their bounds."""
    return (contexts < bounds[0]) | (contexts > bounds[1])


def is_absurd(others: Tally, reward: Float[Array, "*n"], weight: Float[Array, "*n"]) -> bool:
    """Whether any of some rewards is absurdly far from the `others`."""
    if others.weight < FEWEST or not others.varied:
        return False
    squares = np.minimum(weight, 1.0) * (reward - others.mean) ** 2
    return bool((squares > ABSURD**2 * others.squares / others.weight).any())


def lone(tally: Tally, rewards: Float[Array, "n"], weights: Float[Array, "n"]) -> Bool[Array, "n"]:
    """Which one of the `rewards`, if any, is absurdly far from the rest and those of the tally."""
    found = np.zeros(len(rewards), bool)
    if len(rewards):
        centre = tally.plus(rewards, weights).mean
        found[(np.minimum(weights, 1.0) * (rewards - centre) ** 2).argmax()] = True
    others = tally.plus(rewards[~found], weights[~found])
    return found & is_absurd(others, rewards[found], weights[found])


def in_words(
    names: Sequence[object], values: Bool[Array, "n d"], rewards: Float[Array, "_"]
) -> list[str]:
    """What is wild: the `values` of the features that have these `names`, and some `rewards`."""
    found = [
        f"The column {names[place]!r} has a wild value"
        for place in np.flatnonzero(values.any(0)).tolist()
    ]
    found += [f"The reward {reward:g} is wild" for reward in rewards]
    return [f"{words}, far beyond nearly all the others." for words in found]
