"""Read a bandit log: one row a round, with its context, action and reward."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.tables import Places, Table, check_size, open_table, plain

_TRUTH = {"true": "1", "false": "0"}
_OTHER = {".": ",", ",": "."}
_MISSING = "is a missing number. Fill it in or remove the row."
_AMBIGUOUS = (
    "is ambiguous: its mark may set off decimals or thousands. "
    "Give the decimal mark with --decimal '.' or --decimal ','."
)
_END = "\0"  # parts the cells of a column that is joined into one string, to be searched at once


@dataclass(frozen=True)
class Log:
    """The n rounds of a log, in the order of the source."""

    contexts: np.ndarray  # (n, d) float64, with a first column of ones if there is an intercept
    actions: np.ndarray  # (n,) object array of str or int labels
    rewards: np.ndarray  # (n,) float64
    features: tuple[str, ...]  # the names of the d columns
    _places: Places = field(default=Places("the log"), repr=False, compare=False)

    def where(self, row: int) -> str:
        """Words that locate the 0-based `row` in the source, such as "log.csv, line 7"."""
        return self._places(row)


def read_log(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    action: str,
    reward: str,
    context: Sequence[str] = (),
    intercept: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log from a CSV, TSV or Parquet file, or from a DataFrame.

    Args:
        source: The file's path, or the DataFrame, which is neither kept nor changed.
        action: The column of action labels.
        reward: The column of rewards: numbers, or true and false.
        context: The columns of numeric features.
        intercept: Whether to put a column of ones before the features.
        sep: A text file's separator. Detected by default.
        decimal: The decimal mark, "." or ",". By default the numbers have to show which.
        skip_rows: The lines above a text file's header. By default the column names find it.
        encoding: A text file's encoding. UTF-8 by default.

    Raises:
        InputError: If an argument or the log cannot be used. No row is dropped or filled in.
    """
    if isinstance(source, str | os.PathLike):
        source = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~x)
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"source must be a path or a DataFrame, not {type(source).__name__}.")
    if isinstance(context, str) or not np.iterable(context):
        raise InputError(f"context must be a list of column names, such as [{context!r}].")
    wanted = [str(name) for name in (action, reward, *context)]
    features = ("intercept",) * bool(intercept) + tuple(wanted[2:])
    if not features:
        raise InputError("There is no context and no intercept. Name a column with --context.")
    if intercept and "intercept" in wanted[2:]:
        raise InputError("A context column is named 'intercept'. Rename it or use --no-intercept.")
    sep = "\t" if sep in ("tab", r"\t") else sep
    _check_options(sep, decimal, skip_rows, encoding)

    with open_table(source, wanted, sep, skip_rows, encoding) as table:
        first, *numeric = _find_columns(table, wanted)
        if table.rows == 0:
            raise InputError(f"{table.where.source} has a header but no rows. Add at least one.")
        check_size(table.where.source, table.rows, len(wanted))
        actions = _labels(_Column.of(table, first))
        rewards, *columns = _numbers(table, numeric, decimal)
    totals = plain(str(actions[-1])) in ("total", "totals", "grandtotal", "sum")
    if totals and table.rows > 1 and actions[-1] not in actions[:-1]:
        raise InputError(
            f"{table.where(table.rows - 1)}: {actions[-1]!r} looks like a row of totals. "
            "Remove the row, or rename the action if it is one."
        )
    ones = [np.ones(table.rows)] if intercept else []
    return Log(np.column_stack(ones + columns), actions, rewards, features, table.where)


def _check_options(sep: object, decimal: object, skip_rows: object, encoding: object) -> None:
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r'[^"\r\n\0]', sep)):
        raise InputError(f"--sep must be one character, such as ';', or 'tab'; got {sep!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}.")
    if skip_rows is not None and not (isinstance(skip_rows, int | np.integer) and skip_rows >= 0):
        raise InputError(f"--skip-rows must be a whole number, 0 or more; got {skip_rows!r}.")
    if not isinstance(encoding, str | None):
        raise InputError(f"--encoding must be a name, such as 'cp1252'; got {encoding!r}.")


def _find_columns(table: Table, wanted: list[str]) -> list[int]:
    """The position of each wanted column. An exact name wins over a looser match."""
    source, positions = table.where.source, []
    for name in wanted:
        found = [i for i, other in enumerate(table.names) if other == name]
        found = found or [i for i, other in enumerate(table.names) if plain(other) == plain(name)]
        if not found:
            hint = "" if table.where.lines is None else " If not, use --sep or --skip-rows."
            listed = ", ".join(repr(other[:80]) for other in table.names[:200])
            raise InputError(f"{source} has no column {name!r}. Its columns are: {listed}.{hint}")
        if len(found) > 1:
            listed = " and ".join(f"{table.names[i]!r} (column {i + 1})" for i in found)
            raise InputError(f"{source}: {name!r} could mean {listed}. Give each its own name.")
        if found[0] in positions:
            raise InputError(
                f"{source}: column {name!r} is used twice. "
                "Name it once among --action, --reward and --context."
            )
        positions.append(found[0])
    return positions


@dataclass(frozen=True)
class _Column:
    name: str
    values: pd.Series
    where: Callable[[int], str]

    @classmethod
    def of(cls, table: Table, position: int) -> "_Column":
        return cls(table.names[position], table.column(position), table.where)

    def error(self, row: int, fault: str) -> InputError:
        value = self.values.iloc[row]
        shown = repr(value[:80]) if isinstance(value, str) else str(value)[:80]
        return InputError(f"{self.where(row)}, column {self.name!r}: {shown} {fault}")

    def refuse(self, bad: np.ndarray | pd.Series, fault: str) -> None:
        if bad.any():
            raise self.error(int(np.argmax(bad)), fault)


def _labels(column: _Column) -> np.ndarray:
    empty = "is an empty label. Fill in the action or remove the row."
    column.refuse(column.values.isna(), empty)
    labels = column.values.astype(object)
    kind = pd.api.types.infer_dtype(labels)
    if kind not in ("string", "integer"):
        expected = (str,) if isinstance(labels.iloc[0], str) else (int, np.integer)
        odd = labels.map(lambda label: isinstance(label, bool) or not isinstance(label, expected))
        raise column.error(
            int(np.argmax(odd)),
            "cannot be a label: labels are all text or all integers. Convert the column.",
        )
    codes, distinct = pd.factorize(labels.to_numpy())
    names = pd.Series([str(label) for label in distinct], dtype=object)
    column.refuse(names.str.strip().eq("").to_numpy()[codes], empty)
    # Two stray quotes would otherwise swallow the rows between them.
    broken = names.str.contains("\n").to_numpy()[codes]
    column.refuse(broken, "is a label with a line break. Remove the break or the stray quote.")
    native = names if kind == "string" else [int(label) for label in distinct]
    return np.array(native, dtype=object)[codes]


def _numbers(table: Table, positions: list[int], decimal: str | None) -> list[np.ndarray]:
    """Read numeric columns together, since one column can settle another's decimal mark."""
    columns, proven, doubts = [], set(), []
    for position in positions:
        column = _Column.of(table, position)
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


def _parse(column: _Column, text: str, mark: str) -> np.ndarray:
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
