"""Exact choices under shared contexts, that work out only the scores which might win.

Leave out x·c, which all actions share, and let s² = xᵀΣ_1 x. The best of the U untried actions is
one draw, s · level, with level = Φ⁻¹(u^(1/U)). A tried action's score is shift + sd · z, for a
standard normal z. By Cauchy and Schwarz that is at most s · √(reach² + z²) in every context, where
its reach is the length of its rows' misfits e - w·c.

Make z from an exponential draw E, by Φ(-z) = exp(-E). Then z² ≤ 2 E wherever z > 0, so an action
with reach² + 2 E ≤ level² has lost before its z or its score is known.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from pp_dts.agent.scores import Scores, finite

FEWEST = 256  # tried actions, up to which it is quicker to work out every score
LOWEST = 2.0  # level that is worth thinning against
GATHER = 12  # the cost of a row that is picked out, in rows that are read in order
AT_ONCE = 2**17  # numbers, which then stay in the processor's cache


def choose(
    scores: Scores, contexts: np.ndarray, centres: np.ndarray, mask: Any, rng: Generator
) -> np.ndarray:
    """The best position under each of m contexts and centres, among those that `mask` allows."""
    count, tried, untried = len(centres), scores.order[: scores.tried], scores.order[scores.tried :]
    allowed, untried = (True, untried) if mask is None else (mask[tried], untried[mask[untried]])
    spreads = contexts @ scores.covariance
    unseen = np.maximum(finite(np.vecdot(contexts, spreads)), 0.0)
    chosen, level = np.zeros(count, int), np.full(count, -np.inf)
    if len(untried):
        member, height = rng.random((2, count))
        chosen = untried[(member * len(untried)).astype(int)]
        level = special.ndtri_exp(np.log(height) / len(untried))

    top, thin = np.sqrt(unseen) * level, len(tried) > FEWEST and level.min() > LOWEST
    reach = np.where(allowed, squared_reach(scores, centres), -np.inf) if thin else None
    step = max(1, AT_ONCE // scores.rows.shape[1])
    for first in range(0, count if len(tried) else 0, step):
        at = slice(first, first + step)
        if reach is None:
            shift, explained = scores.of_tried(spreads[at], centres[at])
            drawn = _drawn(shift, unseen[at, None] - explained, rng.standard_normal(shift.shape))
            drawn = np.where(allowed, drawn, -np.inf)
            chosen[at] = np.where(drawn.max(1) > top[at], tried[drawn.argmax(1)], chosen[at])
        else:
            rounds, slots, noise = _hopeful(reach, level[at], rng)
            shift, explained = _sums(scores, rounds, slots, spreads[at], centres[at])
            drawn = _drawn(shift, unseen[at][rounds] - explained, noise)
            np.maximum.at(top[at], rounds, drawn)
            won = drawn == top[at][rounds]
            chosen[first + rounds[won]] = tried[slots[won]]

    if not unseen.all():  # where actions cannot differ, they all tie
        pool = scores.order if mask is None else np.flatnonzero(mask)
        chosen[unseen == 0] = rng.choice(pool, (unseen == 0).sum())
    return chosen


def squared_reach(scores: Scores, centres: np.ndarray) -> np.ndarray:
    """Each tried action's, or a bound on it that holds at all these centres."""
    if len(centres) == 1:
        return finite(scores.by_slot(scores.misfit(centres) ** 2)[0])
    steps, basis = np.linalg.qr(centres - (middle := centres.mean(0)))
    terms = scores.misfit(middle) ** 2, ((basis @ scores.rows[:-1]) ** 2).sum(0)
    length, sway = np.sqrt(scores.by_slot(np.array(terms)))
    return finite((length + sway * np.linalg.norm(steps, axis=1).max()) ** 2)


def _drawn(shift: np.ndarray, variance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return finite(shift + np.sqrt(np.maximum(variance, 0.0)) * noise)


def _hopeful(reach: np.ndarray, level: np.ndarray, rng: Generator) -> tuple[np.ndarray, ...]:
    """The round, slot and z of each score that may pass its round's level."""
    luck = rng.standard_exponential((len(level), len(reach)))
    flat = np.flatnonzero(luck + reach / 2 > level[:, None] ** 2 / 2)
    (rounds, slots), noise = np.divmod(flat, len(reach)), -special.ndtri_exp(-luck.ravel()[flat])
    kept = reach[slots] + np.maximum(noise, 0.0) ** 2 > level[rounds] ** 2
    return rounds[kept], slots[kept], noise[kept]


def _sums(scores: Scores, rounds: Any, slots: Any, spreads: np.ndarray, centres: np.ndarray) -> Any:
    """The ledger's two sums for these pairs, in the quicker way."""
    if GATHER * scores.sizes(slots).sum() > len(spreads) * scores.rows.shape[1]:
        return scores.of_tried(spreads, centres)[:, rounds, slots]
    return scores.of_slots(slots, spreads[rounds], centres[rounds])
