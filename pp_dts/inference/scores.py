"""The posterior of the scores x·θ, which EP needs anew at every sweep.

Let (W, e) be an action's rows on the centre c. By Woodbury's identity, (5) gives a score the mean
x·c + l·(e - W c), where l = W Σ_1 x are its loads. So no (d, d) matrix is needed for an action.
"""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.model.slots import slots_of, times


class Scores(NamedTuple):
    """Given the centre c, each score is N(slope·c + intercept, variance)."""

    slope: np.ndarray
    intercept: np.ndarray
    variance: np.ndarray

    def moments(self, centre: Normal) -> tuple[np.ndarray, np.ndarray]:
        """The scores' means and variances, with the centre integrated out."""
        shared = self.slope @ centre.root
        return self.slope @ centre.mean + self.intercept, _squares(shared) + self.variance


def posterior_scores(
    rows: Rows, root: np.ndarray, contexts: np.ndarray, actions: np.ndarray
) -> tuple[Scores, Evidence]:
    """The scores of tried `actions` under their `contexts`, and the evidence on the centre.

    `root` is that of Σ_1.
    """
    rows, covariance = rows.folded(), root @ root.T
    scores = Scores(np.empty(contexts.shape), *np.empty((2, len(actions))))
    tables = [np.zeros((0, rows.dim + 1))]
    for places, (evidence, whitener) in rows.crossings(root):
        slots = slots_of(rows.actions[places[:, 0]], actions)
        asked = slice(None) if (slots >= 0).all() else slots >= 0
        own, slots, table = contexts[asked], slots[asked], evidence.table
        loads = times(own, (evidence.rows @ covariance).mT, slots)
        moved = times(loads, np.concatenate([table, whitener], axis=-1), slots)
        scores.slope[asked] = slope = own - moved[:, : rows.dim]
        scores.intercept[asked] = moved[:, rows.dim]
        # Joseph's form: a sum of squares keeps the digits that xᵀΣ_1 x - l·l would lose.
        scores.variance[asked] = _squares(slope @ root) + _squares(moved[:, rows.dim + 1 :])
        tables.append(table.reshape(-1, rows.dim + 1))
    return scores, combine(*tables)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", rows, rows)
