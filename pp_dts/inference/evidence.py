"""The actions' evidence as one table of rows, and its way into the recursion.

Compiled code sees a fixed number of actions at a time, so a growing history compiles nothing.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.normal import Normal, given
from pp_dts.inference.recursion import Conditional, Evidence, combine, pool
from pp_dts.model.compiling import BARELY, compiled
from pp_dts.model.history import Observations
from pp_dts.model.slots import times
from pp_dts.model.tracing import padded, to_numpy

FOLDED = 2**20  # numbers in one call of QR, unless one action has more


class Sites(NamedTuple):
    """Gaussian stand-ins for observations: each says that weight · x·θ ~ N(target, 1)."""

    weights: Any
    targets: Any
    scores: Any  # the x·θ near which it was fitted, and is good

    @classmethod
    def none(cls, count: int = 0) -> "Sites":
        """Ones that say nothing."""
        return cls(*np.zeros((3, count)))

    def raised(self, power: Any) -> "Sites":
        """As of `power` copies of each."""
        return Sites(self.weights * power**0.5, self.targets * power**0.5, self.scores)


class Rows(NamedTuple):
    """Each row says that r·θ ~ N(z, 1) for its action. Summed, they are Ĝ and B̂ of section 3.1."""

    actions: np.ndarray  # (m,) positions; a negative number is an action that was removed
    values: np.ndarray  # (m, d + 2): r, z, and r·θ at the θ for which the row was fitted

    @classmethod
    def of(cls, data: Observations, sites: Sites) -> "Rows":
        """One for each observation."""
        values = np.column_stack([data.contexts, sites.targets, sites.weights * sites.scores])
        values[:, :-2] *= sites.weights[:, None]
        return cls(data.actions, values)

    @classmethod
    def none(cls, dim: int) -> "Rows":
        """No evidence."""
        return cls(np.zeros(0, int), np.zeros((0, dim + 2)))

    @property
    def dim(self) -> int:
        """d."""
        return self.values.shape[1] - 2

    def folded(self) -> "Rows":
        """The same evidence in the order of the actions, in at most d rows each."""
        order, dim = np.argsort(self.actions, kind="stable"), self.dim
        actions = self.actions[order]
        _, starts, counts = np.unique(actions, return_index=True, return_counts=True)
        kept = np.arange(len(order)) - np.repeat(starts, counts) < dim
        values, places = self.values[order[kept]], np.cumsum(kept)[starts] - 1

        sizes = np.where(counts > dim, 2 ** np.ceil(np.log2(counts)).astype(int), 0)
        for size in np.unique(sizes[sizes > 0]):
            alike, step = np.flatnonzero(sizes == size), max(1, FOLDED // (size * dim))
            for some in np.split(alike[:, None], range(step, len(alike), step)):
                stacks = self.values[order.take(starts[some] + np.arange(size), mode="clip")]
                stacks[np.arange(size) >= counts[some]] = 0.0
                reduced: Any = np.linalg.qr(stacks, mode="r")
                values[places[some] + np.arange(dim)] = reduced[:, :dim]
        return Rows(actions[kept], values)

    def blocks(self, size: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Folded rows, `size` actions at a time: those actions, and their (r, z) (size, d, d + 1).

        Blocks are filled up with zeros. The last one of all stands for the untried actions.
        """
        tried, starts, slots = np.unique(self.actions, return_index=True, return_inverse=True)
        size = size or int(np.clip(2**14 // self.dim**2, 1, 32))
        places = np.arange(len(slots)) - starts[slots]
        for first in range(0, len(tried) + 1, size):
            at = slice(*np.searchsorted(slots, [first, first + size]))
            blocks = np.zeros((size, self.dim, self.dim + 1))
            blocks[slots[at] - first, places[at]] = self.values[at, :-1]
            yield tried[first : first + size], blocks

    def by_slot(self) -> tuple[np.ndarray, Evidence]:
        """The tried actions and all their blocks, in a shape that changes when it doubles."""
        tried, blocks = next(self.folded().blocks(padded(len(np.unique(self.actions))) + 1))
        return tried, Evidence.of(blocks)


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


def pooling(rows: Rows, root: Any) -> Iterator[tuple[np.ndarray, Conditional, Evidence]]:
    """`pool`, block by block: its actions, their conditionals, and the centre's evidence so far."""
    total = Evidence.of(np.zeros((rows.dim, rows.dim + 1)))
    for tried, blocks in rows.folded().blocks():
        total, conditionals = to_numpy(_pool(total, blocks, root))
        yield tried, conditionals, total


def posterior_scores(
    rows: Rows, root: Any, start: Normal, contexts: np.ndarray, actions: np.ndarray
) -> tuple[Scores, Normal]:
    """The scores of some tried actions, and the centre, given `rows` and the centre's prior."""
    order = np.argsort(actions, kind="stable")
    ordered, done = actions[order], 0
    scores = Scores(np.empty(contexts.shape), np.empty(len(actions)), np.empty(contexts.shape))
    for tried, conditionals, total in pooling(rows, root):  # noqa: B007
        at = order[done : np.searchsorted(ordered, tried[-1], "right") if len(tried) else done]
        part = Scores.of(contexts[at], conditionals, np.searchsorted(tried, actions[at]))
        scores.lean[at], scores.shift[at], scores.own[at] = part
        done += len(at)
    return scores, to_numpy(given(start, total))


@functools.partial(compiled, tuning=BARELY)
def _pool(total: Evidence, blocks: Array, root: Array) -> tuple[Evidence, Conditional]:
    more, conditionals = pool(Evidence.of(blocks), root)
    return combine(*jax.tree.map(lambda *both: jnp.concatenate(both), total, more)), conditionals
