"""All that an agent has learned, as one immutable value in NumPy. It is what a file holds.

A record has a settled part, which is evidence, and the recent rows, which are still as they came.
A change makes a new record, so an agent takes it in whole by one assignment, or not at all.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.method import Method
from pp_dts.inference.solve import Matched
from pp_dts.model.actions import Label
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import LIGHTEST, Observations, join, take
from pp_dts.model.inputs import whole_number
from pp_dts.model.model import Model


class Settled(NamedTuple):
    """Each action's evidence: `fixed`, and the sites of the observations that are kept."""

    fixed: Rows  # with no observations behind it: exact, or never to be refitted
    kept: Observations
    sites: Sites
    rounds: int  # that it stands for
    diagnostics: dict[str, Any]

    @classmethod
    def none(cls, dim: int) -> "Settled":
        """No evidence, in `dim` dimensions."""
        return cls(Rows.none(dim), Observations.none(dim), Sites.none(), 0, {})

    @property
    def rows(self) -> Rows:
        """All the evidence."""
        return join(self.fixed, Rows.of(self.kept, self.sites))

    @property
    def size(self) -> int:
        """The number of rows of evidence."""
        return len(self.fixed.actions) + len(self.kept.actions)


class Recent(NamedTuple):
    """The rows of one update, linked to those before, so that adding some copies nothing."""

    earlier: Any
    table: Float[Array, "n d+3"]  # action, reward, weight and context
    total: int  # of its rows and all earlier ones


class Tally(NamedTuple):
    """The rewards so far, which say what evidence does not of σ, and when a prior is relearned."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    within: float = 0.0  # the sum of squares that folding has left out of the evidence
    due_weight: float = 0.0  # the weight at which it next is
    due_squares: float = 0.0  # and the squares that bring that forward

    def plus(self, rewards: Float[Array, "n"], weights: Float[Array, "n"]) -> "Tally":
        """With more rewards, by Chan's formula."""
        added = float(weights.sum())
        if not added:
            return self
        own = float(weights @ rewards) / added
        weight = self.weight + added
        gap = own - self.mean
        squares = float(weights @ (rewards - own) ** 2) + gap**2 * added * (self.weight / weight)
        return Tally(weight, self.mean + gap * (added / weight), self.squares + squares, *self[3:])

    def scaled(self, factor: float) -> "Tally":
        """With every weight multiplied."""
        return Tally(*(each * factor for each in self))._replace(mean=self.mean)


class Record(NamedTuple):
    """An agent's knowledge."""

    model: Model
    method: Method  # resolved
    matched: Matched
    seed: int  # of the particles
    keep: int | None  # the most observations to keep for refitting
    settled: Settled
    recent: Recent | None = None
    rounds: int = 0
    columns: list[str] | None = None  # the names that its contexts first came with
    tally: Tally | None = None  # kept only while it relearns its prior
    explore: str = "thompson"  # the rule that it chooses by
    removed: tuple[Label, ...] = ()  # the group labels of the removed actions -1, -2, ..., if any

    def keeping(self, keep: int | None) -> "Record":
        """The record with `keep` as its bound on the observations kept, unless that is None."""
        if keep is not None and self.method.rewards == "mle":
            raise InputError(
                "keep cannot bound the paper's method, which refits an action to all of its "
                "observations. Use method='auto'."
            )
        return self if keep is None else self._replace(keep=whole_number(keep, "keep", least=0))

    def plus(self, rows: Float[Array, "n d+3"], rounds: int) -> "Record":
        """The record with the rows of so many more `rounds`, but for those of weight zero."""
        table = rows if len(rows) == 1 and rows[0, 2] >= LIGHTEST else rows[rows[:, 2] >= LIGHTEST]
        total = len(table) + (self.recent.total if self.recent else 0)
        recent = Recent(self.recent, table, total) if len(table) else self.recent
        tally = self.tally and self.tally.plus(table[:, 1], table[:, 2])
        return Record(*self[:6], recent, self.rounds + rounds, self.columns, tally, *self[10:])

    @property
    def unsettled(self) -> Observations:
        """All the recent rows."""
        tables = []
        at = self.recent
        while at is not None:
            tables.append(at.table)
            at = at.earlier
        return from_table(np.concatenate([np.zeros((0, self.model.prior.dim + 3)), *tables[::-1]]))

    def scaled(self, factor: float) -> "Record":
        """The record with every weight multiplied."""
        old = self.settled
        recent = self.unsettled
        settled = old._replace(
            fixed=old.fixed._replace(values=old.fixed.values * factor**0.5),
            kept=old.kept._replace(weights=old.kept.weights * factor),
            sites=old.sites.raised(factor),
        )
        record = self.holding(settled, recent._replace(weights=recent.weights * factor))
        return record._replace(tally=self.tally and self.tally.scaled(factor))

    def renumbered(self, model: Model) -> "Record":
        """The record over the actions of `model`, by label. Any others may have no recent rows.

        Their evidence stays, unless no action is left in their group to learn from it.
        """
        places = dict(zip(model.actions, range(len(model.actions)), strict=True))
        fixed, kept, sites, *_ = self.settled
        gone = min(fixed.actions.min(initial=0), kept.actions.min(initial=0), -len(self.removed))
        moves = np.array([places.get(label, -1) for label in self.model.actions])
        leaving = np.flatnonzero(moves < 0)
        removed = self.removed
        moves[leaving] = gone - 1 - np.arange(len(leaving))

        def move(table: Any) -> Any:
            old = table.actions
            return table._replace(actions=np.where(old < 0, old, moves[old.clip(0)]))

        fixed = move(fixed)
        kept = move(kept)
        if model.groups != "all":
            if isinstance(model.groups, tuple):
                removed += tuple(self.model.grouping.of(leaving))
            left = set(model.grouping.labels.tolist())
            teaching = [-1 - at for at, group in enumerate(removed) if group in left]
            own, held = (
                (rows.actions >= 0) | np.isin(rows.actions, teaching) for rows in (fixed, kept)
            )
            fixed = take(fixed, own)
            kept = take(kept, held)
            sites = take(sites, held)
        settled = self.settled._replace(fixed=fixed, kept=kept, sites=sites)
        return self._replace(model=model, removed=removed).holding(settled, move(self.unsettled))

    def holding(self, settled: Settled, recent: Observations) -> "Record":
        """The record with other contents, which stand for the same rounds."""
        record = self._replace(settled=settled, recent=None).plus(as_table(recent), 0)
        return record._replace(tally=self.tally)


def as_table(data: Observations) -> Float[Array, "n d+3"]:
    """Observations as one array, whose columns are the action, reward, weight and context."""
    return np.column_stack([data.actions, data.rewards, data.weights, data.contexts])


def from_table(table: Float[Array, "n d+3"]) -> Observations:
    """The observations in an array that `as_table` made."""
    return Observations(table[:, 3:], table[:, 0].astype(int), table[:, 1], table[:, 2])
