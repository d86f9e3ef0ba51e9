"""The policy to be judged, an agent or a table, as probabilities on a log's rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.errors import InputError
from pp_dts.files.frames import as_pandas, is_frame
from pp_dts.files.labels import spell_integers
from pp_dts.files.logs import Log
from pp_dts.model.actions import Actions, label_array
from pp_dts.model.history import aligned
from pp_dts.model.inputs import real_array

Table = Callable[[np.ndarray], np.ndarray]  # from some rows' numbers to their (rows, K)


class TargetPolicy(NamedTuple):
    """A policy's actions, and its probabilities of them."""

    actions: Actions
    chances: Table

    @classmethod
    def of(cls, policy: Any, log: Log, actions: Any, seed: int) -> "TargetPolicy":
        """The target policy for the arguments of `evaluate`."""
        if (isinstance(policy, Agent) or is_frame(policy)) and actions is not None:
            raise InputError("actions labels an array's columns; this policy has its own labels.")
        if isinstance(policy, Agent):
            return cls(
                policy.model.actions,
                lambda rows: policy.propensities_many(log[rows], seed=seed + rows[0]).to_numpy(),
            )
        policy = _by_row(policy, log, "policy")
        chances = real_array(policy, "policy, if it is not an Agent,")
        if chances.ndim != 2 or len(chances) != len(log):
            raise InputError(f"policy must have shape ({len(log)}, K), not {chances.shape}.")
        bad = (chances < 0).any(1) | (np.abs(chances.sum(1) - 1) > 1e-3)
        if bad.any():
            raise InputError(
                f"policy at row {bad.argmax()} is not probabilities: they must be at least 0 and "
                f"sum to 1, but sum to {chances[bad.argmax()].sum():.4g}."
            )
        if isinstance(policy, pd.DataFrame) and not isinstance(policy.columns, pd.RangeIndex):
            actions = policy.columns
        labels = Actions(_columns(log, chances.shape[1]) if actions is None else actions)
        if len(labels) != chances.shape[1]:
            raise InputError(f"actions has {len(labels)} labels, for {chances.shape[1]} columns.")
        return cls(labels, chances.__getitem__)

    def logged(self, log: Log) -> np.ndarray:
        """The position of each row's action, or -1 if the policy has no such action."""
        labels = label_array(log.actions, "the log's actions")
        found = self.actions.find_all(labels, "the log's action", written=True)
        if (found < 0).all():
            raise InputError(
                f"The policy has the actions {self.actions!r}, none of which is in the log. The "
                f"log's first is {log.actions[0]!r}."
            )
        return found

    def table(self, value: Any, log: Log, name: str) -> Table:
        """Another (n, K) table over the same actions."""
        value = _by_row(value, log, name)
        values, shape = real_array(value, name), (len(log), len(self.actions))
        if values.shape != shape:
            raise InputError(f"{name} must have shape {shape}, not {values.shape}.")
        if isinstance(value, pd.DataFrame) and not isinstance(value.columns, pd.RangeIndex):
            order = self.actions.ordering(value.columns, f"{name}'s columns", written=True)
            values = values[:, order]
        return values.__getitem__


def _by_row(table: Any, log: Log, name: str) -> Any:
    """An array or a pandas frame, in the log's order if both have one index in other orders."""
    if not isinstance(table, pd.DataFrame) or log.index is None:
        return as_pandas(table, name)
    ordered = aligned(pd.DataFrame(index=log.index), table)[1]
    if ordered is not table and table.index.equals(pd.RangeIndex(len(table))):
        raise InputError(
            f"{name} has the index 0 .. n-1, and the log has that in another order, so its rows "
            f"could be meant either way. Give {name}.set_axis(log.index) to go by position, or "
            f"{name}.loc[log.index] to go by label."
        )
    return ordered


def _columns(log: Log, count: int) -> Any:
    """The labels of `count` bare columns: 0 .. K-1 if the log's are among those, or its own."""
    labels = list(pd.unique(log.actions))
    whole = spell_integers(labels)
    if whole and all(0 <= int(label) < count for label in labels):
        return count
    if len(labels) != count:
        raise InputError(
            f"policy has {count} columns, but the log has {len(labels)} actions. Label the columns "
            "with actions=[...], or give a DataFrame."
        )
    return sorted(labels, key=int if whole else str)
