"""The tables that go beside a log: a row for each of its rows, and a column for each action."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.model.history import aligned
from pp_dts.tables.frames import as_pandas
from pp_dts.tables.log import Log

Table = Callable[[np.ndarray], np.ndarray]  # from some rows' numbers to their (rows, K)


def by_row(table: Any, log: Log, name: str) -> Any:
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


def has_labels(table: Any) -> bool:
    """Whether a table's columns name actions. Otherwise they go by position."""
    return isinstance(table, pd.DataFrame) and not isinstance(table.columns, pd.RangeIndex)
