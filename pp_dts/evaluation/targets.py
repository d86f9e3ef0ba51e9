"""The policy to be judged, an agent or a table, as probabilities on a log's rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.errors import InputError
from pp_dts.evaluation.offers import Offers
from pp_dts.evaluation.tables import Table, by_row, has_labels
from pp_dts.model.actions import Actions, label_array
from pp_dts.model.inputs import real_array
from pp_dts.tables.frames import is_frame
from pp_dts.tables.labels import spell_integers
from pp_dts.tables.log import Log


class TargetPolicy(NamedTuple):
    """A policy's actions, and its probabilities of them."""

    actions: Actions
    source: Agent | np.ndarray

    @classmethod
    def of(cls, policy: Any, log: Log, actions: Any) -> "TargetPolicy":
        """The target policy for the arguments of `evaluate`."""
        if (isinstance(policy, Agent) or is_frame(policy)) and actions is not None:
            raise InputError("actions labels an array's columns; this policy has its own labels.")
        if isinstance(policy, Agent):
            return cls(policy.model.actions, policy)
        policy = by_row(policy, log, "policy")
        chances = real_array(policy, "policy, if it is not an Agent,")
        if chances.ndim != 2 or len(chances) != len(log):
            raise InputError(f"policy must have shape ({len(log)}, K), not {chances.shape}.")
        bad = (chances < 0).any(1) | (np.abs(chances.sum(1) - 1) > 1e-3)
        if bad.any():
            raise InputError(
                f"policy at row {bad.argmax()} is not probabilities: they must be at least 0 and "
                f"sum to 1, but sum to {chances[bad.argmax()].sum():.4g}."
            )
        if has_labels(policy):
            actions = policy.columns
        labels = Actions(_columns(log, chances.shape[1]) if actions is None else actions)
        if len(labels) != chances.shape[1]:
            raise InputError(f"actions has {len(labels)} labels, for {chances.shape[1]} columns.")
        return cls(labels, chances)

    def chances(self, log: Log, rows: np.ndarray, offers: Offers, seed: int) -> np.ndarray:
        """The probabilities in some rows, (rows, K), of a choice among the eligible actions."""
        if isinstance(self.source, Agent):
            found = np.empty((len(rows), len(self.actions)))
            for alike, eligible in offers.groups(rows):
                found[alike] = self.source.propensities_many(
                    log[rows[alike]], seed=seed + rows[alike[0]], eligible=eligible
                )
            return found
        found = self.source[rows] * offers.mask(rows)
        stuck = ~found.any(1)
        if stuck.any():
            raise InputError(
                f"{log.where(rows[stuck.argmax()])}: the policy gives all its probability to "
                "actions that are not eligible. Give some to one that is."
            )
        # Dividing also takes out rounding: 0.3333 three times would earn 0.01% too little.
        return found / found.sum(1, keepdims=True)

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
        value = by_row(value, log, name)
        values = real_array(value, name)
        shape = (len(log), len(self.actions))
        if values.shape != shape:
            raise InputError(f"{name} must have shape {shape}, not {values.shape}.")
        if has_labels(value):
            order = self.actions.ordering(value.columns, f"{name}'s columns", written=True)
            values = values[:, order]
        return values.__getitem__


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
