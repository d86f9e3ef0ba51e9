"""Open a text file, a Parquet file or a DataFrame as named columns whose rows can be located."""

import re
import shutil
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd

from pp_dts.errors import InputError

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10**7
MAX_CELLS = 10**8  # rows times columns in use
MAX_TITLE_LINES = 100

_SEPARATORS = ",;\t|"
_BLANK = re.compile(r'(?:[\s,;|]|"")*+')
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx or .ods, and .xls, begin
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}

# Left to itself the sniffer skips odd leading rows, takes # for a comment and ' for a quote, and
# forgives surplus fields that are null, so no field is. It is left only the separator to find.
_READ_TEXT = """
    CREATE TABLE cells AS FROM read_csv(
        $path, header = false, all_varchar = true, skip = 0, comment = '', quote = '"',
        escape = '"', nullstr = chr(10), allow_quoted_nulls = false, store_rejects = true,
        hive_partitioning = false, parallel = false {})
"""


@dataclass(frozen=True)
class Places:
    """Where each row of a table stands in its source."""

    source: str
    lines: np.ndarray | None = None  # in a text file, the line on which each row starts

    def __call__(self, row: int) -> str:
        if self.lines is None:
            return f"{self.source}, row {row} (counting from 0)"
        return f"{self.source}, line {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Columns are fetched by position, one at a time, since text is bulky in Python."""

    names: list[str]
    rows: int
    column: Callable[[int], pd.Series]
    where: Places
    semicolons: bool = False  # the custom where 1.234 means a thousand and more


def plain(name: str) -> str:
    """A column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past the limits, before its cells are read."""
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns} columns in use, and the limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells. Use fewer rows or columns."
        )


