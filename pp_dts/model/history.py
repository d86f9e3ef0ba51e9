"""The history H_t: what was seen, chosen and earned."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.actions import label_array
from pp_dts.model.inputs import frozen, real_array

Table = TypeVar("Table", bound=tuple)


class History:
    """n rounds: `contexts` (n, d), `actions` (n,) by label, and `rewards` (n,). n may be 0.

    With one context per action, a row of `contexts` is the chosen action's. Each of `weights`,
    (n,) or one number, is the power of its row's likelihood: 3 counts as three copies of the row,
    and 0 as none. The four attributes are read-only copies.
    """

    def __init__(self, contexts: Any, actions: Any, rewards: Any, weights: Any = None) -> None:
        rows = real_array(contexts, "contexts")
        self.contexts = frozen(rows.reshape(0, 0) if rows.shape == (0,) else rows)
        self.actions = frozen(label_array(actions, "actions"))
        self.rewards = frozen(real_array(rewards, "rewards"))
        if self.contexts.ndim != 2:
            raise InputError(f"contexts must have shape (n, d), not {rows.shape}.")
        if self.rewards.ndim != 1:
            raise InputError(f"rewards must have shape (n,), not {self.rewards.shape}.")
        if not len(self.contexts) == len(self.actions) == len(self.rewards):
            raise InputError(
                "contexts, actions and rewards must have one row for each round, but have "
                f"{len(self.contexts)}, {len(self.actions)} and {len(self.rewards)}."
            )
        self.weights = frozen(row_weights(weights, self.rewards.shape, "weights"))

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"History({len(self)} rounds)"


class Observations(NamedTuple):
    """A history that has been checked against a model, with actions by position: a pytree."""

    contexts: Any  # (n, d)
    actions: Any  # (n,)
    rewards: Any  # (n,)
    weights: Any  # (n,)

    @classmethod
    def none(cls, dim: int) -> "Observations":
        """No rounds."""
        return cls(np.zeros((0, dim)), np.zeros(0, int), np.zeros(0), np.zeros(0))

    def weighty(self) -> "Observations":
        """Without the rows of weight zero."""
        return self if self.weights.all() else take(self, self.weights > 0)


def take(table: Table, rows: Any) -> Table:
    """Some rows of a named tuple of arrays."""
    return type(table)(*(column[rows] for column in table))


def join(*tables: Table) -> Table:
    """Named tuples of arrays, end to end."""
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def row_weights(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """A weight for each reward, by default 1."""
    if value is None:
        return np.ones(shape)
    weights = real_array(value, name)
    if weights.shape not in ((), shape):
        raise InputError(
            f"{name} must be one number or have the rewards' shape {shape}, not {weights.shape}."
        )
    if (weights < 0).any():
        where = f" at row {weights.argmin()}" if weights.ndim else ""
        raise InputError(f"{name} holds {weights.min():g}{where}; a weight cannot be negative.")
    return weights + np.zeros(shape)


def check_history(value: Any, name: str) -> None:
    """Refuse anything but a `History`, and say how to make one from a log."""
    if not isinstance(value, History):
        raise InputError(
            f"{name} must be a History object, not a {type(value).__name__}. From a log, make "
            "History(log.contexts, log.actions, log.rewards)."
        )
