"""Tables that describe, and hold no rewards: one row for each item, or some example contexts."""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.cells import Column, read_codes, read_numbers
from pp_dts.files.columns import (
    find_columns,
    is_category,
    names_in,
    open_table,
    read_categories,
    read_levels,
)
from pp_dts.files.tables import Table
from pp_dts.tables.embeddings import holds_lists, read_embedding, spread
from pp_dts.tables.encoding import Encoder
from pp_dts.tables.labels import Labels, as_text, spell_integers
from pp_dts.tables.levels import nearly_all_differ, unrepeated_note
from pp_dts.tables.names import match_columns, plain
from pp_dts.tables.schema import Schema
from pp_dts.tables.variables import Variable

_UNNAMED = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?\s*")  # row numbers of pandas and R
_NUMERAL = re.compile(r"\s*[-+−$€£]?\s*[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*%?\s*")
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_MOMENT = re.compile(rf"{_DATE}[T, ]+\d\d?:\d\d")
# Dates, times, hashes and UUIDs, and sentences: what nobody would list as a column's categories.
_NO_NAME = re.compile(rf"{_DATE}|\d:\d\d:\d\d|[\da-fA-F-]{{16}}|(\s\S+){{4}}")


def describe_items(
    schema: Schema,
    source: Any,
    chosen: Any,
    kinds: Sequence[str],
    logged: Sequence[Any] | None,
    **dialect: Any,
) -> Schema:
    """The schema with the `chosen` columns of this table. `kinds` names the categorical ones."""
    names = None if chosen is None else names_in(chosen, "item_features")
    table, (key,) = open_table(_keyed(source, schema.key), [schema.key], **dialect)
    if names is None:
        others = (name for i, name in enumerate(table.names) if i != key)
        names = [name for name in others if not _UNNAMED.fullmatch(name)]
    if not names:
        raise InputError(f"{table.where.source} has no column but {schema.key!r}. Add one.")
    variables = _variables(table, names, kinds, True, schema.growing)
    schema = dataclasses.replace(schema, item_columns=variables)
    return _read(schema, table, key, logged, dialect.get("decimal"))[0]


def describe_examples(source: Any, kinds: Sequence[str]) -> tuple[Schema, np.ndarray]:
    """A growing schema of all the named columns of some contexts, and their features."""
    table, _ = open_table(source, [])
    names = [name for name in table.names if not _UNNAMED.fullmatch(name)]
    if not names:
        raise InputError(f"{table.where.source} has no named column. Leave the contexts out.")
    schema = Schema(True, _variables(table, names, kinds, False, True), growing=True)
    return schema, schema.encode(_raw(schema.encoder, table, None))


def key_of(source: Any) -> str:
    """The name of an item table's labels: of a pandas index, or of the first named column."""
    if isinstance(source, pd.DataFrame) and source.index.name is not None:
        return str(source.index.name)
    if isinstance(source, pd.DataFrame) and source.index.inferred_type == "string":
        return "action"
    table, _ = open_table(source, [])
    return next((name for name in table.names if not _UNNAMED.fullmatch(name)), "action")


def _variables(
    table: Table, names: list[str], kinds: Sequence[str], of_items: bool, growing: bool
) -> tuple[Variable, ...]:
    """A column is categorical if `kinds` or its own type says so, or if it holds words."""
    variables = []
    for name, position in zip(names, find_columns(table, names), strict=True):
        column = Column.of(table, position)
        named = plain(name) in map(plain, kinds)
        if not named and holds_lists(column.values):
            size = read_embedding(column.values.iloc[:1], None, column.error).shape[1]
            variables += spread(name, size)
            continue
        stated = named or is_category(column)
        words = not stated and _is_words(column)
        if of_items and words and column.values.nunique() == table.rows > 2:
            raise InputError(
                f"{table.where.source}: each item has its own {name!r}, which then says "
                "nothing of another. Leave it out, or choose the columns with --item-features."
            )
        levels = read_levels(column)[1] if stated or words else None
        if growing and levels and _never_repeats(levels, table.rows, len(table.names) == 1):
            _object_to(name, table.where.source, named)
        # A lone level that may get company keeps its feature, which holds the column's place.
        variables.append(Variable(name, levels, int(not (growing and levels and len(levels) == 1))))
    return tuple(variables)


