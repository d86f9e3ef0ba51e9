"""Open a text file, such as CSV or TSV, which may be compressed and may begin with a title."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pp_dts.errors import InputError
from pp_dts.files.tables import MAX_BYTES, MAX_ROWS, Table, check_size, reading
from pp_dts.tables.names import plain
from pp_dts.tables.places import Places

MAX_TITLE_LINES = 100

_BLANK = re.compile(r'(?:[\s,;|]|"")*+')
_NUMBER = re.compile(r"\s*([-+−.,]*\d[-+\d.,e\s]*|true|false|yes|no|[tfyn])\s*", re.IGNORECASE)
_MEND = "Mend the row, quoting any value that holds the separator, or use --sep or --skip-rows."


def read_text(
    path: Path, wanted: list[str], sep: str | None, skip_rows: int | None, encoding: str
) -> Table:
    """The table under the line that names the `wanted` columns."""
    lines = _lines(path, encoding)
    limit = csv.field_size_limit(MAX_BYTES)  # which the whole process shares
    try:
        numbers, sep = find_rows(Places(str(path)), lines, wanted, sep, skip_rows)
        lines = [lines[number - 1] for number in numbers.tolist()]
        return _table(lines, Places(str(path), numbers), sep)
    finally:
        csv.field_size_limit(limit)


def _lines(path: Path, encoding: str) -> list[str]:
    openers: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_file}
    remedy = "Give one whole log a file, under a name that ends as its format does."
    with reading(path, remedy), openers.get(path.suffix.lower(), open)(path, "rb") as file:
        data = file.read(MAX_BYTES + 1 if path.suffix.lower() in openers else -1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Split it.")
    advice = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
    with reading(path, f"{advice} If it is not text, end its name with .xlsx, .gz or the like."):
        data = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
        if "\0" in data:
            raise ValueError(f"it has null characters when read as {encoding}")
    count = data.count("\n")
    if count > 2 * MAX_ROWS:  # leaves room for blank lines
        check_size(str(path), count, 1)
    return data.split("\n")


def _only_file(path: Path, mode: str) -> IO[bytes]:
    """The file in a zip archive. Folders and hidden files, as macOS adds them, do not count."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", name)]
        if len(names) != 1:
            raise ValueError(f"it holds the files {names[:10]}")
        return archive.open(names[0])


def _split(lines: list[str], sep: str, strict: bool = False) -> Any:
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=sep, skipinitialspace=sep != " ", strict=strict)


def find_rows(
    where: Places, lines: list[str], wanted: Sequence[str], sep: str | None, skip_rows: int | None
) -> tuple[np.ndarray, str]:
    """The numbers, from 1, of the header and the filled lines below it, and their separator."""
    filled = [i for i in range(skip_rows or 0, len(lines)) if not _BLANK.fullmatch(lines[i])]
    if not filled:
        below = f" below --skip-rows {skip_rows}" if skip_rows else ""
        raise InputError(f"{where.source} is empty{below}. A log needs a header and a row.")
    top = filled[: MAX_TITLE_LINES + 1 if skip_rows is None else 1]
    marks = sep or ";,\t| "
    # A quoted name may span lines.
    fields = {(i, mark): next(_split(lines[i : i + 20], mark)) for i in top for mark in marks}
    cells = {key: [*filter(None, map(plain, found))] for key, found in fields.items()}

    def merit(i: int, mark: str) -> tuple[int, ...]:
        named = len({*map(plain, wanted)} & {*cells[i, mark]})
        width = len(cells[i, mark])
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


def _table(lines: list[str], at: Places, sep: str) -> Table:
    starts = [0]
    numbers = np.asarray(at.lines)
    records = _records(lines, at, sep, starts)
    kind = pa.list_(pa.large_string())
    names = next(records)
    batches = iter(lambda: list(islice(records, 1000)), [])
    rows = pa.chunked_array([pa.array(batch, kind) for batch in batches], kind)
    where = Places(at.source, numbers[starts[1:-1]])

    def column(i: int) -> pd.Series:
        return pd.Series(pd.arrays.ArrowStringArray(pc.list_element(rows, i)))

    def refuse(bad: Any, fault: str) -> None:
        if bad.any():
            raise InputError(f"{where(bad.argmax())} has {fault}. {_MEND}")

    # The header and the rows may differ by separators at the end, or by R's column of row names.
    widths = pc.list_value_length(rows).to_numpy()
    usual = int(np.bincount(widths, minlength=1).argmax())
    width = len(names) if any(names[usual:]) else usual
    others = f"on line {numbers[0]}" if width == len(names) else "of most rows"
    refuse(widths > width, f"more fields than the {width} {others}")
    refuse(widths < width, f"fewer fields than the {width} {others}")
    like_r = width == len(names) + 1 and sep in " \t" and lines[starts[1]].startswith('"')
    if like_r and column(0).is_unique and (column(width - 1) != "").any():
        names.insert(0, "")
    for i in range(len(names), width):  # a quoted number in front may be a row name or a label
        surplus = (column(i) != "") | (like_r and column(0)[0].isdigit())
        refuse(surplus, f"more fields than the {len(names)} on line {numbers[0]}")
    decimal = "." if sep == "," or len(names) == 1 else ""
    return Table(names[:width], len(rows), column, where, decimal=decimal)


def _records(lines: list[str], at: Places, sep: str, starts: list[int]) -> Iterator[list[str]]:
    """The fields of the header and of each row. `starts` gains the line that follows each."""
    reader = _split(lines, sep, strict=True)
    try:
        for fields in reader:
            if reader.line_num > starts[-1] + 1 and _joins_rows(fields, sep):
                raise csv.Error(f"a quote joins {reader.line_num - starts[-1]} rows into one")
            starts.append(reader.line_num)
            yield fields
    except csv.Error as error:
        raise InputError(
            f"{at(starts[-1])} cannot be split into fields ({error}). Remove any stray quote, and "
            'any space after a closing one. Inside a quoted field, write a quote as "".'
        ) from None


def _joins_rows(fields: list[str], sep: str) -> bool:
    """Whether two lines of a record have a row's width, and numbers in one of its columns."""
    joined = sep.join(text if "\n" in text else text.replace(sep, "") for text in fields)
    rows = [row for line in joined.split("\n") if len(row := line.split(sep)) == len(fields)]
    numeric = [i for i, text in enumerate(fields) if _NUMBER.fullmatch(text)]
    alike = (sum(bool(_NUMBER.fullmatch(row[i])) for row in rows) for i in numeric)
    return max(alike, default=len(rows)) > 1
