"""Named columns whose rows can be located, whatever kind of file or frame they came from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.places import Places

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10**7
MAX_CELLS = 10**8  # rows times columns in use


@dataclass(frozen=True)
class Table:
    """Columns are fetched by position, one at a time, since text is bulky in Python."""

    names: list[str]
    rows: int
    column: Callable[[int], pd.Series]
    where: Places
    labels: Callable[[int], pd.Series] | None = None  # where `column` would spoil a label
    decimal: str = "."  # the mark that the format implies where no number shows one, or ""


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past the limits, before its cells are read."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns} columns in use, and the limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells. Use fewer rows or columns."
        )


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Turn a library's failure to read a file into an `InputError`."""
    try:
        yield
    except Exception as error:  # each format has errors of its own
        raise InputError(f"Cannot read {path} ({error}). {remedy}") from None