@contextmanager
def open_table(
    source: Path | pd.DataFrame,
    wanted: Sequence[str],
    sep: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> Iterator[Table]:
    """Open `source`. The names in `wanted` tell a header from a title above it."""
    if isinstance(source, pd.DataFrame):
        names = [str(name) for name in source.columns]
        yield Table(names, len(source), lambda i: source.iloc[:, i], Places("the DataFrame"))
        return
    try:
        if not source.is_file():
            reason = "is a directory or a pipe" if source.exists() else "does not exist"
            raise InputError(f"{source} {reason}. Give the path of a CSV, TSV or Parquet file.")
        with source.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot open {source}: {error.strerror}. Check the path.") from None
    if magic in _WORKBOOKS:
        raise InputError(f"{source} is an Excel workbook or a zip archive. Save the log as CSV.")
    if (size := source.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{source} has {size:,} bytes; the limit is {MAX_BYTES:,}. Use fewer rows."
        )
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
                lines = _copy_from_header(source, copy, wanted, sep, skip_rows, encoding)
                yield _text(db, str(source), copy, lines, sep)
    except (duckdb.Error, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {source} ({reason}). Export it again.") from None


def _parquet(db: duckdb.DuckDBPyConnection, path: Path, copy: Path) -> Table:
    shutil.copyfile(path, copy)
    cells = db.read_parquet(str(copy), hive_partitioning=False)
    # DuckDB renames X beside x, so the names come from the top level of the file's own schema.
    schema = db.execute("SELECT name, num_children FROM parquet_schema(?)", [str(copy)]).fetchall()
    names, nested = [], 0
    for name, children in schema[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    [(rows,)] = cells.count("*").fetchall()
    return Table(
        names, rows, lambda i: cells.select(f"#{i + 1}").df().iloc[:, 0], Places(str(path))
    )


def _copy_from_header(
    path: Path,
    copy: Path,
    wanted: Sequence[str],
    sep: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> np.ndarray:
    """Copy the header and the filled lines below it as UTF-8, and return their line numbers."""
    encoding = encoding or "utf-8"
    advice = (
        "Name the file's encoding, such as --encoding cp1252 or --encoding utf-16, "
        "or unpack it if it is compressed."
    )
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InputError(f"{path} cannot be read as {encoding} ({error}). {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} has null characters when read as {encoding}. {advice}")
    if (count := text.count("\n")) > 2 * MAX_ROWS:  # leaves room for blank lines
        check_size(str(path), count, len(wanted))

    lines = text.split("\n")
    filled = [i for i in range(skip_rows or 0, len(lines)) if not _BLANK.fullmatch(lines[i])]
    if not filled:
        below = f" below --skip-rows {skip_rows}" if skip_rows else ""
        raise InputError(f"{path} is empty{below}. A log needs a header and at least one row.")
    if skip_rows is None:
        top = {i: lines[i] for i in filled[: MAX_TITLE_LINES + 1]}
        filled = filled[filled.index(_find_header(path, top, wanted, sep or _SEPARATORS)) :]
    check_size(str(path), len(filled) - 1, len(wanted))
    with copy.open("w", encoding="utf-8", newline="") as file:
        file.writelines(lines[i] + "\n" for i in filled)
    return np.array(filled) + 1


def _find_header(path: Path, top: dict[int, str], wanted: Sequence[str], separators: str) -> int:
    """The first of the lines that name the most wanted columns."""

    def fields(text: str, marks: str) -> list[str]:
        split = re.split(f"[{re.escape(marks)}]", text.replace('"', ""))
        return [plain(field) for field in split if field.strip()]

    names = {field for name in wanted for field in fields(name, separators)}
    cells = {i: fields(line, separators) for i, line in top.items()}
    header = max(top, key=lambda i: (len(names.intersection(cells[i])), len(cells[i]) > 1))
    # A line as wide as the header may be data, which must not be dropped as a title.
    marks = "".join(mark for mark in separators if mark in top[header]) or separators
    for i, line in top.items():
        if i < header and len(fields(line, marks)) == len(fields(top[header], marks)):
            raise InputError(
                f"{path}, line {i + 1} looks like a row, but the header is on line {header + 1}. "
                f"Move the header to the top, or ignore all above it with --skip-rows {header}."
            )
    return header


def _text(
    db: duckdb.DuckDBPyConnection, source: str, copy: Path, lines: np.ndarray, sep: str | None
) -> Table:
    quoting = 'Close each quoted field, and write a quote inside one as "".'
    options = {"path": str(copy)} | ({"sep": sep} if sep else {})
    try:
        db.execute(_READ_TEXT.format(", sep = $sep" if sep else ""), options)
    except duckdb.InvalidInputException:
        with copy.open(encoding="utf-8") as file:
            odd = (
                f", line {n}" for n, text in zip(lines, file, strict=True) if text.count('"') % 2
            )
            raise InputError(
                f"{source}{next(odd, '')} cannot be split into fields. {quoting} "
                "If the quotes are sound, name the separator with --sep."
            ) from None
    cells = db.table("cells")

    def fetch(expression: str) -> np.ndarray:
        return cells.select(f"{expression} AS value").fetchnumpy()["value"]

    [(records,)] = cells.count("*").fetchall()
    starts = np.arange(records + 1)
    if records != len(lines):  # a quoted field may span lines
        joined = f"concat({', '.join(cells.columns)})"
        starts[1:] += fetch(f"len({joined}) - len(replace({joined}, chr(10), ''))").cumsum()

    rejects = "SELECT line, error_type, error_message FROM reject_errors ORDER BY ALL LIMIT 1"
    if rejected := db.execute(rejects).fetchone():
        record, kind, reason = rejected
        place = f"{source}, line {lines[starts[record - 1]]}"
        if "COLUMNS" not in kind:
            raise InputError(f"{place} cannot be split into fields ({reason}). {quoting}")
        raise InputError(
            f"{place} has {'more' if 'MANY' in kind else 'fewer'} fields than the "
            f"{len(cells.columns)} on line {lines[0]}. Mend the row, quoting any value that holds "
            "the separator. If the separator or the header was mistaken, use --sep or --skip-rows."
        )
    if starts[-1] < len(lines):  # DuckDB drops what follows a quote that is never closed
        raise InputError(f"{source}, line {lines[starts[-1]]} cannot be split. {quoting}")

    names = list(cells.limit(1).fetchall()[0])
    with copy.open(encoding="utf-8") as file:
        semicolons = ";" in file.readline()
    return Table(
        names,
        records - 1,
        lambda i: pd.Series(fetch(f"#{i + 1}")[1:], dtype=object),
        Places(source, lines[starts[1:-1]]),
        semicolons,
    )
