"""Many exact choices under shared contexts, that work out only the scores which might win.

Leave out x·c, which all actions share, and let s² = xᵀΣ_1 x. The best of the U untried actions is
one draw, s · level, with level = Φ⁻¹(u^(1/U)). A tried action's score is shift + sd · z, for a
standard normal z. By Cauchy and Schwarz that is at most s · √(reach² + z²) in every context, where
its reach is the length of its rows' residuals e - w·c.

Make z from an exponential draw E, by Φ(-z) = exp(-E). Then z² ≤ 2 E wherever z > 0, so an action
with reach² + 2 E ≤ level² has lost before its z or its score is known.
"""

import numpy as np
from numpy.random import Generator
from scipy import special

from pp_dts.agent.chooser import Mask, count_untried, finite, largest_normal, positions_of
from pp_dts.inference.online.ledger import Ledger, sum_by
from pp_dts.inference.recursion import Evidence
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.inputs import IN_CACHE

FEWEST = 256  # tried actions, and untried ones, up to which it is quicker to work out every score
GATHER = 3  # the cost of a row that is picked out, in rows of the whole table


def choose(
    ledger: Ledger,
    contexts: Float[Array, "m d"],
    centres: Float[Array, "m d"],
    mask: Mask,
    rng: Generator,
) -> Int[Array, "m"] | None:
    """The best position under each of m contexts and centres, among those that `mask` allows.

    It is None where thinning would not pay, or where the actions cannot differ and so all tie.
    """
    tried = ledger.tried
    own = contexts @ ledger.root
    untried = count_untried(tried, mask)
    unseen = finite(np.vecdot(own, own))
    if min(tried.count, untried) <= FEWEST or not (unseen > 0).all():
        return None
    reach = squared_reach(ledger, centres)
    never_thinned = reach > special.ndtri(1 / untried) ** 2  # at a typical level
    if GATHER * ledger.heights[: tried.count] @ never_thinned > ledger.used:
        return None

    level = largest_normal(untried, rng, len(centres))
    top = np.sqrt(unseen) * level
    best = np.full(len(centres), tried.count)
    reach = reach if mask is None else np.where(mask[tried.positions], reach, -np.inf)

    step = max(1, IN_CACHE // tried.count)
    for first in range(0, len(centres), step):
        rounds, slots, normals = _candidates(reach, level[first : first + step], rng)
        rounds += first
        # The ledger's two sums, for those pairs of a round and a slot alone.
        pairs, heights = np.nonzero(ledger.places[slots])
        places = ledger.places[slots[pairs], heights]
        rows, targets = Evidence.of(ledger.on_centre[places])
        gains = np.vecdot(ledger.loads[places], own[rounds[pairs]])
        residuals = targets - np.vecdot(rows, centres[rounds[pairs]])
        shift, explained = sum_by(pairs, np.array([gains * residuals, gains**2]), len(slots))
        drawn = finite(shift + np.sqrt(np.maximum(unseen[rounds] - explained, 0.0)) * normals)
        np.maximum.at(top, rounds, drawn)
        won = drawn == top[rounds]
        best[rounds[won]] = slots[won]
    return positions_of(tried, best, mask, rng)


def squared_reach(ledger: Ledger, centres: Float[Array, "m d"]) -> Float[Array, "tried"]:
    """A bound on the square of each tried action's reach, which holds at all these centres."""
    middle = centres.mean(0)
    steps, basis = np.linalg.qr(centres - middle)
    rows = ledger.on_centre[: ledger.used, :-1]
    owners = ledger.owners[: ledger.used]
    terms = ledger.residuals(middle[None])[0] ** 2, ((basis @ rows.T) ** 2).sum(0)
    length, sway = np.sqrt(sum_by(owners, np.array(terms), ledger.tried.count))
    return finite((length + sway * np.linalg.norm(steps, axis=1).max()) ** 2)


def _candidates(
    reach: Float[Array, "tried"], level: Float[Array, "m"], rng: Generator
) -> tuple[Int[Array, "pairs"], Int[Array, "pairs"], Float[Array, "pairs"]]:
    """The round, slot and z of each score that may pass its round's level."""
    bar = np.where(level > 0, level**2, -1.0)  # any eligible action may pass a level below zero
    luck = rng.standard_exponential((len(level), len(reach)))
    flat = np.flatnonzero(luck + reach / 2 > bar[:, None] / 2)
    rounds, slots = np.divmod(flat, len(reach))
    normals = -special.ndtri_exp(-luck.ravel()[flat])
    kept = reach[slots] + np.maximum(normals, 0.0) ** 2 > bar[rounds]
    return rounds[kept], slots[kept], normals[kept]
