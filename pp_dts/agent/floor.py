"""The least number of tries that a learning agent gives each action, under unbounded rewards.

No model foresees a reward that it has not yet seen: an action that pays 50 in one round of twenty
looks like one that pays nothing. So in a small share of the rounds the agent sets its rule aside,
and takes any one of the actions that are short of tries.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pp_dts.agent.chooser import Mask
from pp_dts.agent.record import Record
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import take
from pp_dts.model.model import dispersions_of
from pp_dts.model.rewards import is_unbounded

LEAST = 2.0  # times √(t / K), for t rounds and K actions
SHARE = 0.2  # of the rounds, over √K
# An action whose rewards have varied has shown something of its noise, and is tried this slowly.
ROUNDS_A_TRY = 400


class Short(NamedTuple):
    """The eligible actions that are short of tries, and the share of the choices that they get."""

    positions: Int[Array, "short"]
    share: float

    def mixed(self, propensities: Float[Array, "*n K"]) -> Float[Array, "*n K"]:
        """A rule's propensities, with these choices among them."""
        found = (1 - self.share) * propensities
        found[..., self.positions] += self.share / max(len(self.positions), 1)
        return found


class Floor:
    """Each action's tries, which are the sum of its weights, and the range of its rewards."""

    def __init__(self, record: Record) -> None:
        memory = record.memory(0)
        totals = take(memory.archive.totals, memory.archive.totals.actions >= 0)
        self._tries, self._lowest, self._highest = np.zeros((3, 0))
        self.add_actions(len(record.model.actions))
        self._tries[totals.actions] = totals.weights
        self._lowest[totals.actions] = totals.lowest
        self._highest[totals.actions] = totals.highest
        data = memory.observations
        data = take(data, data.actions >= 0)
        weights = data.weights * dispersions_of(record.model, data.actions)
        self.count(np.column_stack([data.actions, data.rewards, weights]))

    @classmethod
    def of(cls, record: Record) -> "Floor | None":
        """That of an agent which relearns its prior, if its rewards are unbounded."""
        has_floor = record.tally and record.tally.has_floor
        return cls(record) if has_floor and is_unbounded(record.model.reward) else None

    @property
    def share(self) -> float:
        """That of the rounds in which an action that is short is taken, if there is one."""
        return SHARE / len(self._tries) ** 0.5

    def add_actions(self, actions: int) -> None:
        """Add untried actions, so that there are this many in all."""
        more = 0, actions - len(self._tries)
        self._tries = np.pad(self._tries, more)
        self._lowest = np.pad(self._lowest, more, constant_values=np.inf)
        self._highest = np.pad(self._highest, more, constant_values=-np.inf)

    def count(self, rows: Float[Array, "n _"]) -> None:
        """Take in rows that start with an action, a reward and a weight."""
        actions = rows[:, 0].astype(int)
        np.add.at(self._tries, actions, rows[:, 2])
        np.minimum.at(self._lowest, actions, rows[:, 1])
        np.maximum.at(self._highest, actions, rows[:, 1])

    def short(self, mask: Mask) -> Short:
        """Which of the actions that `mask` allows are short."""
        rounds = self._tries.sum()
        least = LEAST * (rounds / len(self._tries)) ** 0.5
        varied = self._lowest < self._highest
        least = np.where(varied, min(least, rounds / ROUNDS_A_TRY), least)
        short = self._tries < least * (1 - 1e-9)  # so that rounding in a sum decides nothing
        positions = np.flatnonzero(short if mask is None else short & mask)
        return Short(positions, self.share * bool(len(positions)))

    def applied(self, chosen: list[int], mask: Mask, rng: Generator) -> list[int]:
        """The positions that a rule has `chosen`, with its share given to the short actions."""
        taken = rng.random(len(chosen)) < self.share
        if not taken.any():
            return chosen
        short = self.short(mask).positions
        if not len(short):
            return chosen
        return np.where(taken, rng.choice(short, len(chosen)), chosen).tolist()
