"""A table's columns, found by name and read as numbers or as categories."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.cells import Column
from pp_dts.files.parquet import read_parquet
from pp_dts.files.tables import MAX_BYTES, Table, check_size, reading
from pp_dts.files.text import read_text
from pp_dts.files.workbooks import read_workbook
from pp_dts.tables.frames import is_frame, open_frame
from pp_dts.tables.levels import as_level, twin_notes
from pp_dts.tables.names import match_columns, plain
from pp_dts.tables.places import Places
from pp_dts.tables.schema import Schema
from pp_dts.tables.variables import check_levels

# Other names may mislead: log.parquet.gz is compressed inside, and log.xls is often text.
_NAMED = ".csv", ".tsv", ".txt", ".zip", ".xlsx", ".parquet"
_SIGNATURES = {b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx", b"\xd0\xcf\x11\xe0": ".xlsx"}


def open_table(
    source: Any,
    wanted: list[str],
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> tuple[Table, list[int]]:
    """A table that is neither empty nor too large, and the positions of the wanted columns."""
    sep = "\t" if sep in ("tab", r"\t") else sep
    _check_options(sep, decimal, skip_rows)
    if is_frame(source):
        table = Table(*open_frame(source, "source"), Places("the DataFrame"))
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a path or a DataFrame, not {type(source).__name__}.")
    else:
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~x)
        kind = _format(path)
        if kind == ".parquet":
            table = read_parquet(path)
        elif kind == ".xlsx":
            table = read_workbook(path, wanted, skip_rows)
        else:
            table = read_text(path, wanted, sep, skip_rows, encoding or "utf-8")
    positions = find_columns(table, wanted)
    if table.rows == 0:
        raise InputError(f"{table.where.source} has a header but no rows. Add at least one.")
    check_size(table.where.source, table.rows, len(wanted))
    return table, positions


def _format(path: Path) -> str:
    """The usual suffix of a file's format. Refuses what is not a file, or is too large."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long)
        reason = "is a directory or a pipe" if os.access(path, os.F_OK) else "does not exist"
        raise InputError(f"{path} {reason}. Give the path of a CSV, TSV, Parquet or Excel file.")
    with reading(path, "Check its permissions."), path.open("rb") as file:
        start = file.read(4)
        suffix = path.suffix.lower()
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}. Split it.")
    return suffix if suffix in _NAMED else _SIGNATURES.get(start, suffix)


def _check_options(sep: object, decimal: object, skip_rows: object) -> None:
    if sep is not None and not (isinstance(sep, str) and re.fullmatch(r'[^"\r\n\0]', sep)):
        raise InputError(f"--sep must be one character, such as ';', or 'tab'; got {sep!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ','; got {decimal!r}.")
    if skip_rows is not None and not (isinstance(skip_rows, int | np.integer) and skip_rows >= 0):
        raise InputError(f"--skip-rows must be a whole number, 0 or more; got {skip_rows!r}.")


def find_columns(table: Table, wanted: list[str]) -> list[int]:
    """The position of each wanted column, which must be there."""
    source = table.where.source
    positions = match_columns(table.names, wanted, source)
    if -1 in positions:
        name = wanted[positions.index(-1)]
        hint = "" if table.where.lines is None else " If not, use --sep or --skip-rows."
        listed = ", ".join(repr(other[:80]) for other in table.names[:200])
        raise InputError(f"{source} has no column {name!r}. Its columns are: {listed}.{hint}")
    return positions


def names_in(value: Any, argument: str) -> list[str]:
    """Refuse what is not a list of column names."""
    if isinstance(value, str) or not np.iterable(value):
        raise InputError(f"{argument} must be a list of column names, not {value!r}.")
    return [str(name) for name in value]


def check_kinds(kinds: list[str], schema: Schema) -> None:
    """Refuse a column that is said to be categorical, and is not in use."""
    known = [plain(column.name) for column in schema.columns + schema.item_columns]
    stray = [name for name in kinds if plain(name) not in known]
    if stray:
        raise InputError(
            f"categorical names {stray[0]!r}, which is not in the context or among the item's "
            "features. Name it in context too."
        )


def is_category(column: Column) -> bool:
    """Whether its own type says so."""
    return isinstance(column.values.dtype, pd.CategoricalDtype)


def read_categories(column: Column) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the distinct values, and the level that each of those names."""
    try:
        codes, distinct = pd.factorize(column.values, sort=is_category(column))
    except TypeError:  # lists and the like have no hash
        row = int(np.argmin(column.values.map(pd.api.types.is_hashable)))
        raise column.error(row, "is not one word or number, as a category is.") from None
    column.refuse_errors(codes, distinct)
    texts = [as_level(value) for value in distinct.tolist()]
    blank = np.array([not text for text in texts] + [True])
    column.refuse(blank[codes], "is a missing category. Fill it in, such as with 'unknown'.")
    return codes, texts


def read_levels(column: Column) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's place among the levels that occur, in a Categorical's order or else sorted."""
    codes, texts = read_categories(column)
    levels = list(dict.fromkeys(texts))
    check_levels(column.name, len(levels))
    if not is_category(column):  # by value where they are numbers, so a file sorts as a frame does
        numbers = pd.to_numeric(np.array(levels, object), errors="coerce")
        levels = [levels[place] for place in np.lexsort((levels, numbers))]
    for note in twin_notes(column.name, levels):
        warnings.warn(note, AccuracyWarning, stacklevel=2)
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places[text] for text in texts])[codes], tuple(levels)
