"""The posterior of the scores x·θ, which EP needs anew at every sweep.

Let (R, z) be an action's rows. By Woodbury's identity, (5) gives a score the mean x·c + k·(z - R c)
given the centre c, with the gains k = (I + R Σ_1 Rᵀ)⁻¹ R Σ_1 x. No (d, d) matrix is needed for it.
"""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.slots import slots_of, times


class Scores(NamedTuple):
    """Given the centre c, each score is N(slope·c + intercept, variance)."""

    slope: Float[Array, "n d"]
    intercept: Float[Array, "n"]
    variance: Float[Array, "n"]

    def moments(self, centre: Normal) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
        """The scores' means and variances, with the centre integrated out."""
        shared = self.slope @ centre.root
        return self.slope @ centre.mean + self.intercept, squares(shared) + self.variance


def posterior_scores(
    rows: Rows, root: Float[Array, "d r"], contexts: Float[Array, "n d"], actions: Int[Array, "n"]
) -> tuple[Scores, Evidence]:
    """The scores of tried `actions` under their `contexts`, and the evidence on the centre.

    `root` is that of Σ_1.
    """
    rows = rows.folded()
    scores = Scores(np.empty(contexts.shape), *np.empty((2, len(actions))))
    tables = [np.zeros((0, rows.dim + 1))]
    for places, (evidence, whitener, loads) in rows.crossings(root):
        slots = slots_of(rows.actions[places[:, 0]], actions)
        asked = slice(None) if (slots >= 0).all() else slots >= 0
        own = contexts[asked]
        slots = slots[asked]
        table = evidence.table
        gains = times(times(own @ root, loads.mT, slots), whitener, slots)
        moved = times(gains, rows.values[places, :-1], slots)
        scores.slope[asked] = slope = own - moved[:, :-1]
        scores.intercept[asked] = moved[:, -1]
        # Joseph's form: a sum of squares keeps the digits that a difference would lose.
        scores.variance[asked] = squares(slope @ root) + squares(gains)
        tables.append(table.reshape(-1, rows.dim + 1))
    return scores, combine(*tables)


def squares(rows: Float[Array, "*stack _"]) -> Float[Array, "*stack"]:
    """Each row's sum of squares."""
    return np.einsum("...d,...d->...", rows, rows)
