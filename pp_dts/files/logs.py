"""Read a bandit log: one row a round, with its context, action and reward."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.cells import Column, read_labels, read_numbers
from pp_dts.files.tables import Places, Table, check_size, open_table, plain
from pp_dts.files.totals import refuse_totals


@dataclass(frozen=True)
class Log:
    """The result of `read_log`: n rounds, in the order of the source.

    Attributes:
        contexts: (n, d), with a first column of ones if there is an intercept.
        actions: (n,) labels, each a str or an int.
        rewards: (n,).
        features: the names of the d columns.
    """

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    features: tuple[str, ...]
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
    if isinstance(context, str) or not np.iterable(context):
        raise InputError(f"context must be a list of column names, not {context!r}.")
    wanted = [str(name) for name in (action, reward, *context)]
    features = ("intercept",) * bool(intercept) + tuple(wanted[2:])
    if not features:
        raise InputError("There is no context and no intercept. Name a column with --context.")
    if intercept and "intercept" in wanted[2:]:
        raise InputError("A context column is named 'intercept'. Rename it or use --no-intercept.")

    with _opened(source, wanted, sep, decimal, skip_rows, encoding) as (table, (first, *numeric)):
        actions = read_labels(Column.of(table, first))
        rewards, *columns = read_numbers(table, numeric, decimal)
    refuse_totals(table, actions, [rewards, *columns])
    ones = [np.ones(table.rows)] if intercept else []
    return Log(np.column_stack(ones + columns), actions, rewards, features, table.where)


def read_estimates(
    source: Path, features: Sequence[str], catalogue: str | None, **dialect: Any
) -> np.ndarray | list[np.ndarray]:
    """Read parameter estimates: one (n, d) pool, or an array for each label in `catalogue`."""
    wanted = [*features, catalogue] if catalogue else list(features)
    with _opened(source, wanted, **dialect) as (table, positions):
        points = np.column_stack(
            read_numbers(table, positions[: len(features)], dialect["decimal"])
        )
        if not catalogue:
            return points
        labels = read_labels(Column.of(table, positions[-1]))
    return [points[rows] for rows in pd.Series(labels).groupby(labels, sort=False).indices.values()]


@contextmanager
def _opened(
    source: Any,
    wanted: list[str],
    sep: str | None,
    decimal: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> Iterator[tuple[Table, list[int]]]:
    """A table that is neither empty nor too large, and the positions of the wanted columns."""
    if isinstance(source, str | os.PathLike):
        source = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~x)
    elif not isinstance(source, pd.DataFrame):
        raise InputError(f"source must be a path or a DataFrame, not {type(source).__name__}.")
    sep = "\t" if sep in ("tab", r"\t") else sep
    _check_options(sep, decimal, skip_rows, encoding)
    with open_table(source, wanted, sep, skip_rows, encoding) as table:
        positions = _find_columns(table, wanted)
        if table.rows == 0:
            raise InputError(f"{table.where.source} has a header but no rows. Add at least one.")
        check_size(table.where.source, table.rows, len(wanted))
        yield table, positions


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
            raise InputError(f"{source}: column {name!r} is used twice. Name each column once.")
        positions.append(found[0])
    return positions
