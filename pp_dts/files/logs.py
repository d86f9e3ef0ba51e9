"""Read a bandit log: one row a round, with its context, action and reward."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.cells import Column, read_codes, read_numbers
from pp_dts.files.columns import check_kinds, is_category, names_in, open_table, read_levels
from pp_dts.files.items import describe_items
from pp_dts.files.tables import Table, check_size
from pp_dts.files.totals import refuse_totals
from pp_dts.tables.embeddings import holds_lists, read_embedding, spread
from pp_dts.tables.log import Log, as_rates
from pp_dts.tables.names import plain
from pp_dts.tables.schema import Schema
from pp_dts.tables.variables import Variable


class Frame(Protocol):
    """A dataframe of any library that Narwhals reads, such as pandas, polars or PyArrow."""

    @property
    def columns(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | Frame


def read_log(
    source: Source,
    *,
    action: str,
    reward: str,
    context: Sequence[str] = (),
    categorical: Sequence[str] = (),
    items: Source | None = None,
    item_features: Sequence[str] | None = None,
    interactions: Sequence[tuple[str, str]] | str = (),
    weight: str | None = None,
    counts: bool | None = None,
    propensity: str | None = None,
    unit: str | None = None,
    intercept: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log from a text, Parquet or Excel file, or from a pandas, polars or Arrow frame.

    In text, a field that holds the separator or a line break is in quotes, and a quote inside it
    is written twice. A title may have 100 lines. The text of R's `write.table` is read too, without
    its quoted row names: with `quote = FALSE` add `row.names = FALSE`, and if the text holds quotes
    add `qmethod = "double"`. A zip archive holds one file. Under a name that gives no format,
    Parquet and workbooks are known by their first bytes. A workbook's cells give their stored
    values, and not their display format. A lazy frame is refused: collect it first.

    Labels are all text or all integers. A column of numbers has one decimal mark. `true` and
    `false` are always 1 and 0, and so are `t`, `f`, `yes`, `no`, `y` and `n` in a column with no
    other numbers than those. Levels are sorted, or in the order of a categorical type. They lose
    the spaces around them, but `FR` and `fr` stay apart, with a warning. Without an intercept, the
    first categorical column keeps all its levels. An embedding's name covers all its features.

    A label such as `Total`, `Sum`, `Average`, or `a Total` beside an action `a`, is refused as a
    row of totals if its numbers are sums or means of other rows. So is one that has a single row,
    if that is the first or the last, or if the label is more than the bare word.

    Args:
        source: The file's path, or the DataFrame, which is neither kept nor changed.
        action: The column of action labels.
        reward: The column of rewards: numbers, or true and false.
        context: The columns that describe a round. One of lists or arrays is an embedding.
        categorical: Those of them, or of the items' columns, that hold categories. A frame's
            categorical column needs no mention, nor does an item's column of words.
        items: A file or DataFrame with one row for each action, under the column `action`.
        item_features: Its columns to use. By default, all that have a name.
        interactions: Pairs of a context's column and an item's, or "all". Their products are
            features too, so that the context can change which kind of item is best.
        weight: The column of how many rounds a row stands for, such as impressions or days of
            exposure. The reward is then their mean, such as a click rate.
        counts: Whether the reward is instead their sum, such as a number of clicks. Under
            Bernoulli rewards, whole numbers above 1 show that it is. Other whole numbers beside
            impressions, and any under Poisson rewards, are refused until you say which, unless the
            prior was learned from counts. Under other families, the default is the mean.
        propensity: The column of the logging policy's probability of the logged action.
        unit: The column that says who a row belongs to, such as a user id. It is not a feature.
        intercept: Whether to put a column of ones before the features.
        sep: A text file's separator: one character, or "tab". By default, the comma, semicolon,
            tab, bar or space that sets off the column names.
        decimal: The decimal mark, "." or ",". By default the numbers have to show which.
        skip_rows: The lines above the header of a text file or a workbook, blank ones included. By
            default the column names find it.
        encoding: A text file's encoding. UTF-8 by default.

    Raises:
        InputError: If an argument or the log cannot be used. No row is dropped or filled in.
    """
    names = names_in(context, "context")
    kinds = names_in(categorical, "categorical")
    if not (names or intercept or items is not None):
        raise InputError("There is no context and no intercept. Name a column with --context.")
    if intercept and "intercept" in names:
        raise InputError("A context column is named 'intercept'. Rename it or use --no-intercept.")
    if item_features is not None and items is None:
        raise InputError("item_features names columns of the item table, so it needs items.")
    if counts is not None and weight is None:
        raise InputError("counts says how rewards relate to their weights, so it needs weight.")

    extras = [name for name in (weight, propensity, unit) if name is not None]
    wanted = [str(name) for name in (action, reward, *names, *extras)]
    table, positions = open_table(source, wanted, sep, decimal, skip_rows, encoding)
    codes, labels = read_codes(Column.of(table, positions[0]))
    refuse_totals(table.where, codes, labels, [])  # before their blank cells get the blame
    units = None if unit is None else read_codes(Column.of(table, positions.pop()))[0]
    stated = [plain(name) in map(plain, kinds) for name in names]
    numbers, levels = _read_columns(table, positions[1:], [False, *stated], decimal)
    chances = None if propensity is None else numbers.pop()
    if chances is not None and (bad := ~((chances > 0) & (chances <= 1))).any():
        fault = "is not a probability above 0 and at most 1, as a logged action's must be."
        Column.of(table, positions[-1]).refuse(bad, fault)
    weights = None if weight is None else numbers.pop()
    if weights is not None:
        Column.of(table, positions[2 + len(names)]).refuse(weights < 0, "is a negative weight.")
    rewards = numbers[0]
    columns: list[Variable] = []
    values: list[np.ndarray] = []
    for name, found, own in zip(names, numbers[1:], levels[1:], strict=False):
        columns += spread(name, found.shape[1]) if found.ndim == 2 else [Variable(name, own)]
        values.extend(np.atleast_2d(found.T))
    numeric = [x for x, column in zip(values, columns, strict=True) if column.levels is None]
    refuse_totals(table.where, codes, labels, [rewards, *numeric])

    first = next((i for i, column in enumerate(columns) if column.levels), None)
    if first is not None and not intercept:
        columns[first] = columns[first]._replace(dropped=0)
    may_count = counts is None and weights is not None and not (rewards % 1).any()
    summed = bool(counts or (may_count and rewards.max() > 1))
    schema = Schema(bool(intercept), tuple(columns), key=str(action), counts=summed)
    if items is not None:
        dialect = {"sep": sep, "decimal": decimal, "encoding": encoding}
        schema = describe_items(schema, items, item_features, kinds, labels, **dialect)
    schema = schema.interacting(interactions)
    check_kinds(kinds, schema)
    check_size(table.where.source, table.rows, len(schema.features))

    contexts = _contexts(schema, values, table.rows)
    if items is not None:
        unknown = [i for i, label in enumerate(labels) if not schema.knows(label)]
        if unknown:
            raise InputError(
                f"{table.where(int(np.argmax(codes == unknown[0])))}: the action "
                f"{labels[unknown[0]]!r} is not in the item table. Give it a row there."
            )
        contexts = schema.joined(contexts, schema.item_rows(labels)[codes])
    actions = np.array(labels, object)[codes]
    index = source.index if isinstance(source, pd.DataFrame) else None
    log = Log(contexts, actions, rewards, schema.features, table.where, chances, schema)
    log = dataclasses.replace(log, index=index, weights=weights, units=units, may_count=may_count)
    return as_rates(log) if counts else log


