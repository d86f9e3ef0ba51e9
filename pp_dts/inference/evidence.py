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

from pp_dts.inference.recursion import Conditional, Evidence, combine, pool
from pp_dts.model.compiling import BARELY, compiled
from pp_dts.model.history import Observations, join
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


def pool_rows(rows: Rows, root: Any) -> tuple[Evidence, Conditional]:
    """`pool`, block by block. The conditionals are in the order of `blocks`."""
    total, parts = Evidence.of(np.zeros((rows.dim, rows.dim + 1))), []
    for _, blocks in rows.folded().blocks():
        total, conditionals = to_numpy(_pool(total, blocks, root))
        parts.append(conditionals)
    return total, join(*parts)


@functools.partial(compiled, tuning=BARELY)
def _pool(total: Evidence, blocks: Array, root: Array) -> tuple[Evidence, Conditional]:
    more, conditionals = pool(Evidence.of(blocks), root)
    return combine(*jax.tree.map(lambda *both: jnp.concatenate(both), total, more)), conditionals
