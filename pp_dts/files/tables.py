"""Named columns whose rows can be located, and how a text or Parquet file is opened as such."""

import io
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.names import plain

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10**7
MAX_CELLS = 10**8  # rows times columns in use
MAX_TITLE_LINES = 100

_BLANK = re.compile(r'(?:[\s,;|]|"")*+')
_PACKED = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\xfd7z": "xz", b"PK\x03": "zip"}
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# DuckDB forgives surplus fields that are null, so no field is.
_READ_TEXT = """CREATE TABLE cells AS FROM read_csv(
    $1, sep = $2, columns = $3, auto_detect = false, header = false, quote = '"', escape = '"',
    nullstr = chr(10), allow_quoted_nulls = false, store_rejects = true, rejects_limit = 1,
    hive_partitioning = false, parallel = false)"""
_MEND = "Mend the row, quoting any value that holds the separator, or use --sep or --skip-rows."
_UNSPLIT = 'cannot be split into fields. Close each quoted field; write a quote inside one as "".'
_FAULTS = {
    "TOO MANY COLUMNS": "has more fields than the {} on line {}. " + _MEND,
    "MISSING COLUMNS": "has fewer fields than the {} on line {}. " + _MEND,
    "LINE SIZE OVER MAXIMUM": "is over the limit of 2 MB a row. Shorten it, or close its quote.",
}


@dataclass(frozen=True)
class Places:
    """Where each row of a table stands in its source."""

    source: str
    lines: np.ndarray | None = None  # the line of a text file, or row of a sheet, where each starts
    unit: str = "line"

    def __call__(self, row: int) -> str:
        if self.lines is None:
            return f"{self.source}, row {row} (counting from 0)"
        return f"{self.source}, {self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Columns are fetched by position, one at a time, since text is bulky in Python."""

    names: list[str]
    rows: int
    column: Callable[[int], pd.Series]
    where: Places
    labels: Callable[[int], pd.Series] | None = None  # where `column` would spoil a label
    sep: str = ","  # other separators are the custom where 1.234 means a thousand and more


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past the limits, before its cells are read."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns} columns in use, and the limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells. Use fewer rows or columns."
        )


def first_bytes(path: Path) -> bytes:
    """The four bytes that tell a file's format. Refuses what is not a file, or is too large."""
    try:
        if not path.is_file():
            reason = "is a directory or a pipe" if path.exists() else "does not exist"
            raise InputError(f"{path} {reason}. Give the path of a CSV, TSV or Parquet file.")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}. Split it.")
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"Cannot read {path} ({reason}). Check it or export it again.")


