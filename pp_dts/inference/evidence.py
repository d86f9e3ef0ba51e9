"""The actions' evidence as one table of rows, and its way into the recursion."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.recursion import Crossing, Evidence, cross, triangle
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import Observations
from pp_dts.model.inputs import IN_CACHE


class Sites(NamedTuple):
    """Gaussian stand-ins for observations: each says that scale · x·θ ~ N(target, 1).

    The site of one observation may be three plain numbers.
    """

    scales: Float[Array, "*n"]  # the root of the site's precision
    targets: Float[Array, "*n"]
    scores: Float[Array, "*n"]  # the x·θ near which it was fitted, and is good

    @classmethod
    def none(cls, count: int = 0) -> "Sites":
        """`count` sites that say nothing."""
        return cls(*np.zeros((3, count)))

    def raised(self, power: Float[Array, "*#n"]) -> "Sites":
        """The sites that stand for `power` copies of each of these."""
        return Sites(self.scales * power**0.5, self.targets * power**0.5, self.scores)


class Rows(NamedTuple):
    """Each row says that r·θ ~ N(z, 1) for its action. Summed, they are Ĝ and B̂ of section 3.1."""

    actions: Int[Array, "k"]  # positions; a negative number is an action that was removed
    values: Float[Array, "k d+2"]  # r, z, and r·θ at the θ for which the row was fitted

    @classmethod
    def of(cls, data: Observations, sites: Sites) -> "Rows":
        """A row for each observation, from its site."""
        values = np.column_stack([data.contexts, sites.targets, sites.scales * sites.scores])
        values[:, :-2] *= sites.scales[:, None]
        return cls(data.actions, values)

    @classmethod
    def none(cls, dim: int) -> "Rows":
        """No evidence."""
        return cls(np.zeros(0, int), np.zeros((0, dim + 2)))

    @property
    def dim(self) -> int:
        """The number of features, d."""
        return self.values.shape[1] - 2

    def raised(self, power: Float[Array, "*#k"]) -> "Rows":
        """The evidence of `power` copies of each row."""
        return self._replace(values=(self.values.T * np.sqrt(power)).T)

    def folded(self) -> "Rows":
        """The same evidence in the order of the actions, in at most d rows each."""
        return self.fold()[0]

    def fold(self) -> tuple["Rows", Float[Array, "tried"]]:
        """`folded`, and what that leaves out: each action's squares that no θ could explain."""
        order = np.argsort(self.actions, kind="stable")
        dim = self.dim
        actions = self.actions[order]
        _, starts, counts = np.unique(actions, return_index=True, return_counts=True)
        kept = np.arange(len(order)) - np.repeat(starts, counts) < dim
        values = self.values[order[kept]]
        places = np.cumsum(kept)[starts] - 1
        squares = np.zeros(len(starts))

        sizes = np.where(counts > dim, 2 ** np.ceil(np.log2(counts)).astype(int), 0)
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            step = max(1, IN_CACHE // (size * dim))
            for some in np.split(alike[:, None], range(step, len(alike), step)):
                stacks = self.values.take(
                    order.take(starts[some] + np.arange(size), mode="clip"), 0
                )
                stacks[np.arange(size) >= counts[some]] = 0.0
                upper = triangle(stacks)
                values[places[some] + np.arange(dim)] = upper[:, :dim]
                squares[some[:, 0]] = upper[:, dim, dim] ** 2
        return Rows(actions[kept], values), squares

    def blocks(self) -> Iterator[Float[Array, "actions d d+1"]]:
        """Of folded rows: each tried action's (r, z), filled up with zeros, some at a time."""
        tried, starts, slots = np.unique(self.actions, return_index=True, return_inverse=True)
        size = max(1, IN_CACHE // self.dim**2)
        places = np.arange(len(slots)) - starts[slots]
        for first in range(0, len(tried), size):
            at = slice(*np.searchsorted(slots, [first, first + size]))
            blocks = np.zeros((min(size, len(tried) - first), self.dim, self.dim + 1))
            blocks[slots[at] - first, places[at]] = self.values[at, :-1]
            yield blocks

    def groups(self) -> Iterator[Int[Array, "actions rows"]]:
        """Of folded rows: their places, for some actions at a time that have equally many.

        The cost follows the number of rows, and among many actions most have a row or two.
        """
        _, starts, counts = np.unique(self.actions, return_index=True, return_counts=True)
        for count in np.unique(counts):
            places = starts[counts == count, None] + np.arange(count)
            size = max(1, IN_CACHE // (count * self.dim))
            for first in range(0, len(places), size):
                yield places[first : first + size]

    def crossings(
        self, root: Float[Array, "d r"]
    ) -> Iterator[tuple[Int[Array, "actions rows"], Crossing]]:
        """Each of the `groups`, with its `cross`."""
        for places in self.groups():
            yield places, cross(Evidence.of(self.values[places, :-1]), root)

    def crossed(self, root: Float[Array, "d r"]) -> tuple[Float[Array, "k d+1"], float]:
        """Of folded rows: each as a row (w, e) on the centre, and the log normaliser of all."""
        table = np.empty((len(self.actions), self.dim + 1))
        log_normaliser = 0.0
        for places, crossing in self.crossings(root):
            table[places] = crossing.evidence.table
            log_normaliser += crossing.log_normaliser
        return table, log_normaliser


class Gathered(NamedTuple):
    """What the rewards seam leaves of one group's observations."""

    rows: Rows  # all the evidence
    data: Observations  # the observations that are at hand
    sites: Sites | None  # theirs, if each has one
    diagnostics: dict[str, Any]
    whole: bool = True  # whether `data` has every observation that is behind `rows`
