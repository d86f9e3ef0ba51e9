"""Read a bandit log: one row a round, with its context, action and reward."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.cells import Column, read_codes, read_labels, read_numbers
from pp_dts.files.columns import is_category, names_in, opened, read_levels
from pp_dts.files.items import describe_items
from pp_dts.files.names import plain
from pp_dts.files.schema import Schema, Variable
from pp_dts.files.tables import Places, Table, check_size
from pp_dts.files.totals import refuse_totals


class Frame(Protocol):
    """A dataframe of any library that Narwhals reads, such as pandas, polars or PyArrow."""

    @property
    def columns(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | Frame


@dataclass(frozen=True)
class Log:
    """The result of `read_log`: n rounds, in the order of the source.

    It goes wherever a `History` does. `log[:100]`, or any index or mask, is some of its rows.

    Attributes:
        contexts: (n, d): ones if there is an intercept, the round's features and then the item's.
        actions: (n,) labels, each a str or an int.
        rewards: (n,).
        features: the names of the d columns.
        propensities: (n,), the logging policy's probability of each logged action, or None.
        index: the rows' labels, if the source was a pandas DataFrame.
    """

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    features: tuple[str, ...]
    _places: Callable[[int], str] = field(default=Places("the log"), repr=False, compare=False)
    propensities: np.ndarray | None = None
    schema: Schema | None = field(default=None, repr=False)
    _rows: np.ndarray | None = field(default=None, repr=False, compare=False)  # in the source
    index: pd.Index | None = field(default=None, repr=False, compare=False)

    def where(self, row: int) -> str:
        """Words that locate the 0-based `row` in the source, such as "log.csv, line 7"."""
        return self._places(row if self._rows is None else self._rows[row])

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: Any) -> "Log":
        at = np.atleast_1d(np.arange(len(self))[rows])
        names = "contexts", "actions", "rewards", "propensities", "index"
        columns = {name: all_ for name in names if (all_ := getattr(self, name)) is not None}
        columns["_rows"] = np.arange(len(self)) if self._rows is None else self._rows
        return dataclasses.replace(self, **{name: whole[at] for name, whole in columns.items()})


def read_log(
    source: Source,
    *,
    action: str,
    reward: str,
    context: Sequence[str] = (),
    categorical: Sequence[str] = (),
    items: Source | None = None,
    item_features: Sequence[str] | None = None,
    propensity: str | None = None,
    intercept: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log from a text, Parquet or Excel file, or from a pandas, polars or Arrow frame.

    Args:
        source: The file's path, or the DataFrame, which is neither kept nor changed.
        action: The column of action labels.
        reward: The column of rewards: numbers, or true and false.
        context: The columns that describe a round.
        categorical: Those of them, or of the items' columns, that hold categories. A frame's
            categorical column needs no mention, nor does an item's column of words.
        items: A file or DataFrame with one row for each action, under the column `action`.
        item_features: Its columns to use. By default, all that have a name.
        propensity: The column of the logging policy's probability of the logged action.
        intercept: Whether to put a column of ones before the features.
        sep: A text file's separator. Detected by default.
        decimal: The decimal mark, "." or ",". By default the numbers have to show which.
        skip_rows: The lines above a text file's header. By default the column names find it.
        encoding: A text file's encoding. UTF-8 by default.

    Raises:
        InputError: If an argument or the log cannot be used. No row is dropped or filled in.
    """
    names, kinds = names_in(context, "context"), names_in(categorical, "categorical")
    if not (names or intercept or items is not None):
        raise InputError("There is no context and no intercept. Name a column with --context.")
    if intercept and "intercept" in names:
        raise InputError("A context column is named 'intercept'. Rename it or use --no-intercept.")
    if item_features is not None and items is None:
        raise InputError("item_features names columns of the item table, so it needs items.")

    wanted = [str(action), str(reward), *names, *([] if propensity is None else [str(propensity)])]
    with opened(source, wanted, sep, decimal, skip_rows, encoding) as (table, positions):
        codes, labels = read_codes(Column.of(table, positions[0]))
        stated = [plain(name) in map(plain, kinds) for name in names]
        numbers, levels = _read_columns(table, positions[1:], [False, *stated], decimal)
        chances = None if propensity is None else numbers.pop()
        if chances is not None and (bad := ~((chances > 0) & (chances <= 1))).any():
            fault = "is not a probability above 0 and at most 1, as a logged action's must be."
            Column.of(table, positions[-1]).refuse(bad, fault)
    actions = np.array(labels, object)[codes]
    numeric = [column for column, own in zip(numbers, levels, strict=False) if own is None]
    refuse_totals(table, actions, numeric)

    columns = [Variable(name, own) for name, own in zip(names, levels[1:], strict=False)]
    first = next((i for i, column in enumerate(columns) if column.levels), None)
    if first is not None and not intercept:
        columns[first] = columns[first]._replace(dropped=0)
    schema = Schema(bool(intercept), tuple(columns), key=str(action))
    if items is not None:
        dialect = {"sep": sep, "decimal": decimal, "encoding": encoding}
        schema = describe_items(schema, items, item_features, kinds, labels, **dialect)
    _check(schema, kinds, table)

    contexts = _contexts(schema, numbers[1:], table.rows)
    if items is not None:
        if unknown := [i for i, label in enumerate(labels) if not schema.knows(label)]:
            raise InputError(
                f"{table.where(int(np.argmax(codes == unknown[0])))}: the action "
                f"{labels[unknown[0]]!r} is not in the item table. Give it a row there."
            )
        contexts[:, schema.own :] = schema.item_rows(labels)[codes]
    index = source.index if isinstance(source, pd.DataFrame) else None
    return Log(
        contexts, actions, numbers[0], schema.features, table.where, chances, schema, index=index
    )


