"""Which actions were eligible in each row of a log."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.evaluation.tables import by_row, has_labels
from pp_dts.model.actions import Actions, label_array
from pp_dts.model.inputs import real_array
from pp_dts.tables.log import Log


class Offers(NamedTuple):
    """The distinct sets of eligible actions, and which of them each row had."""

    labels: np.ndarray  # (K,), the policy's actions
    masks: np.ndarray  # (sets, K)
    codes: np.ndarray  # (n,), each row's set
    counts: np.ndarray  # (n,), how many actions were eligible, with those that the policy lacks

    @classmethod
    def of(cls, eligible: Any, log: Log, actions: Actions) -> "Offers":
        """From the argument of `evaluate`. An action with no column there is always eligible."""
        columns, table, codes = _sets(eligible, log, actions)
        own = columns.find_all(actions.array(), "the policy's action", written=True)
        if (own < 0).any():
            raise InputError(
                f"eligible has no column for the policy's action {actions[own.argmin()]!r}. Give "
                "it one, which is False where it was not on offer."
            )
        labels = label_array(log.actions, "the log's actions")
        logged = columns.find_all(labels, "the log's action", written=True)
        barred = (logged >= 0) & ~table[codes, logged]
        if barred.any():
            row = int(barred.argmax())
            raise InputError(
                f"{log.where(row)}: the logged action {log.actions[row]!r} is not eligible. Check "
                "that eligible has the log's rows and the policy's actions in their order, or that "
                "the column of --eligible lists them as in a|b|c."
            )
        empty = table[:, own].sum(1)[codes] == 0
        if empty.any():
            raise InputError(
                f"{log.where(int(empty.argmax()))}: none of the policy's actions is eligible. "
                "Leave such rows out of the log."
            )
        counts = table.sum(1)[codes] + len(pd.unique(labels[logged < 0]))
        return cls(actions.array(), table[:, own], codes, counts)

    def mask(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of the policy's actions was eligible in these rows, (rows, K)."""
        return self.masks[self.codes[rows]]

    def groups(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """The positions among `rows` that share a set, and its labels, or None for every action."""
        codes = self.codes[rows]
        order = np.argsort(codes, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            mask = self.masks[codes[alike[0]]]
            yield alike, None if mask.all() else self.labels[mask]


def _sets(eligible: Any, log: Log, actions: Actions) -> tuple[Actions, np.ndarray, np.ndarray]:
    """The actions that `eligible` has columns for, its distinct rows, and each row's among them."""
    if eligible is None:
        return actions, np.ones((1, len(actions)), bool), np.zeros(len(log), int)
    eligible = by_row(eligible, log, "eligible")
    # The columns 0, 1, ... of a bare frame are labels if the policy's are such, in whatever order.
    numbered = isinstance(eligible, pd.DataFrame) and set(actions.labels) <= set(eligible.columns)
    columns = Actions(eligible.columns) if numbered or has_labels(eligible) else actions
    shape = np.shape(eligible)
    if shape != (len(log), len(columns)):
        raise InputError(
            f"eligible must have a row for each of the log's and a column for each action, "
            f"{(len(log), len(columns))}, not the shape {shape}."
        )
    table = np.asarray(eligible)
    if table.dtype != bool:
        table = real_array(eligible, "eligible")
        bad = (table != 0) & (table != 1)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise InputError(
                f"eligible must hold True or False, but has {table[row, column]:g} at row {row}, "
                f"column {column}."
            )
    packed = np.packbits(table.astype(bool), axis=1)  # which sorts far faster
    _, first, codes = np.unique(packed, axis=0, return_index=True, return_inverse=True)
    return columns, table[first].astype(bool), codes.ravel()