@contextmanager
def open_file(
    source: Path,
    wanted: Sequence[str],
    sep: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> Iterator[Table]:
    """Open a text or Parquet file. The names in `wanted` tell a header from a title above it."""
    import duckdb  # which a frame, or an agent, need not wait for

    magic = first_bytes(source)
    try:
        # DuckDB is given a copy, because it would take the user's path for a glob or a URL.
        with (
            TemporaryDirectory() as folder,
            duckdb.connect(config={**_OFFLINE, "temp_directory": folder}) as db,
        ):
            db.execute("SET enable_progress_bar = false")
            copy = Path(folder, "log")
            if magic == b"PAR1":
                yield _parquet(db, source, copy)
            else:
                lines = _lines(source, _PACKED.get(magic[:3]), encoding or "utf-8")
                numbers, sep = find_rows(Places(str(source)), lines, wanted, sep, skip_rows)
                lines = [lines[number - 1] for number in numbers.tolist()]
                yield _text(db, copy, lines, Places(str(source), numbers), sep)
    except (duckdb.Error, OSError) as error:
        raise _unreadable(source, error) from None


def _parquet(db: Any, path: Path, copy: Path) -> Table:
    cells = db.read_parquet(str(shutil.copyfile(path, copy)), hive_partitioning=False)
    # DuckDB renames X beside x, so the names come from the top level of the file's own schema.
    schema = db.execute("SELECT name, num_children FROM parquet_schema(?)", [str(copy)]).fetchall()
    names, nested = [], 0
    for name, children in schema[1:]:
        names += [] if nested else [name]
        nested = max(nested - 1, 0) + (children or 0)

    def column(i: int, cast: str = "") -> pd.Series:
        return cells.select(f"#{i + 1}{cast}").df().iloc[:, 0]

    def labels(i: int) -> pd.Series:  # as a float, a long DECIMAL would merge with its neighbours
        values = column(i, "::VARCHAR" if cells.types[i].id in ("uuid", "decimal") else "")
        whole = re.fullmatch(r"DECIMAL\(\d+,0\)", str(cells.types[i]))
        return values.map(int, na_action="ignore") if whole else values

    return Table(names, cells.shape[0], column, Places(str(path)), labels)


def _lines(path: Path, packing: str | None, encoding: str) -> list[str]:
    advice = "Name the file's encoding, such as --encoding cp1252 or --encoding utf-16."
    try:
        with get_handle(path.absolute(), "rb", compression=packing, is_text=False) as file:
            data = file.handle.read(MAX_BYTES + 1 if packing else -1)
    except Exception as error:  # each format has errors of its own
        raise InputError(f"Cannot read {path} ({error}). Give one whole log a file.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Split it.")
    try:
        data = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read as {encoding} ({error}). {advice}") from None
    if "\0" in data:
        raise InputError(f"{path} has null characters when read as {encoding}. {advice}")
    if (count := data.count("\n")) > 2 * MAX_ROWS:  # leaves room for blank lines
        check_size(str(path), count, 1)
    return data.split("\n")


def _records(text: str, sep: str) -> list[list[str]]:
    """Split text well enough to count fields and find names: quoted marks are left out."""
    quoted = rf'(?<![^{re.escape(sep)}\n]) ?"(?:[^"]|"")*+"'
    bare = re.sub(quoted, lambda field: field[0].replace(sep, "").replace("\n", ""), text)
    return [line.split(sep) for line in bare.replace('"', "").split("\n")]


def find_rows(
    where: Places, lines: list[str], wanted: Sequence[str], sep: str | None, skip_rows: int | None
) -> tuple[np.ndarray, str]:
    """The numbers, from 1, of the header and the filled lines below it, and their separator."""
    filled = [i for i in range(skip_rows or 0, len(lines)) if not _BLANK.fullmatch(lines[i])]
    if not filled:
        below = f" below --skip-rows {skip_rows}" if skip_rows else ""
        raise InputError(f"{where.source} is empty{below}. A log needs a header and a row.")
    top, marks = filled[: MAX_TITLE_LINES + 1 if skip_rows is None else 1], sep or ";,\t| "
    cells = {(i, m): [*filter(str.strip, _records(lines[i], m)[0])] for i in top for m in marks}

    def merit(i: int, mark: str) -> tuple[int, ...]:
        names = {plain(name.replace(mark, "").replace('"', "")) for name in wanted}
        named, width = len(names.intersection(map(plain, cells[i, mark]))), len(cells[i, mark])
        return named, mark != " ", width > 1, -i, width, mark in lines[i]

    header, sep = max(cells, key=lambda key: merit(*key))  # with one column, a comma is no mark
    marks = sep if sep in lines[header] else marks.strip(" ") or sep
    for i in top[: top.index(header)]:  # a line as wide as the header may be data, not a title
        if max(len(cells[i, mark]) for mark in marks) == len(cells[header, sep]):
            raise InputError(
                f"{where.source}, {where.unit} {i + 1} looks like a row, but the header is below. "
                f"Move the header to the top, or ignore all above it with --skip-rows {header}."
            )
    check_size(where.source, len(filled) - top.index(header) - 1, len(wanted))
    return np.array(filled[top.index(header) :]) + 1, sep


def _text(db: Any, copy: Path, text: list, at: Places, sep: str) -> Table:
    # The header and the rows may differ by separators at the end, or by R's column of row names.
    named, *widths = map(len, _records("\n".join(text[:1000]), sep))
    even = len(set(widths)) == 1 and text[0].endswith(sep * (named - widths[0]))
    width = widths[0] if even else named
    text[0] = f'""{sep}' * (width - named) + text[0].removesuffix(sep * (named - width))
    with copy.open("w", encoding="utf-8", newline="") as file:
        file.writelines(line + "\n" for line in text)
    db.execute(_READ_TEXT, [str(copy), sep, {f"c{i}": "VARCHAR" for i in range(width)}])
    cells, lines = db.table("cells"), np.asarray(at.lines)

    def fetch(expression: str) -> np.ndarray:
        return cells.select(f"{expression} AS value").fetchnumpy()["value"]

    starts = np.arange(cells.shape[0] + 1)
    if len(starts) <= len(text):  # a quoted field may span lines
        joined = f"concat({', '.join(cells.columns)})"
        starts[1:] += fetch(f"len({joined}) - len(replace({joined}, chr(10), ''))").cumsum()
    rejects = db.execute("SELECT line, error_type FROM reject_errors ORDER BY ALL").fetchall()
    if rejects or starts[-1] < len(text):  # DuckDB drops what follows a quote that is never closed
        record, kind = rejects[0] if rejects else (len(starts), "")
        fault = _FAULTS.get(kind, _UNSPLIT).format(width, lines[int(width != named)])
        raise InputError(f"{at(starts[record - 1])} {fault}")
    spans = [(starts[i], starts[i + 1] - 1) for i in np.flatnonzero(np.diff(starts) > 1)]
    for i, j in [s for s in spans if all(text[k].count(sep) >= width - 1 for k in s)][:1]:
        doubt = f"{at(i)}: a quote in {text[i][-80:]!r} runs to line {lines[j]}, making one row"
        warnings.warn(f"{doubt} of several. Remove it if it is stray.", AccuracyWarning, 2)

    names = list(cells.limit(1).fetchall()[0])[max(width - named, 0) :]
    if width > named:
        filled = fetch(f"concat({', '.join(cells.columns[named:])}) != ''")[1:]
        like_r = width == named + 1 and sep in " \t" and text[starts[1]].startswith('"')
        if like_r and filled.any() and len(set(fetch("c0")[1:])) == len(filled):
            names.insert(0, "")
        elif filled.any() or (like_r and fetch("c0")[1].isdigit()):  # it could be either
            fault = _FAULTS["TOO MANY COLUMNS"].format(named, lines[0])
            raise InputError(f"{at(starts[1 + filled.argmax()])} {fault}")
    rows, at = len(starts) - 2, Places(at.source, lines[starts[1:-1]])
    return Table(names, rows, lambda i: pd.Series(fetch(f"c{i}")[1:], dtype=object), at, sep=sep)