def _never_repeats(levels: Sequence[str], rows: int, alone: bool) -> bool:
    """Whether a column's `levels` show that later rows will bring others.

    Few rows show that only if they are timestamps. A column that is `alone` in its table may be a
    list of the categories and no sample, so there the values have to look like no names either.
    """
    if len(levels) == rows > 1 and all(map(_MOMENT.search, levels)):
        return True
    listed = alone and sum(bool(_NO_NAME.search(level)) for level in levels) < len(levels) / 2
    return nearly_all_differ(len(levels), rows) and not listed


def _object_to(name: str, source: str, named: bool) -> None:
    """Refuse a column that never repeats, or warn of one that is `named` as categorical."""
    if named:
        warnings.warn(unrepeated_note(name), AccuracyWarning, stacklevel=2)
        return
    raise InputError(
        f"{source}: {unrepeated_note(name)} If these categories do come again, name the column in "
        "categorical."
    )


def more_items(schema: Schema, source: Any, present: Sequence[Any]) -> tuple[Schema, list[Any]]:
    """The schema with the items of this table too, and their labels."""
    table, (key,) = open_table(_keyed(source, schema.key), [schema.key])
    return _read(schema, table, key, present, None)


def _read(
    schema: Schema, table: Table, key: int, others: Sequence[Any] | None, decimal: str | None
) -> tuple[Schema, list[Any]]:
    """Labels take the type of any `others`, since one table may be a file and the other not."""
    keys = Column.of(table, key)
    codes, labels = read_codes(keys)
    keys.refuse(pd.Index(codes).duplicated(), "has a row already. Give each item one row.")
    if others is not None and all(isinstance(label, str) for label in others):
        labels = list(map(as_text, Labels(others).respelt(labels, "the item")))
    elif others is not None and spell_integers(labels):
        labels = list(map(int, labels))
    return schema.with_items(labels, _raw(schema.item_encoder, table, decimal)), labels


def _raw(encoder: Encoder, table: Table, decimal: str | None) -> pd.DataFrame:
    """The encoder's columns, with their cells checked, numbers parsed and embeddings spread."""
    layout = encoder.layout_of(table.names)
    positions = find_columns(table, list(layout.names))
    raw: dict[str, Any] = {}
    for at in layout.words:
        column = Column.of(table, positions[at])
        read_categories(column)
        raw[layout.names[at]] = column.values.to_numpy(object)
    for at, features in layout.lists.items():
        column = Column.of(table, positions[at])
        numbers = read_embedding(column.values, len(features), column.error)
        names = [variable.name for variable in spread(layout.names[at], len(features))]
        raw.update(zip(names, numbers.T, strict=True))
    numeric = read_numbers(table, [positions[at] for at in layout.numbers], decimal)
    raw.update(zip([layout.names[at] for at in layout.numbers], numeric, strict=True))
    return pd.DataFrame(raw)


def _keyed(source: Any, key: str) -> Any:
    """An item table with its labels as a column, if they were a pandas frame's index."""
    if not isinstance(source, pd.DataFrame):
        return source
    in_columns, in_index = (
        match_columns(list(map(str, names)), [key], "the DataFrame") != [-1]
        for names in (source.columns, source.index.names)
    )
    if not in_columns and source.index.name is None and source.index.inferred_type == "string":
        return source.rename_axis(key).reset_index()
    return source.reset_index() if in_index and not in_columns else source


def _is_words(column: Column) -> bool:
    """One number among words is more likely a fault in a numeric column, and is left to fail."""
    present = column.values.dropna()
    if pd.api.types.infer_dtype(present) != "string":
        return False
    return not any(map(_NUMERAL.fullmatch, present.unique()))
