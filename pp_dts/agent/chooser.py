"""Algorithm 1's arg max from one scalar x·θ_i for each action, never θ_i itself.

None of this approximates. Choices go by the score and not the mean reward, which saturates. A
`mask` is None, or K booleans that say which actions are eligible.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from pp_dts.errors import OVERFLOW, InputError
from pp_dts.inference.online.belief import Belief
from pp_dts.inference.online.ledger import Tried


class Rule(NamedTuple):
    """An action's value is mean + sd · (optimism + noise · z), for a standard normal z.

    The defaults are Thompson sampling. With no noise, the value is an upper confidence bound.
    """

    optimism: float = 0.0
    noise: float = 1.0

    def values(
        self, belief: Belief, contexts: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations of the values, in the shapes of `Belief.scores`."""
        if self is THOMPSON:
            return belief.scores(contexts, draws)
        mean, sd = belief.given_centre(contexts, draws)
        return mean + self.optimism * sd, self.noise * sd


THOMPSON = Rule()
EXPLORE = "thompson", "optimistic"


def rule_of(explore: str, actions: int) -> Rule:
    """The rule that has this name, for a choice among so many actions.

    Thompson sampling favours the luckiest of K uncertain actions by about √(2 log K) standard
    deviations, so among many it never stops trying new ones. Under the optimistic rule that luck
    is half a standard deviation whatever K is, and the rest is a margin: wide where there are few
    actions to rule out, and narrower where there are many.
    """
    if explore == "thompson":
        return THOMPSON
    return Rule(1.5 + 100 / (100 + actions), 0.5 / math.sqrt(2 * math.log(max(actions, 2))))


def choose(
    belief: Belief, contexts: np.ndarray, draws: np.ndarray, mask: Any, rule: Rule, rng: Generator
) -> np.ndarray:
    """The position of the best action under each of m draws. `Belief.scores` has the shapes.

    Where the untried actions are alike and share the context, the best of them is one draw.
    """
    mean, sd = rule.values(belief, contexts, draws)
    tried = belief.tried
    normals = rng.standard_normal(mean.shape)
    if contexts.shape[1] > 1 or not belief.alike:
        return arg_max(_drawn(mean, sd, normals, mask), rng)

    untried = count_untried(tried, mask)
    normals[:, -1] = largest_normal(untried, rng, len(mean)) if untried else 0.0
    allowed = None if mask is None else np.append(mask[tried.positions], True)
    values = _drawn(mean, sd, normals, allowed)
    slots = arg_max(values, rng, untried) if untried else arg_max(values[:, :-1], rng)
    return positions_of(tried, slots, mask, rng)


def rank(
    belief: Belief, context: np.ndarray, k: int, mask: Any, rule: Rule, rng: Generator
) -> np.ndarray:
    """The positions of the k best actions under one draw, best first, with ties in any order."""
    mean, sd = rule.values(belief, np.atleast_2d(context)[None], belief.draw(rng, 1))
    if belief.alike and (context.ndim == 1 or len(context) == 1):
        mean = mean[:, belief.tried.slots]
        sd = sd[:, belief.tried.slots]
    values = _drawn(finite(mean), finite(sd), rng.standard_normal(mean.shape), mask)[0]
    best = np.flatnonzero(values >= np.partition(values, -k)[-k])
    return best[np.lexsort((rng.random(len(best)), -values[best]))[:k]]


def arg_max(values: np.ndarray, rng: Generator, last: int = 1) -> np.ndarray:
    """Each row's best column, ties broken uniformly. The last column stands for `last` actions."""
    tied = values == finite(values.max(axis=1, keepdims=True))
    if np.count_nonzero(tied) == len(values):
        return tied.argmax(1)
    waits = rng.standard_exponential(values.shape)  # the first of those that tie wins
    waits[:, -1] /= last
    return np.where(tied, waits, np.inf).argmin(1)


def count_untried(tried: Tried, mask: Any) -> int:
    """How many eligible actions are untried."""
    return len(tried.slots) - tried.count if mask is None else (tried.slots[mask] < 0).sum()


def largest_normal(count: int, rng: Generator, size: int) -> np.ndarray:
    """Draws of the largest of `count` standard normals: Φ⁻¹(u^(1/count)), for a uniform u."""
    return special.ndtri_exp(rng.standard_exponential(size) / -count)


def positions_of(tried: Tried, slots: np.ndarray, mask: Any, rng: Generator) -> np.ndarray:
    """The action in each slot. The slot after the last stands for any eligible untried action."""
    positions = slots.copy()
    for row, slot in enumerate(slots.tolist()):
        if slot < tried.count:
            positions[row] = tried.positions[slot]
        elif mask is None and 2 * tried.count <= len(tried.slots):  # at a cost that is free of K
            while tried.slots[any_one := int(len(tried.slots) * rng.random())] >= 0:
                pass
            positions[row] = any_one
        else:
            untried = np.flatnonzero(tried.slots < 0 if mask is None else mask & (tried.slots < 0))
            positions[row] = untried[int(len(untried) * rng.random())]
    return positions


def finite(values: np.ndarray) -> np.ndarray:
    """Refuse scores that have overflowed."""
    if not np.isfinite(values).all():
        raise InputError(f"The scores are not finite: {OVERFLOW}")
    return values


def _drawn(mean: Any, sd: Any, normals: np.ndarray, mask: Any) -> np.ndarray:
    values = mean + sd * normals
    return values if mask is None else np.where(mask, values, -np.inf)
