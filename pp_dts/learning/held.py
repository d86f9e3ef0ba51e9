"""All that is known of the rewards, from which a prior is learned.

A log has only observations. An agent also has evidence into which it has folded older ones, and
with it a few totals, for what that evidence no longer shows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import Observations, join


class Totals(NamedTuple):
    """Of some observations, for each of their actions."""

    actions: Int[Array, "tried"]
    weights: Float[Array, "tried"]
    within: Float[Array, "tried"]  # the sum of squares that folding left out of the evidence
    lowest: Float[Array, "tried"]  # reward
    highest: Float[Array, "tried"]

    @classmethod
    def none(cls) -> "Totals":
        """Of no observations."""
        return cls(np.zeros(0, int), *np.zeros((4, 0)))

    @classmethod
    def guessed(
        cls, fixed: Rows, constant: Float[Array, "d"], weight: float, within: float
    ) -> "Totals":
        """For evidence that came without them, from two sums over all its actions.

        Those are shared out by what the evidence says of the `constant`, or else of anything.
        """
        rows = fixed.values[:, :-2]
        sizes = (rows @ constant) ** 2 if constant.any() else (rows**2).sum(1)
        shares = sizes / (sizes.sum() or 1.0)
        reach = np.where(fixed.values[:, -2] == 0, 0.0, np.inf)  # rewards of 0 leave targets of 0
        return cls(fixed.actions, weight * shares, within * shares, -reach, reach).summed()

    def plus(self, data: Observations) -> "Totals":
        """With more observations."""
        more = Totals(data.actions, data.weights, 0 * data.weights, data.rewards, data.rewards)
        return join(self, more).summed()

    def summed(self) -> "Totals":
        """With one row for each action, in order."""
        order = np.argsort(self.actions, kind="stable")
        actions, starts = np.unique(self.actions[order], return_index=True)
        ways = np.add, np.add, np.minimum, np.maximum
        columns = zip(ways, self[1:], strict=True)
        return Totals(actions, *(way.reduceat(column[order], starts) for way, column in columns))


class Held(NamedTuple):
    """Observations, in which a rate is one row, and the evidence and totals of any others."""

    data: Observations
    fixed: Rows
    totals: Totals

    @classmethod
    def of(cls, data: Observations) -> "Held":
        """A whole log."""
        return cls(data, Rows.none(data.contexts.shape[1]), Totals.none())

    def weighted(self, factor: Callable[[Int[Array, "_"]], Any]) -> "Held":
        """With every weight multiplied by the `factor` of its action."""
        data, fixed, totals = self
        own = factor(totals.actions)
        return Held(
            data._replace(weights=data.weights * factor(data.actions)),
            fixed._replace(values=(fixed.values.T * np.sqrt(factor(fixed.actions))).T),
            totals._replace(weights=totals.weights * own, within=totals.within * own),
        )
