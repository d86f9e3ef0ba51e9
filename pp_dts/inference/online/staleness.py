"""When an agent's sites need refitting before their time.

A site is a parabola, fitted to its likelihood where the posterior then stood. Let the posterior
since have moved by m standard deviations of that evidence, and the scores by Δ. A likelihood's
curvature changes over about one unit of score, so the mean is off by about m · min(Δ, 1) / 2
standard deviations. In a random order m stays near 1 and Δ soon shrinks; in a sorted log, or after
a rare reward, neither does.
"""

import math
from collections import Counter

import numpy as np

from pp_dts.inference.online.ledger import Ledger, sum_by
from pp_dts.inference.recursion import Evidence
from pp_dts.model.axes import Array, Float, Int

MOST = 0.1  # of that estimate
URGENT = 0.2  # and what no action waits with
SHARE = 0.25  # of all rows; an action with fewer is allowed more, and waits longer
LEAST_WEIGHT = 0.25  # but at most four times as much


class Anchors:
    """Where the posterior stood at the last refit, which visited rows of these `actions`."""

    def __init__(
        self,
        ledger: Ledger,
        centre: Float[Array, "d"],
        evidence: Evidence,
        actions: Int[Array, "n"],
    ) -> None:
        loads = ledger.loads[: ledger.used]
        owners = ledger.owners[: ledger.used]
        sums = sum_by(owners, loads.T * ledger.residuals(centre[None]), ledger.tried.count + 1)
        # By slot. For an action first tried since, it is where its first row left it.
        self._theta = list(centre + sums.T[:-1] @ ledger.root.T)
        self._ledger = ledger
        self._centre = centre
        self._evidence = evidence.rows
        self._counts = Counter(actions.tolist())
        self._held = self._then = len(actions)
        self._due = np.inf  # the rows held at the next refit, if an action has asked for one

    def moved(self, centre: Float[Array, "d"], context: Float[Array, "d"], action: int) -> bool:
        """After one more row: whether its action, or the centre, has moved too far."""
        ledger = self._ledger
        slot = ledger.tried.slot(action)
        places = ledger.rows_of(action)
        rows = ledger.on_centre.take(places, 0)
        residuals = rows[:, -1] - rows[:, :-1].dot(centre)
        theta = centre + ledger.root.dot(residuals.dot(ledger.loads.take(places, 0)))
        self._held += 1
        self._counts[action] += 1

        if slot == len(self._theta):
            self._theta.append(theta)
        else:
            # A refit visits every row, so an action with few may be further off, for longer.
            share = self._counts[action] / self._held / SHARE
            own = _error(
                ledger.on_theta.take(places, 0)[:, :-1], theta - self._theta[slot], context
            )
            own *= min(max(share**0.5, LEAST_WEIGHT), 1.0)
            if not own <= MOST:
                self._due = min(self._due, self._then + (1 / share if own <= URGENT else 0))
        if self._held >= self._due:
            return True
        return not _error(self._evidence, centre - self._centre, context) <= MOST


def _error(rows: Float[Array, "k d"], move: Float[Array, "d"], context: Float[Array, "d"]) -> float:
    """The mean's error in standard deviations, after a `move` from where `rows` were fitted."""
    moves = rows.dot(move)
    return math.sqrt(moves.dot(moves) / len(move)) * min(abs(context.dot(move)), 1.0) / 2