def _read_columns(
    table: Table, positions: list[int], stated: list[bool], decimal: str | None
) -> tuple[list[np.ndarray], list[Any]]:
    """Each column's numbers or codes, and its levels or None. `stated` covers the first ones."""
    found: dict[int, Any] = {}
    for position, listed in zip(positions[1:], stated[1:], strict=False):
        # A text file has no types, and fetching its columns twice would cost.
        if listed or (table.where.lines is None and is_category(Column.of(table, position))):
            found[position] = read_levels(Column.of(table, position))
    numeric = [position for position in positions if position not in found]
    for position, column in zip(numeric, read_numbers(table, numeric, decimal), strict=True):
        found[position] = column, None
    return [found[p][0] for p in positions], [found[p][1] for p in positions]


def _check(schema: Schema, kinds: list[str], table: Table) -> None:
    known = [plain(column.name) for column in schema.columns + schema.item_columns]
    if stray := [name for name in kinds if plain(name) not in known]:
        raise InputError(
            f"categorical names {stray[0]!r}, which is not in the context or among the item's "
            "features. Name it in context too."
        )
    names = pd.Index(schema.features)
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise InputError(f"Two features are named {twice!r}. Rename one, or use item_features.")
    check_size(table.where.source, table.rows, len(names))


def _contexts(schema: Schema, columns: list[np.ndarray], rows: int) -> np.ndarray:
    contexts, at = np.zeros((len(schema.features), rows)).T, int(schema.intercept)
    contexts[:, :at] = 1.0
    for variable, values in zip(schema.columns, columns, strict=True):
        if variable.levels is None:
            contexts[:, at] = values
        else:
            marked = np.flatnonzero(values >= variable.dropped)
            contexts[marked, at + values[marked] - variable.dropped] = 1.0
        at += len(variable.features)
    return contexts


def read_estimates(
    source: Path, features: Sequence[str], catalogue: str | None, **dialect: Any
) -> np.ndarray | list[np.ndarray]:
    """Read parameter estimates: one (n, d) pool, or an array for each label in `catalogue`."""
    wanted = [*features, catalogue] if catalogue else list(features)
    with opened(source, wanted, **dialect) as (table, positions):
        points = np.column_stack(
            read_numbers(table, positions[: len(features)], dialect["decimal"])
        )
        if not catalogue:
            return points
        labels = read_labels(Column.of(table, positions[-1]))
    return [points[rows] for rows in pd.Series(labels).groupby(labels, sort=False).indices.values()]
