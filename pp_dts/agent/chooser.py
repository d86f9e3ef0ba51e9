"""Algorithm 1's arg max from one scalar x·θ_i for each action, never θ_i itself.

None of this approximates. Choices go by the score and not the mean reward, which saturates.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import special

from pp_dts.errors import OVERFLOW, InputError
from pp_dts.inference.online.belief import Belief
from pp_dts.inference.online.ledger import Tried
from pp_dts.model.axes import Array, Bool, Float, Int, Shaped

Mask: TypeAlias = Bool[Array, "actions"] | None  # which actions are eligible; None is all
Counts: TypeAlias = int | Int[Array, "_"]


class Rule(NamedTuple):
    """An action's value is mean + sd · (optimism + noise · z), for a standard normal z.

    The defaults are Thompson sampling. With no noise, the value is an upper confidence bound.
    The mean and sd are those given a draw of the centre, unless they are `marginal`.
    """

    optimism: float = 0.0
    noise: float = 1.0
    marginal: bool = False

    def values(
        self, belief: Belief, contexts: Float[Array, "#m #K d"], draws: Shaped[Array, "m ..."]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """The means and standard deviations of the values, in the shapes of `Belief.scores`."""
        if self is THOMPSON:
            return belief.scores(contexts, draws)
        if self.marginal:
            mean, sd = belief.moments(contexts[0])
            mean = np.broadcast_to(mean, (len(draws), len(mean)))
            sd = sd[None]
        else:
            mean, sd = belief.given_centre(contexts, draws)
        return self.of(mean, sd)

    def of(
        self, mean: Float[Array, "m columns"], sd: Float[Array, "#m columns"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """The means and standard deviations of the values, from those of the scores."""
        return mean + self.optimism * sd, self.noise * sd


THOMPSON = Rule()
EXPLORE = "thompson", "optimistic"


def rule_of(explore: str, actions: int, described: bool = False) -> Rule:
    """The rule that has this name, for a choice among so many actions.

    Thompson sampling favours the luckiest of K uncertain actions by about √(2 log K) standard
    deviations, so among many it never stops trying new ones. Under the optimistic rule that luck
    is half a standard deviation whatever K is, and the rest is a margin: wide where there are few
    actions to rule out, and narrower where there are many. Where the actions are `described` by
    item features, a draw of the centre would bring that luck back, so none is made.
    """
    if explore == "thompson":
        return THOMPSON
    noise = 0.5 / math.sqrt(2 * math.log(max(actions, 2)))
    return Rule(1.5 + 100 / (100 + actions), noise, described)


def choose(
    belief: Belief,
    contexts: Float[Array, "#m #K d"],
    draws: Shaped[Array, "m ..."],
    mask: Mask,
    rule: Rule,
    rng: Generator,
) -> Int[Array, "m"]:
    """The position of the best action under each of m draws. `Belief.scores` has the shapes.

    Where the untried actions are alike and share the context, the best of them is one draw.
    """
    mean, sd = rule.values(belief, contexts, draws)
    tried = belief.tried
    normals = rng.standard_normal(mean.shape)
    if contexts.shape[1] > 1 or not belief.alike:
        return arg_max(_drawn(mean, sd, normals, mask), rng)

    untried = count_untried(tried, mask)
    if untried:
        normals[:, -1] = largest_normal(untried, rng, len(mean))
    allowed = None if mask is None else np.append(mask[tried.positions], True)
    values = _drawn(mean, sd, normals, allowed)
    if not untried:
        return tried.positions[arg_max(values[:, :-1], rng)]
    return positions_of(tried, arg_max(values, rng, untried), mask, rng)


def rank(
    belief: Belief, context: Float[Array, "*K d"], k: int, mask: Mask, rule: Rule, rng: Generator
) -> Int[Array, "k"]:
    """The positions of the k best actions under one draw, best first, with ties in any order."""
    mean, sd = rule.values(belief, np.atleast_2d(context)[None], belief.draw(rng, 1))
    if belief.alike and (context.ndim == 1 or len(context) == 1):
        mean = mean[:, belief.tried.slots]
        sd = sd[:, belief.tried.slots]
    values = _drawn(finite(mean), finite(sd), rng.standard_normal(mean.shape), mask)[0]
    best = np.flatnonzero(values >= np.partition(values, -k)[-k])
    return best[np.lexsort((rng.random(len(best)), -values[best]))[:k]]


def arg_max(values: Float[Array, "m columns"], rng: Generator, last: Counts = 1) -> Int[Array, "m"]:
    """Each row's best column, ties broken uniformly. The `last` stand for so many actions each."""
    best = values.argmax(1)  # or the first NaN
    if len(values) == 1:  # whose usual case is sooner seen from plain numbers
        top = values.item(best.item())
        if math.isfinite(top) and np.count_nonzero(values == top) == 1:
            return best
    tied = values == finite(values.max(1, keepdims=True))
    if np.count_nonzero(tied) == len(values):
        return best
    waits = rng.standard_exponential(values.shape)  # the first of those that tie wins
    waits[:, values.shape[1] - np.size(last) :] /= last
    return np.where(tied, waits, np.inf).argmin(1)


def count_untried(tried: Tried, mask: Mask) -> int:
    """How many eligible actions are untried."""
    return len(tried.slots) - tried.count if mask is None else (tried.slots[mask] < 0).sum()


def largest_normal(count: Counts, rng: Generator, size: int) -> Float[Array, "m"]:
    """Draws of the largest of `count` standard normals: Φ⁻¹(u^(1/count)), for a uniform u."""
    return special.ndtri_exp(rng.standard_exponential(size) / -count)


def positions_of(
    tried: Tried, slots: Int[Array, "m"], mask: Mask, rng: Generator
) -> Int[Array, "m"]:
    """The action in each slot. The slot after the last stands for any eligible untried action."""
    positions = slots.copy()
    for row, slot in enumerate(slots.tolist()):
        if slot < tried.count:
            positions[row] = tried.positions[slot]
        elif mask is None and 2 * tried.count <= len(tried.slots):  # at a cost that is free of K
            while True:
                positions[row] = int(len(tried.slots) * rng.random())
                if tried.slots[positions[row]] < 0:
                    break
        else:
            untried = np.flatnonzero(tried.slots < 0 if mask is None else mask & (tried.slots < 0))
            positions[row] = untried[int(len(untried) * rng.random())]
    return positions


def finite(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Refuse scores that have overflowed."""
    if np.count_nonzero(np.isfinite(values)) < values.size:
        raise InputError(f"The scores are not finite: {OVERFLOW}")
    return values


def _drawn(
    mean: Float[Array, "m columns"],
    sd: Float[Array, "#m columns"],
    normals: Float[Array, "m columns"],
    mask: Mask,
) -> Float[Array, "m columns"]:
    values = mean + sd * normals
    return values if mask is None else np.where(mask, values, -np.inf)
