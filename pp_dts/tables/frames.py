"""The one door for dataframes: another library's, such as polars or Arrow, becomes a pandas one.

Narwhals is imported only when such a frame arrives, and only the columns in use are converted.
"""

import enum
import functools
import uuid
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

from pp_dts.errors import InputError

_MARKS = "__arrow_c_stream__", "__narwhals_dataframe__", "columns"


@functools.cache
def _is_foreign(kind: type) -> bool:
    """Whether this may be the class of a frame or series that is not pandas'."""
    if issubclass(kind, pd.DataFrame | pd.Series) or kind.__module__.startswith("pp_dts."):
        return False
    return not issubclass(kind, tuple) and any(hasattr(kind, mark) for mark in _MARKS)


def is_frame(value: Any) -> bool:
    """Whether `value` is a dataframe, of any library."""
    kind: type = type(value)
    return isinstance(value, pd.DataFrame) or (_is_foreign(kind) and hasattr(kind, "columns"))


def as_pandas(value: Any, name: str) -> Any:
    """Another library's frame or series as a pandas one, and anything else as it is.

    The result's index only counts its rows, so it must not be matched with another.
    """
    kind: type = type(value)
    if not _is_foreign(kind):
        return value
    if not is_frame(value):
        import narwhals as nw

        series = nw.from_native(value, series_only=True, pass_through=True)
        return _as_series(series) if isinstance(series, nw.Series) else value
    names, rows, column = open_frame(value, name)
    return pd.DataFrame({title: column(i) for i, title in enumerate(names)}, pd.RangeIndex(rows))


def open_frame(frame: Any, name: str) -> tuple[list[str], int, Callable[[int], pd.Series]]:
    """Any frame's column names, its number of rows, and a function from a position to a column."""
    if isinstance(frame, pd.DataFrame):
        return list(map(str, frame.columns)), len(frame), lambda i: plain_column(frame.iloc[:, i])
    import narwhals as nw

    try:
        opened = nw.from_native(frame, pass_through=True)
        if not isinstance(opened, nw.DataFrame | nw.LazyFrame):  # such as an Arrow record batch
            opened = nw.from_arrow(frame, backend="pyarrow")
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a dataframe: {error}") from None
    if isinstance(opened, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame. Compute it first, such as with .collect().")
    names = opened.columns
    return names, len(opened), lambda i: _as_series(opened.get_column(names[i]))


def plain_column(values: pd.Series) -> pd.Series:
    """A pandas column with the type that the same values have in any other kind of table."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return from_arrow(pa.array(values)).set_axis(values.index)
    first = first_present(values)
    if isinstance(first, uuid.UUID):
        return values.map(str, na_action="ignore")
    if isinstance(first, enum.Enum):
        return values.astype("category")
    return values


def first_present(values: pd.Series) -> Any:
    """The first value that is not missing in a column of Python objects, or else None."""
    cells = values if values.dtype == object else ()
    return next((cell for cell in cells if pd.isna(cell) is not True), None)


def from_arrow(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    """An Arrow column in pandas. A dictionary is a Categorical in its order, and a UUID is text."""
    if cells.type == pa.uuid():
        return plain_column(pd.Series(cells.to_pylist(), dtype=object))
    return cells.to_pandas()


def _as_series(series: Any) -> pd.Series:
    """A Narwhals series in pandas, where a null is NaN or None."""
    import narwhals as nw

    dtype = series.dtype
    if series.implementation.is_pyarrow():
        return from_arrow(series.to_native())
    if not series.implementation.is_polars():
        return series.to_pandas().reset_index(drop=True)
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Series(pd.Categorical(series.to_list(), getattr(dtype, "categories", None)))
    if dtype == nw.Boolean or (dtype.is_numeric() and dtype not in (nw.Int128, nw.UInt128)):
        return pd.Series(series.to_numpy())
    if dtype in (nw.List, nw.Array) and dtype.inner.is_float():  # without a Python float for each
        return from_arrow(series.to_arrow())
    return plain_column(pd.Series(series.to_list(), dtype=object))