def _read_columns(
    table: Table, positions: list[int], stated: list[bool], decimal: str | None
) -> tuple[list[np.ndarray], list[Any]]:
    """Each column's numbers or codes, and its levels or None. `stated` covers the first ones.

    An embedding's numbers are (n, size).
    """
    found: dict[int, Any] = {}
    for position, listed in zip(positions[1:], stated[1:], strict=False):
        column = Column.of(table, position)
        if is_category(column) or listed:
            found[position] = read_levels(column)
        elif holds_lists(column.values):
            found[position] = read_embedding(column.values, None, column.error), None
    numeric = [position for position in positions if position not in found]
    for position, numbers in zip(numeric, read_numbers(table, numeric, decimal), strict=True):
        found[position] = numbers, None
    return [found[p][0] for p in positions], [found[p][1] for p in positions]


def _contexts(schema: Schema, columns: list[np.ndarray], rows: int) -> np.ndarray:
    contexts = np.zeros((schema.own, rows)).T
    at = int(schema.intercept)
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
) -> pd.DataFrame | list[pd.DataFrame]:
    """Read parameter estimates: one pool, or a frame for each label in `catalogue`."""
    wanted = [*features, catalogue] if catalogue else list(features)
    table, positions = open_table(source, wanted, **dialect)
    columns = read_numbers(table, positions[: len(features)], dialect["decimal"])
    points = pd.DataFrame(np.column_stack(columns), columns=list(features))
    if not catalogue:
        return points
    codes, _ = read_codes(Column.of(table, positions[-1]))
    return [rows for _, rows in points.groupby(codes)]
