"""An exact choice where many actions take their contexts from a small pool, as in `simulate`.

Untried actions that have the same context are alike, so the best of them is one draw. A shared
context is the case of a pool of one.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pp_dts.agent.chooser import Rule, arg_max, largest_normal
from pp_dts.inference.online.belief import LedgerBelief
from pp_dts.model.axes import Array, Float, Int


class Pooled(NamedTuple):
    """A context for each action: the row of the `pool` that it `picks`."""

    pool: Float[Array, "P d"]
    picks: Int[Array, "K"]

    def contexts(self) -> Float[Array, "K d"]:
        """Each action's context, written out."""
        return self.pool.take(self.picks, 0)


def choose(belief: LedgerBelief, pooled: Pooled, rule: Rule, rng: Generator) -> int:
    """The position of the best action under one draw of the centre."""
    pool, picks = pooled
    tried = belief.tried
    of_tried = picks.take(tried.positions)
    untried = np.bincount(picks, minlength=len(pool)) - np.bincount(of_tried, minlength=len(pool))
    offered = untried.nonzero()[0]  # the contexts that some untried action has
    sizes = untried[offered]

    columns = np.concatenate([of_tried, offered])
    mean, sd = rule.of(*belief.ledger.pooled_scores(pool, columns, belief.draw(rng, 1)))
    luck = rng.standard_normal(tried.count), largest_normal(sizes, rng, len(sizes))
    best = arg_max(mean + sd * np.concatenate(luck), rng, sizes)[0]
    if best < tried.count:
        return tried.positions.item(best)
    alike = ((picks == columns[best]) & (tried.slots < 0)).nonzero()[0]
    return alike.item(int(len(alike) * rng.random()))
