"""Raw columns in each form that a caller gives them, as plain arrays of cells.

A round comes as one row, and to build a frame of it would take longer than to choose its action.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.embeddings import is_embedding
from pp_dts.tables.frames import as_pandas, plain_column

FEW_ROWS = 100  # up to which it is quicker to convert a whole frame than to pick out its columns
Cells: TypeAlias = np.ndarray | pd.DataFrame  # (n, columns), by position


class Records:
    """A list of rows that name their columns. A row that lacks a column has None there."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self.rows = rows

    def keys(self) -> Collection[Any]:
        """The columns' names, in order of appearance."""
        return dict.fromkeys(itertools.chain.from_iterable(self.rows))


def cells_of(raw: Any, keys: Sequence[Any], lists: Collection[int]) -> Cells:
    """The columns under `keys` of a frame, of `Records`, or of a mapping or Series.

    Those at the positions in `lists` hold a list in each row. A mapping holds one row's values, or
    columns, beside which a single value stands for all rows.
    """
    if isinstance(raw, pd.DataFrame):
        return _of_frame(raw, keys)
    if isinstance(raw, Records):
        values = [row.get(key) for row in raw.rows for key in keys]
        return _objects(values).reshape(len(raw.rows), len(keys))
    row = dict(raw.items()) if isinstance(raw, pd.Series) else raw
    values = [row[key] for key in keys]
    single = list(map(pd.api.types.is_scalar, values))
    for position in lists:
        values[position] = as_pandas(values[position], str(keys[position]))
        single[position] = single[position] or is_embedding(values[position])
    if all(single):
        return _objects(values)[None]
    columns = [
        _objects([value]) if alone else _column(value, str(key), position in lists)
        for position, (key, value, alone) in enumerate(zip(keys, values, single, strict=True))
    ]
    lengths = {len(column) for column in columns} - {1}
    if len(lengths) > 1:
        raise InputError(f"The columns must have one length, not {sorted(lengths)}.")
    return np.column_stack(np.broadcast_arrays(*columns))


def block_of(cells: Cells, positions: np.ndarray, numeric: bool = False) -> np.ndarray:
    """Some columns of `cells`: as objects or, if they are `numeric` and so typed, as numbers."""
    if not len(positions):
        return np.zeros((len(cells), 0))
    if isinstance(cells, np.ndarray):
        return cells.take(positions, axis=1)
    chosen = cells.take(positions, axis=1)
    if numeric and all(dtype.kind in "biuf" for dtype in chosen.dtypes):
        return chosen.to_numpy(float, na_value=np.nan)
    return chosen.to_numpy(object)


def _of_frame(frame: pd.DataFrame, keys: Sequence[Any]) -> Cells:
    if any(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes):
        frame = pd.DataFrame({key: plain_column(frame[key]) for key in keys}, frame.index)
    if len(frame) > FEW_ROWS:
        return frame[keys]
    positions = {key: position for position, key in enumerate(frame.columns.tolist())}
    return frame.to_numpy(object)[:, [positions[key] for key in keys]]


def _column(value: Any, name: str, of_lists: bool) -> np.ndarray:
    """A mapping's column as objects. What is masked becomes a missing value."""
    value = as_pandas(value, name)
    if isinstance(value, pd.Series):
        return plain_column(value).to_numpy(object)
    if of_lists and pd.api.types.is_list_like(value):
        return _objects(list(value))
    array = np.atleast_1d(value if hasattr(value, "dtype") else np.array(value, object))
    if array.ndim > 1:
        raise InputError(f"{name!r} must be one column, not of shape {array.shape}.")
    return pd.Series(array).to_numpy(object)


def _objects(values: list[Any]) -> np.ndarray:
    """An array with one entry for each value, even if that is a list."""
    return np.fromiter(values, object, len(values))
