"""Turn a table's cells into labels and numbers, without guessing where they are ambiguous."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.labels import distinct_labels
from pp_dts.files.tables import Table

_TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
_OTHER = {".": ",", ",": "."}
_DOUBTFUL = r"\s*[-+−]?[1-9]\d{0,2}[%s]\d{3}\s*\0"  # 1,234: the mark of decimals or of thousands
_MISSING = "is a missing number. Fill it in or remove the row."
_AMBIGUOUS = "is ambiguous. Give the decimal mark with --decimal '.' or --decimal ','."
_END = "\0"  # parts the cells of a column that is joined into one string, to be searched at once


@dataclass(frozen=True)
class Column:
    """One column, which can say where a fault in it lies."""

    name: str
    values: pd.Series
    where: Callable[[int], str]

    @classmethod
    def of(cls, table: Table, position: int) -> "Column":
        return cls(table.names[position], (table.labels or table.column)(position), table.where)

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
    labels = found.tolist()
    if pd.api.types.infer_dtype(labels) == "string":
        column.refuse(np.isin(codes, [i for i, s in enumerate(labels) if not s.strip()]), empty)
        broken = np.isin(codes, [i for i, s in enumerate(labels) if "\n" in s])
        column.refuse(broken, "is a label with a line break. Remove the break or the stray quote.")
        merged, distinct = distinct_labels(np.array(labels, object))
        return merged[codes], [str(label).strip() for label in distinct]
    # Among objects, True and 1.0 hide behind an earlier 1.
    if pd.api.types.infer_dtype(values if values.dtype == object else labels) != "integer":
        kind = str if isinstance(labels[0], str) else int | np.integer
        column.refuse(np.array([type(v) is bool or not isinstance(v, kind) for v in values]), mixed)
    return codes, list(map(int, labels))


def read_labels(column: Column) -> np.ndarray:
    """Labels that are all text, without the spaces around it, or all integers."""
    codes, distinct = read_codes(column)
    return np.array(distinct, dtype=object)[codes]


def read_numbers(table: Table, positions: list[int], decimal: str | None) -> list[np.ndarray]:
    """Read numeric columns together, since one column can settle another's decimal mark."""
    columns, proven, doubts = [], set(), []
    for position in positions:
        column = Column(table.names[position], table.column(position), table.where)
        if column.values.dtype.kind in "biuf":
            numbers = column.values.to_numpy(dtype=np.float64, copy=True)
        else:
            text = _END.join(["", *map(str, column.values.tolist()), ""])
            if text.count(_END) != table.rows + 1:
                column.refuse(column.values.map(lambda v: _END in str(v)), "is not a number.")
            proven.add(mark := decimal or _proven_mark(text))
            for unsure in () if decimal else [m for m in _OTHER if m != mark and m in text]:
                if doubt := re.search(rf"\0{_DOUBTFUL % unsure}", text):
                    row = text.count(_END, 0, doubt.start())
                    doubts.append((unsure, column.error(row, _AMBIGUOUS)))
                    mark = mark or unsure
            numbers = _parse(column, text, mark or ".")
        if not np.isfinite(numbers).all():
            column.refuse(column.values.isna(), _MISSING)
            column.refuse(~np.isfinite(numbers), "is not finite. Replace it or remove the row.")
        columns.append(numbers)
    sep, shown = table.sep if len(table.names) > 1 else ",", proven - {None}
    for mark, error in doubts:
        if (shown or {"." if sep != ";" else None}) != {mark}:
            raise error
    if doubts and not shown and sep != ",":
        warnings.warn(f"{doubts[0][1]} It was read with a decimal point.", AccuracyWarning, 2)
    return columns


def _proven_mark(text: str) -> str | None:
    """The decimal mark that some cell shows: 0,5 and 1.234,5 do, but 1,234 does not."""
    for mark, other in _OTHER.items():
        last_mark = rf"[^\0{mark}]*[{mark}]\d*(?:[eE][-+]?\d+)?\s*\0"
        if mark in text and re.search(rf"\0(?!{_DOUBTFUL % mark}){last_mark}", text):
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
    cells = (text if mark == "." else text.replace(".", "?").replace(",", ".")).split(_END)[1:-1]
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:  # truth values, or a fault that has yet to be located
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
    words = pd.Series(distinct, dtype=object).str.strip().str.lower()
    column.refuse(column.values.isna() | words.eq("").to_numpy()[codes], _MISSING)
    fault = "is not a number. Write a plain number, or name the column in --categorical."
    values = np.empty(len(words))
    for code, word in enumerate(words):
        try:
            values[code] = float(_TRUTH.get(word, word))
        except ValueError:
            written = str(column.values[codes == code].iloc[0]).strip()
            if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", written):
                fault = f"is not a number with the decimal mark {mark!r}. Set it with --decimal."
            column.refuse(codes == code, fault)
    if not np.isin(values, (0, 1)).all():  # among other numbers, n or no may mean "not known"
        column.refuse(words.isin(_TRUTH.keys() - {"true", "false"}).to_numpy()[codes], fault)
    return values[codes]
