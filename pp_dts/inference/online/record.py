"""All that an agent has learned, as one immutable value in NumPy. It is what a file holds.

    observations --rewards seam--> evidence of each action --rebuild--> ledger --> choice

A record has a settled part, which is evidence, and the recent rows, which are still as they came.
A change makes a new record, so an agent takes it in whole by one assignment, or not at all.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.online.learner import Learner
from pp_dts.model.history import LIGHTEST, Observations, join
from pp_dts.model.inputs import whole_number
from pp_dts.model.model import Model
from pp_dts.model.tracing import padded

FIRST_ROOM = 8192  # rows; the ledger doubles from here, and only then is anything recompiled
LEAST_WAIT = 16  # rows, before a refit that nothing else calls for
LOG = 64  # a batch gets full EP if it adds one part in this many


class Settled(NamedTuple):
    """Each action's evidence: `fixed`, and the sites of the observations that are kept."""

    fixed: Rows  # with no observations behind it: exact, or never to be refitted
    kept: Observations
    sites: Sites
    rounds: int  # that it stands for
    diagnostics: dict[str, Any]

    @classmethod
    def none(cls, dim: int) -> "Settled":
        """Nothing."""
        return cls(Rows.none(dim), Observations.none(dim), Sites.none(), 0, {})

    @property
    def rows(self) -> Rows:
        """All the evidence."""
        return join(self.fixed, Rows.of(self.kept, self.sites))

    @property
    def size(self) -> int:
        """How many those are."""
        return len(self.fixed.actions) + len(self.kept.actions)

    @property
    def room(self) -> int:
        """The rows, settled and recent, that its ledger is made for."""
        return padded(self.size + self.size // 8, least=FIRST_ROOM)


class Recent(NamedTuple):
    """The rows of one update, linked to those before, so that adding some copies nothing."""

    earlier: Any
    table: np.ndarray  # (n, d + 3): action, reward, weight and context
    total: int  # of its rows and all earlier ones


class Record(NamedTuple):
    """An agent's knowledge."""

    model: Model
    learner: Learner
    seed: int  # of the particles
    keep: int | None  # the most observations to keep for refitting
    settled: Settled
    recent: Recent | None = None
    rounds: int = 0
    columns: list[str] | None = None  # the names that its contexts first came with

    def keeping(self, keep: int | None) -> "Record":
        """With this bound, if there is one."""
        if keep is not None and self.learner.method.rewards == "mle":
            raise InputError(
                "keep cannot bound the paper's method, which refits an action to all of its "
                "observations. Use method='auto'."
            )
        return self if keep is None else self._replace(keep=whole_number(keep, "keep", least=0))

    def plus(self, rows: np.ndarray) -> "Record":
        """With one more row, or a table of them. Those of weight zero are only counted."""
        if rows.ndim == 1:
            count, table = 1, rows[None] if rows[2] >= LIGHTEST else rows[:0]
        else:
            count, table = len(rows), rows[rows[:, 2] >= LIGHTEST]
        total = len(table) + (self.recent.total if self.recent else 0)
        recent = Recent(self.recent, table, total) if len(table) else self.recent
        return Record(*self[:5], recent, self.rounds + count, self.columns)

    def since(self, seen: Recent | None) -> np.ndarray | None:
        """The recent rows after `seen`, or None if that is not one of this record's updates."""
        tables, at = [], self.recent
        while at is not seen:
            if at is None:
                return None
            tables.append(at.table)
            at = at.earlier
        if len(tables) == 1:
            return tables[0]
        return np.concatenate([np.zeros((0, self.settled.fixed.dim + 3)), *reversed(tables)])

    @property
    def unsettled(self) -> Observations:
        """All the recent rows."""
        return from_table(self.since(None))

    def is_due(self, batch: int = 0) -> bool:
        """Whether to settle the recent rows, of which the last `batch` came at once.

        That costs time in proportion to the settled ones, so the wait grows with them.
        """
        size, rewards = self.settled.size, self.learner.method.rewards
        longest = self.settled.room - size
        if batch * (LOG if rewards == "ep" else 1) > size:
            longest = 1
        elif rewards == "ep":
            longest = min(longest, max(LEAST_WAIT, size))
        elif rewards == "mle":  # loading replays the recent rows, which is slow here
            longest = min(longest, max(2048, size // 8))
        return self.recent is not None and self.recent.total >= longest

    def scaled(self, factor: float) -> "Record":
        """With every weight multiplied."""
        old, recent = self.settled, self.unsettled
        settled = old._replace(
            fixed=old.fixed._replace(values=old.fixed.values * factor**0.5),
            kept=old.kept._replace(weights=old.kept.weights * factor),
            sites=old.sites.raised(factor),
        )
        return self.holding(settled, recent._replace(weights=recent.weights * factor))

    def renumbered(self, model: Model) -> "Record":
        """Over the actions of `model`, by label. One that it lacks may have no recent rows."""
        places = dict(zip(model.actions, range(len(model.actions)), strict=True))
        fixed, kept = self.settled.fixed, self.settled.kept
        gone = min(fixed.actions.min(initial=0), kept.actions.min(initial=0)) - 1
        moves = np.array([places.get(label, -1) for label in self.model.actions])
        moves[moves < 0] = gone - np.arange((moves < 0).sum())

        def move(table: Any) -> Any:
            old = table.actions
            return table._replace(actions=np.where(old < 0, old, moves[old.clip(0)]))

        settled = self.settled._replace(fixed=move(fixed), kept=move(kept))
        return self._replace(model=model).holding(settled, move(self.unsettled))

    def holding(self, settled: Settled, recent: Observations) -> "Record":
        """With other contents."""
        record = self._replace(settled=settled, recent=None).plus(as_table(recent))
        return record._replace(rounds=self.rounds)


def as_table(data: Observations) -> np.ndarray:
    """One array, which is how rows travel to compiled code, since each transfer costs."""
    return np.column_stack([data.actions, data.rewards, data.weights, data.contexts])


def from_table(table: Any) -> Observations:
    """The inverse, also of one row and in compiled code."""
    return Observations(
        table[..., 3:], table[..., 0].astype(np.int32), table[..., 1], table[..., 2]
    )
