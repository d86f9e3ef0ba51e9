"""A bandit log in memory: one row a round, with its context, action and reward."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.places import Places
from pp_dts.tables.schema import Schema


@dataclass(frozen=True)
class Log:
    """The result of `read_log`: n rounds, in the order of the source.

    It goes wherever a `History` does. `log[:100]`, or any index or mask, is some of its rows.

    Attributes:
        contexts: (n, d): ones if there is an intercept, the round's features, the item's, and
            then any interactions.
        actions: (n,) labels, each a str or an int.
        rewards: (n,).
        features: the names of the d columns.
        propensities: (n,), the logging policy's probability of each logged action, or None.
        index: the rows' labels, if the source was a pandas DataFrame.
        weights: (n,), how many rounds each row stands for, or None for one each.
        units: (n,) integer codes, equal where rows belong to the same user or other unit, or None.
    """

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    features: tuple[str, ...]
    _places: Callable[[int], str] = field(default=Places("the log"), repr=False, compare=False)
    propensities: np.ndarray | None = None
    schema: Schema | None = field(default=None, repr=False)
    _rows: np.ndarray | None = field(default=None, repr=False, compare=False)  # in the source
    index: pd.Index | None = field(default=None, repr=False, compare=False)
    weights: np.ndarray | None = None
    units: np.ndarray | None = None
    # Whether the rewards are whole numbers beside weights, and not said to be counts or rates.
    may_count: bool = field(default=False, repr=False, compare=False)

    def where(self, row: int) -> str:
        """Words that locate the 0-based `row` in the source, such as "log.csv, line 7"."""
        return self._places(row if self._rows is None else self._rows[row])

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: Any) -> "Log":
        at = np.atleast_1d(np.arange(len(self))[rows])
        names = "contexts", "actions", "rewards", "propensities", "index", "weights", "units"
        columns = {name: all_ for name in names if (all_ := getattr(self, name)) is not None}
        columns["_rows"] = np.arange(len(self)) if self._rows is None else self._rows
        return dataclasses.replace(self, **{name: whole[at] for name, whole in columns.items()})


def as_rates(log: Log) -> Log:
    """A log of counts, with each divided by its weight."""
    assert log.weights is not None
    unexposed = (log.weights == 0) & (log.rewards != 0)
    if unexposed.any():
        row = int(unexposed.argmax())
        raise InputError(f"{log.where(row)}: the count is {log.rewards[row]:g}, at a weight of 0.")
    rates = log.rewards / np.where(log.weights > 0, log.weights, 1.0)
    return dataclasses.replace(log, rewards=rates, may_count=False)
