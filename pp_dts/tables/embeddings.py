"""A column that holds a list of numbers in each row.

It is spread into the numeric columns `name[0]`, `name[1]`, ... Those names are all that marks them
as one embedding, so a table may hold it either way.
"""

import numbers
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.frames import first_present
from pp_dts.tables.variables import Variable

_NUMBER = numbers.Real | Decimal | np.bool_


def spread(name: str, size: int) -> list[Variable]:
    """The numeric columns of an embedding."""
    return [Variable(f"{name}[{i}]") for i in range(size)]


def embeddings_in(columns: Sequence[Variable]) -> dict[str, range]:
    """The places of each run of columns that `spread` gives, under its embedding's name."""
    taken = {column.name for column in columns}
    found = {}
    for start, column in enumerate(columns):
        name = column.name.removesuffix("[0]")
        if name in taken or column.levels is not None:
            continue
        end = start + 1
        while end < len(columns) and columns[end] == Variable(f"{name}[{end - start}]"):
            end += 1
        found[name] = range(start, end)
    return found


def holds_lists(values: pd.Series) -> bool:
    """Whether the first cell of a column that is not missing is a list or an array."""
    return isinstance(first_present(values), list | tuple | np.ndarray)


def is_embedding(cell: Any) -> bool:
    """Whether a value is one row's list, and not a column of such lists."""
    return pd.api.types.is_list_like(cell) and not pd.api.types.is_list_like(next(iter(cell), 0))


def read_embedding(
    cells: Collection[Any], size: int | None, error: Callable[[int, str], InputError]
) -> np.ndarray:
    """The cells' numbers, (n, size). The size is by default that of the first.

    `error` makes the refusal of a row for a fault.
    """
    rows = []
    for row, cell in enumerate(cells):
        found = _numbers(cell)
        if found is None:
            raise error(row, _why_no_numbers(cell))
        if not len(found):
            raise error(row, "is an empty list. Fill it in or remove the row.")
        size = size or len(found)
        if len(found) != size:
            fault = f"has the length {len(found)}, not {size}. Give each row as many numbers."
            raise error(row, fault)
        rows.append(found)
    block = np.array(rows, float).reshape(len(rows), size or 0)
    finite = np.isfinite(block)
    if not finite.all():
        row, place = np.argwhere(~finite)[0].tolist()
        raise error(row, f"has a missing or infinite number at [{place}]. Fill it in.")
    return block


def _numbers(cell: Any) -> np.ndarray | None:
    """A list's numbers, with NaN for any that is missing, or None if it is no list of those."""
    try:
        found = np.asarray(cell)
    except ValueError:  # lists of unequal lists
        return None
    if found.ndim != 1 or found.dtype.kind not in "biufO":
        return None
    if isinstance(cell, np.ma.MaskedArray):
        found = np.ma.filled(cell.astype(object), np.nan)
    if found.dtype != object:
        return found
    missing = pd.isna(found)
    if not all(isinstance(value, _NUMBER) for value in found[~missing]):
        return None
    return np.where(missing, np.nan, found).astype(float)


def _why_no_numbers(cell: Any) -> str:
    if pd.isna(cell) is True:
        return "is a missing list of numbers. Fill it in or remove the row."
    return (
        "is not a flat list of numbers, as an embedding is. For a list of words, give each word a "
        "column of 0 and 1."
    )
