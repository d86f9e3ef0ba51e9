"""Open the sheet of an Excel workbook that holds the log."""

import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.names import plain
from pp_dts.files.tables import MAX_TITLE_LINES, Places, Table, find_rows, first_bytes


def is_workbook(path: Path) -> bool:
    """Whether a file begins as a workbook does, and is not named as a zip archive."""
    magic = first_bytes(path)
    return magic == b"\xd0\xcf\x11\xe0" or (magic[:2] == b"PK" and path.suffix.lower() != ".zip")


def read_workbook(path: Path, wanted: Sequence[str], skip_rows: int | None) -> Table:
    """The one sheet that has the `wanted` columns, or the first sheet if none has."""
    sheets = _sheets(path)

    def holds_log(rows: list[tuple]) -> bool:
        filled = (row for row in rows[skip_rows or 0 :] if any(map(_text, row)))
        return any(
            {plain(_text(cell)) for cell in row}.issuperset(map(plain, wanted))
            for row in islice(filled, MAX_TITLE_LINES + 1)
        )

    title, *others = [title for title, rows in sheets.items() if holds_log(rows)] or [*sheets][:1]
    if others:
        raise InputError(
            f"{path} has the log's columns on sheets {title!r} and {others[0]!r}. "
            "Join the sheets, or save one in a file of its own."
        )
    rows, source = sheets[title], f"{path}, sheet {title!r}"
    lines = ["\t".join(" ".join(_text(cell).split()) for cell in row) for row in rows]
    numbers, _ = find_rows(Places(source, unit="row"), lines, wanted, "\t", skip_rows)
    header, *body = (rows[number - 1] for number in numbers)

    def cells(i: int) -> list:
        return [row[i] if i < len(row) else None for row in body]

    def column(i: int) -> pd.Series:
        values = cells(i)
        if all(isinstance(value, int | float) for value in values):
            return pd.Series(values, dtype=float)
        # Beside numbers stored as text, the exponent keeps 1.234 from passing for thousands.
        texts = [f"{value:.16e}" if isinstance(value, float) else _text(value) for value in values]
        return pd.Series(texts, dtype=object)

    return Table(
        [_text(cell) for cell in header],
        len(body),
        column,
        Places(source, numbers[1:], "row"),
        labels=lambda i: pd.Series([_text(cell) for cell in cells(i)], dtype=object),
        sep="\t",
    )


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _sheets(path: Path) -> dict[str, list[tuple]]:
    """The rows of each sheet, in which a formula has the value that was last saved."""
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            f"{path} is an Excel workbook, which needs the extra 'excel'. "
            'Install it with pip install "pp-dts[excel]", or save the log as CSV.'
        ) from None
    sheets: dict[str, list[tuple]] = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state too small a size, which cuts rows
                sheets[sheet.title] = list(sheet.values)
    except Exception as error:  # the archive, the XML and the cells each have errors of their own
        raise InputError(
            f"Cannot read {path} as an Excel workbook ({error}). Save it as .xlsx without a "
            "password, or as CSV. If it is a zip archive, end its name with .zip."
        ) from None
    return sheets
