"""Turn a table's cells into labels and numbers, without guessing where they are ambiguous."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pp_dts.errors import InputError
from pp_dts.files.tables import Table
from pp_dts.tables.labels import distinct_labels

_ERROR = re.compile(  # in English, German, French and Spanish
    r"#(N/A|NV|N/D|[¡¿]?(DIV/0|NAME|NOM|NOMBRE|NULL|NUM|REF|BEZUG|VALUE|WERT|VALEUR|VALOR"
    r"|SPILL|CALC|ERROR)[!?])"
)
_SPACES = " '’\u00a0\u202f"  # which may part thousands, as may the mark that is not the decimal one
_MISSING = "is a missing number. Fill it in or remove the row."
_INFINITE = "is not finite. Replace it or remove the row."
_TIME = (
    "is not a number. Replace the column by what matters in it, such as the hour or the weekday, "
    "or, if few values recur, name it in --categorical."
)
_AMBIGUOUS = "is ambiguous. Give the decimal mark with --decimal '.' or --decimal ','."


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
        shown = repr(value[:80]) if isinstance(value, str) else " ".join(str(value).split())[:80]
        return InputError(f"{self.where(row)}, column {self.name!r}: {shown} {fault}")

    def refuse(self, bad: np.ndarray | pd.Series, fault: str) -> None:
        if bad.any():
            raise self.error(int(np.argmax(bad)), fault)

    def refuse_errors(self, codes: np.ndarray, distinct: Iterable[object]) -> None:
        """Refuse what a failed formula leaves, in a workbook or in the text saved from one."""
        errors = [i for i, x in enumerate(distinct) if isinstance(x, str) and _ERROR.fullmatch(x)]
        self.refuse(np.isin(codes, errors), "is a spreadsheet's error. Mend the formula behind it.")


def read_codes(column: Column) -> tuple[np.ndarray, list[str | int]]:
    """Each row's position among the distinct labels, and those in order of first appearance."""
    values = column.values
    if pd.api.types.infer_dtype(values) == "decimal":  # as floats, long labels would merge
        whole = all(value.as_tuple().exponent >= 0 for value in values.dropna())
        values = values.map(int if whole else str, na_action="ignore")
    empty = "is an empty label. Fill it in or remove the row."
    mixed = "cannot be a label: labels are all text or all integers. Convert the column."
    try:
        codes, found = pd.factorize(values)
    except TypeError:  # lists and the like have no hash
        raise column.error(int(np.argmin(values.map(pd.api.types.is_scalar))), mixed) from None
    column.refuse(codes < 0, empty)
    labels = found.tolist()
    column.refuse_errors(codes, labels)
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


def read_numbers(table: Table, positions: list[int], decimal: str | None) -> list[np.ndarray]:
    """Read numeric columns together, since one column can settle another's decimal mark."""
    columns = []
    shown = set()
    doubts = []
    for position in positions:
        column = Column(table.names[position], table.column(position), table.where)
        column.refuse(column.values.isna(), _MISSING)
        kind = pd.api.types.infer_dtype(column.values)
        if kind.startswith(("date", "time", "period")):
            raise column.error(0, _TIME)
        if column.values.dtype.kind in "biuf" or kind == "decimal":
            numbers = column.values.to_numpy(dtype=np.float64, copy=True)
        else:
            cells = column.values if column.values.dtype == "string" else column.values.map(str)
            text = pc.utf8_trim_whitespace(pa.array(cells.astype("string[pyarrow]")))
            point, comma = (_matches(text, _numeral(mark)) for mark in ".,")
            # 0,5 and 1.234,5 show their decimal mark, but 1,234 does not.
            own = "." if (point & ~comma).any() else "," if (comma & ~point).any() else ""
            mark = decimal or own
            shown.add(mark)
            for unsure in "" if decimal else ".,".replace(own, ""):
                doubt = point & comma & np.asarray(pc.match_substring(text, unsure))
                if doubt.any():
                    doubts.append((unsure, column.error(doubt.argmax(), _AMBIGUOUS)))
                    mark = mark or unsure
            numbers = _parse(column, text, mark or ".", comma if mark == "," else point)
        column.refuse(~np.isfinite(numbers), _INFINITE)
        columns.append(numbers)
    for mark, error in doubts:
        if (shown - {""} or {table.decimal}) != {mark}:
            raise error
    return columns


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True))


def _numeral(mark: str) -> str:
    """The pattern of a number that has this decimal mark."""
    grouped = "|".join(rf"([{gap}]\d{{3}})+" for gap in _SPACES + ".,".replace(mark, ""))
    return rf"[-+−]?((\d+|[1-9]\d{{0,2}}({grouped}))([{mark}]\d*)?|[{mark}]\d+)(e[-+−]?\d+)?"


def _parse(column: Column, text: pa.Array, mark: str, numerals: np.ndarray) -> np.ndarray:
    """The numbers, where `numerals` says that a cell is one, and elsewhere the truth values."""
    gaps = _SPACES + ".,".replace(mark, "")
    digits = pc.replace_substring_regex(pc.if_else(numerals, text, "0"), f"[{gaps}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "−", "-")
    numbers = np.asarray(digits).astype(float)  # where pyarrow 23 would raise on 1e999
    # Among other numbers, n or no may mean "not known".
    truths = "true|false|yes|no|[tfyn]" if np.isin(numbers, (0, 1)).all() else "true|false"
    if not numerals.all() and (bad := ~numerals & ~_matches(text, truths)).any():
        column.refuse(_matches(text, ""), _MISSING)
        column.refuse_errors(*pd.factorize(np.asarray(text)))
        column.refuse(_matches(text, "[-+]?(nan|inf|infinity)"), _INFINITE)
        fault = f"is not a number with the decimal mark {mark!r}. Set it with --decimal."
        column.refuse(bad & _matches(text, f"{_numeral('.')}|{_numeral(',')}"), fault)
        fault = "is not a number. Write a plain number, or name the column in --categorical."
        column.refuse(bad, fault)
    return numbers + _matches(text, "true|yes|[ty]")
