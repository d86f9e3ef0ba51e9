"""When an agent's sites need refitting before their time.

A site is a parabola, fitted to its likelihood where the posterior then stood. Let the posterior
since have moved by m standard deviations of that evidence, and the scores by Δ. A likelihood's
curvature changes over about one unit of score, so the mean is off by about m · min(Δ, 1) / 2
standard deviations. In a random order m stays near 1 and Δ soon shrinks; in a sorted log, or after
a rare reward, neither does.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.online.learner import Belief
from pp_dts.inference.recursion import Evidence

MOST = 0.1  # of that estimate
URGENT = 0.2  # and what no action waits with
SHARE = 0.25  # of all rows; an action with fewer is allowed more, and waits longer
LEAST_WEIGHT = 0.25  # but at most four times as much


class Anchors(NamedTuple):
    """Where the posterior stood at the last refit."""

    theta: Any  # (slots, d); for an action first tried since, where its first row left it
    centre: Any
    rows: Any  # of the evidence on the centre
    held: Any  # observations in the ledger by now
    then: Any  # and at that refit
    due: Any  # and at the next, if an action has asked for one

    @classmethod
    def of(cls, belief: Belief, pooled: Evidence, covariance: np.ndarray) -> "Anchors":
        """From a belief in NumPy."""
        book, centre = belief.ledger, belief.centre.mean
        rows, targets = Evidence.of(book.lifted[:, : book.used].T)
        pulls = np.zeros(book.places.shape)
        np.add.at(pulls, book.owners[: book.used], rows * (targets - rows @ centre)[:, None])
        counts = *[np.float64(book.counts.sum())] * 2, np.float64(np.inf)
        return cls(centre + pulls @ covariance, centre.copy(), pooled.rows, *counts)

    def check(
        self, belief: Belief, covariance: Array, context: Array, action: Array
    ) -> tuple["Anchors", Array]:
        """After one more row: whether its action, or the centre, has moved too far."""
        book, centre = belief.ledger, belief.centre.mean
        slot, held = book.slots[action], self.held + 1
        rows, targets = Evidence.of(book.lifted[:, book.places[slot]].T)
        theta = centre + covariance @ ((targets - rows @ centre) @ rows)
        anchors = self.theta.at[slot].set(
            jnp.where(book.counts[slot] == 1, theta, self.theta[slot])
        )

        def error(rows: Array, move: Array) -> Array:
            typical = jnp.sqrt(((rows @ move) ** 2).mean())
            return typical * jnp.minimum(jnp.abs(context @ move), 1.0) / 2

        # A refit visits every row, so an action with few of them may be further off, for longer.
        share = book.counts[slot] / held / SHARE
        own = error(book.raw[book.places[slot], :-1], theta - anchors[slot])
        own *= jnp.sqrt(share).clip(LEAST_WEIGHT, 1.0)
        wait = jnp.where(own > URGENT, 0.0, 1 / share)
        due = jnp.where(own > MOST, jnp.minimum(self.due, self.then + wait), self.due)
        fresh = (held < due) & jnp.isfinite(own) & (error(self.rows, centre - self.centre) <= MOST)
        return self._replace(theta=anchors, held=held, due=due), ~fresh
