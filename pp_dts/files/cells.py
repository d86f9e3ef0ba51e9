"""Turn a table's cells into labels and numbers, without guessing where they are ambiguous."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pp_dts.errors import InputError
from pp_dts.files.tables import Table

_TRUTH = {"true": "1", "false": "0"}
_OTHER = {".": ",", ",": "."}
_MISSING = "is a missing number. Fill it in or remove the row."
_AMBIGUOUS = (
    "is ambiguous: its mark may set off decimals or thousands. "
    "Give the decimal mark with --decimal '.' or --decimal ','."
)
_END = "\0"  # parts the cells of a column that is joined into one string, to be searched at once


@dataclass(frozen=True)
class Column:
    """One column, which can say where a fault in it lies."""

    name: str
    values: pd.Series
    where: Callable[[int], str]

    @classmethod
    def of(cls, table: Table, position: int) -> "Column":
        return cls(table.names[position], table.column(position), table.where)

    def error(self, row: int, fault: str) -> InputError:
        value = self.values.iloc[row]
        shown = repr(value[:80]) if isinstance(value, str) else str(value)[:80]
        return InputError(f"{self.where(row)}, column {self.name!r}: {shown} {fault}")

    def refuse(self, bad: np.ndarray | pd.Series, fault: str) -> None:
        if bad.any():
            raise self.error(int(np.argmax(bad)), fault)


def read_codes(column: Column) -> tuple[np.ndarray, list[str | int]]:
    """Each row's position among the distinct labels, and those in order of first appearance."""
    values, empty = column.values, "is an empty label. Fill it in or remove the row."
    mixed = "cannot be a label: labels are all text or all integers. Convert the column."
    try:
        codes, found = pd.factorize(values)
    except TypeError:  # lists and the like have no hash
        raise column.error(int(np.argmin(values.map(pd.api.types.is_scalar))), mixed) from None
    column.refuse(codes < 0, empty)
    distinct = found.tolist()
    if infer_dtype(distinct) == "string":
        column.refuse(np.isin(codes, [i for i, s in enumerate(distinct) if not s.strip()]), empty)
        # Two stray quotes would otherwise swallow the rows between them.
        broken = np.isin(codes, [i for i, s in enumerate(distinct) if "\n" in s])
        column.refuse(broken, "is a label with a line break. Remove the break or the stray quote.")
        return codes, list(map(str, distinct))
    # Among objects, True and 1.0 hide behind an earlier 1.
    if infer_dtype(values if values.dtype == object else distinct) != "integer":
        kind = str if isinstance(distinct[0], str) else int | np.integer
        odd = [isinstance(label, bool) or not isinstance(label, kind) for label in values]
        raise column.error(int(np.argmax(odd)), mixed)
    return codes, list(map(int, distinct))


def read_labels(column: Column) -> np.ndarray:
    """Labels exactly as written: all text, or all integers."""
    codes, distinct = read_codes(column)
    return np.array(distinct, dtype=object)[codes]


def read_numbers(table: Table, positions: list[int], decimal: str | None) -> list[np.ndarray]:
    """Read numeric columns together, since one column can settle another's decimal mark."""
    columns, proven, doubts = [], set(), []
    for position in positions:
        column = Column.of(table, position)
        column.refuse(column.values.isna(), _MISSING)
        if column.values.dtype.kind in "biuf":
            numbers = column.values.to_numpy(dtype=np.float64, copy=True)
        else:
            cells = column.values if table.where.lines is not None else map(str, column.values)
            text = _END.join(["", *cells, ""])
            if text.count(_END) != table.rows + 1:
                column.refuse(column.values.map(lambda v: _END in str(v)), "is not a number.")
            mark = decimal or _proven_mark(text)
            proven.add(mark)
            for unsure in () if decimal else [m for m in _OTHER if m != mark and m in text]:
                if doubt := re.search(rf"\0{_doubtful(unsure)}", text):
                    error = column.error(text.count(_END, 0, doubt.start()), _AMBIGUOUS)
                    doubts.append((unsure, error))
                    mark = mark or unsure
            numbers = _parse(column, text, mark or ".")
        column.refuse(~np.isfinite(numbers), "is not finite. Replace it or remove the row.")
        columns.append(numbers)

    settled = proven - {None} or (set() if table.semicolons else {"."})
    for mark, error in doubts:
        if settled != {mark}:
            raise error
    return columns


def _doubtful(mark: str) -> str:
    """The pattern of a cell, such as 1,234, in which `mark` may mark decimals or thousands."""
    return rf"\s*[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*\0"


def _proven_mark(text: str) -> str | None:
    """The decimal mark that some cell shows: 0,5 and 1.234,5 do, but 1,234 does not."""
    for mark, other in _OTHER.items():
        last_mark = rf"[^\0{mark}]*[{mark}]\d*(?:[eE][-+]?\d+)?\s*\0"
        if mark in text and re.search(rf"\0(?!{_doubtful(mark)}){last_mark}", text):
            return mark
        if other in text and re.search(rf"[{other}]\d{{3}}[{other}]", text):
            return mark
    return None


def _parse(column: Column, text: str, mark: str) -> np.ndarray:
    """Turn the joined cells into numbers, given their decimal mark."""
    text = text.replace("−", "-").replace("_", "?")  # Python would read 2024_01 as a number
    groups = _OTHER[mark] + " '’\u00a0\u202f"
    if any(group in text for group in groups):
        grouped = rf"\0\s*[-+]?[1-9]\d{{0,2}}([{groups}])\d{{3}}(?:\1\d{{3}})*(?=[{mark}\0]|\s+\0)"
        text = re.sub(grouped, lambda number: number[0].replace(number[1], ""), text)
    if mark == ",":
        text = text.replace(".", "?").replace(",", ".")
    cells = text.split(_END)[1:-1]
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        pass  # true and false, or a fault that has yet to be located
    numbers = np.empty(len(cells))
    for row, cell in enumerate(map(str.strip, cells)):
        try:
            numbers[row] = float(_TRUTH.get(cell.lower(), cell))
        except ValueError:
            fault = "is not a number. Write a plain number, or give each category a 0/1 column."
            if not cell:
                fault = _MISSING
            elif re.fullmatch(r"[-+]?[\d.,]+", str(column.values.iloc[row]).strip()):
                fault = (
                    f"is not a number with the decimal mark {mark!r}. "
                    "Use one mark throughout; --decimal says which."
                )
            raise column.error(row, fault) from None
    return numbers
