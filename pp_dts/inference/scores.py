"""The posterior of the scores x·θ, which EP needs anew at every sweep.

This is (5) and (8) again, at a cost that follows each action's number of rows: among many actions
most have one or two. The conditionals' roots are not unique, so draws use `recursion.cross`.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal, given
from pp_dts.inference.recursion import Conditional, Evidence
from pp_dts.model.history import take
from pp_dts.model.slots import times
from pp_dts.model.tracing import to_numpy

BLOCK = 2**16  # numbers of the conditionals' matrices at a time


class Scores(NamedTuple):
    """Each row's score is lean @ centre + shift + own @ ε, where ε is its action's own noise."""

    lean: np.ndarray
    shift: np.ndarray
    own: np.ndarray

    @classmethod
    def of(cls, contexts: np.ndarray, actions: Conditional, slots: np.ndarray) -> "Scores":
        """From the conditionals of (5), of which `slots` names one for each row."""
        shift = (contexts * actions.offset[slots]).sum(1)
        lean, own = (times(contexts, part, slots) for part in (actions.gain, actions.root))
        return cls(lean, shift, own)

    def moments(self, centre: Normal) -> tuple[np.ndarray, np.ndarray]:
        """Their means and variances."""
        shared = ((self.lean @ centre.root) ** 2).sum(1)
        return self.lean @ centre.mean + self.shift, shared + (self.own**2).sum(1)


def posterior_scores(
    rows: Rows, root: Any, start: Normal, contexts: np.ndarray, actions: np.ndarray
) -> tuple[Scores, Normal]:
    """The scores of some tried actions, and the centre, given `rows` and the centre's prior."""
    rows, root, dim = rows.folded(), np.asarray(root), rows.dim
    every, counts = np.unique_counts(rows.actions)
    heights = np.minimum(4 ** np.ceil(np.log2(counts) / 2).astype(int), dim)
    order = np.argsort(actions, kind="stable")
    scores = Scores(np.empty(contexts.shape), np.empty(len(actions)), np.empty(contexts.shape))
    total: Any = np.zeros((dim, dim + 1))
    for height in np.unique(heights):
        alike = heights == height
        asked = order[alike[np.searchsorted(every, actions[order])]]
        ordered, size = actions[asked], np.clip(BLOCK // dim**2, 1, alike.sum() + 1)
        for tried, blocks in take(rows, np.repeat(alike, counts)).blocks(size):
            if len(tried):
                lifted, conditionals = _cross(blocks[: len(tried), :height], root)
                total = np.linalg.qr(np.vstack([total, lifted.reshape(-1, dim + 1)]), "r")[:dim]
                at = asked[slice(*np.searchsorted(ordered, [tried[0], tried[-1] + 1]))]
                part = Scores.of(contexts[at], conditionals, np.searchsorted(tried, actions[at]))
                scores.lean[at], scores.shift[at], scores.own[at] = part
    return scores, to_numpy(given(start, Evidence.of(total)))


def _cross(blocks: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, Conditional]:
    """`cross` for blocks (R, z) of k rows. The evidence on the centre has k rows too."""
    (count, height, _), dim = blocks.shape, len(root)
    table = np.tile(np.eye(height + dim, 2 * dim + 1, -height), (count, 1, 1))
    table[:, :height] = np.concatenate([blocks[..., :-1] @ root, blocks], axis=2)
    upper, lower = np.split(np.linalg.qr(table, "r"), [dim], axis=1)
    spread = root @ np.linalg.inv(upper[..., :dim])
    pull = spread @ upper[..., dim:]
    return lower[..., dim:], Conditional(np.eye(dim) - pull[..., :-1], pull[..., -1], spread)
