"""All that an agent is but for its stream of random numbers: its settings, and its memories.

A record is what a file holds. A change makes a new one, so an agent takes it in whole by one
assignment, or not at all.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pp_dts.agent.memory import Memory
from pp_dts.errors import InputError
from pp_dts.inference.chain.moments import Matched, match
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.solver import Solver
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float
from pp_dts.model.by_group import part_of, seed_of
from pp_dts.model.groups import rows_by
from pp_dts.model.inputs import whole_number
from pp_dts.model.model import Model, dispersions_of


class Record(NamedTuple):
    """An agent's knowledge."""

    model: Model
    method: Method  # resolved
    matched: Matched
    seed: int  # of the weighted draws
    memories: dict[int, Memory]  # by group, for those that have learned anything; never changed
    keep: int | None = None  # the most observations to keep for refitting
    rounds: int = 0
    columns: list[str] | None = None  # the names that its contexts first came with
    explore: str = "thompson"  # the rule that it chooses by
    quiet: bool = False  # whether it has no doubts, as in `simulate` where it may not refine

    @property
    def tally(self) -> Tally | None:
        """That of an agent which relearns its prior, and so has one group."""
        return self.memories[0].tally if 0 in self.memories else None

    def memory(self, group: int) -> Memory:
        """What it has learned of a group, which may be nothing."""
        return self.memories.get(group) or Memory.none(self.model.prior.dim)

    def solver(self, group: int) -> Solver:
        """Its method, for one group."""
        model = part_of(self.model, group)
        solver = Solver.of(model, self.method, self.matched, seed_of(self.seed, group))
        return solver._replace(quiet=self.quiet)

    def keep_of(self, group: int) -> int | None:
        """A group's share of `keep`, which is its share of the observations."""
        if self.keep is None:
            return None
        total = sum(memory.rounds for memory in self.memories.values())
        return math.ceil(self.keep * self.memory(group).rounds / max(total, 1))

    def keeping(self, keep: int | None) -> "Record":
        """The record with `keep` as its bound on the observations kept, unless that is None."""
        if keep is None:
            return self
        if not self.solver(0).rewards.can_freeze:
            raise InputError(
                "keep cannot bound the paper's method, which refits an action to all of its "
                "observations. Use method='auto'."
            )
        return self._replace(keep=whole_number(keep, "keep", least=0))

    def by_group(self, rows: Float[Array, "n d+3"]) -> dict[int, Float[Array, "_ d+3"]]:
        """Each group's rows as its memory holds them, with the actions by their places there."""
        dispersion = self.model.dispersion
        if dispersion.ndim or float(dispersion) != 1:
            rows = rows.copy()
            rows[:, 2] /= dispersions_of(self.model, rows[:, 0].astype(int))
        if not self.model.grouping.several:  # as most are, and a round would feel the sorting
            return {0: rows} if len(rows) else {}
        groups, places = self.model.grouping.locate(rows[:, 0].astype(int))
        rows = np.column_stack([places, rows[:, 1:]])
        return {group: rows[own] for group, own in rows_by(groups)}

    def plus(self, by_group: dict[int, Float[Array, "_ d+3"]], rounds: int) -> "Record":
        """The record with the rows of so many more `rounds`."""
        changed = {group: self.memory(group).plus(rows) for group, rows in by_group.items()}
        return self._replace(memories=self.memories | changed, rounds=self.rounds + rounds)

    def having(self, changed: dict[int, Memory]) -> "Record":
        """The record with other memories of some groups."""
        return self._replace(memories=self.memories | changed) if changed else self

    def each(self, change: Callable[[Memory], Memory]) -> "Record":
        """The record with every memory changed alike."""
        return self._replace(memories={group: change(own) for group, own in self.memories.items()})

    def without_draws(self) -> "Record":
        """The record with no refined draws."""
        return self.each(lambda memory: memory._replace(draws=None))

    def under(self, model: Model) -> "Record":
        """The record under a model that has another prior, to which its draws do not belong."""
        return self._replace(model=model, matched=match(model.prior)).without_draws()

    def with_more_actions(self, model: Model) -> "Record":
        """The record over a model that has more actions, after the present ones.

        If the method chose its own chain, it chooses again, since the groups may now be several.
        """
        if not self.method.fallback or model.grouping.several == self.model.grouping.several:
            return self._replace(model=model)
        method = resolve(dataclasses.replace(self.method, chain="auto"), model)
        return self._replace(model=model, method=method)

    def renumbered(self, model: Model) -> "Record":
        """The record over some of its actions, in any order. A group that has none is forgotten."""
        old = self.model.actions.positions(list(model.actions), "labels")
        places = np.full(len(self.model.actions), -1)
        places[old] = model.grouping.places
        groups = self.model.grouping.of_action
        numbers = dict(zip(groups[old].tolist(), model.grouping.of_action.tolist(), strict=True))
        memories = {
            numbers[group]: self.memories[group].renumbered(
                places[members], part_of(self.model, group)
            )
            for group, members in rows_by(groups)
            if group in numbers and group in self.memories
        }
        return self._replace(model=model, memories=memories)
