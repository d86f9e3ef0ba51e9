"""Open the sheet of an Excel workbook that holds the log."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.tables import Table, reading
from pp_dts.files.text import MAX_TITLE_LINES, find_rows
from pp_dts.tables.labels import as_text
from pp_dts.tables.names import plain
from pp_dts.tables.places import Places

_UNCALCULATED = "=?"  # stands for a formula whose result the file does not hold


def read_workbook(path: Path, wanted: list[str], skip_rows: int | None) -> Table:
    """The one sheet that has the `wanted` columns, or the first sheet if none has."""
    sheets = _sheets(path)

    def holds_log(rows: list[list]) -> bool:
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
    rows = sheets[title]
    source = f"{path}, sheet {title!r}"
    lines = ["\t".join(plain(_text(cell)).replace('"', "") for cell in row) for row in rows]
    numbers, _ = find_rows(Places(source, unit="row"), lines, wanted, "\t", skip_rows)
    header, *body = (rows[number - 1] for number in numbers)
    where = Places(source, numbers[1:], "row")

    def column(i: int, write: Any = _unambiguous) -> pd.Series:
        cells = [write(row[i] if i < len(row) else None) for row in body]
        if _UNCALCULATED in cells:
            raise InputError(
                f"{where(cells.index(_UNCALCULATED))}, column {header[i]!r}: the formula has not "
                "been calculated. Open the workbook in a spreadsheet, recalculate it and save it."
            )
        return pd.Series(cells, dtype=object)

    return Table([*map(_text, header)], len(body), column, where, lambda i: column(i, _text), "")


def _text(cell: Any) -> str:
    return "" if cell is None else as_text(cell)


def _unambiguous(cell: Any) -> str:
    """A float as 1234e-3, which says nothing of the decimal mark of numbers stored as text."""
    if not isinstance(cell, float):
        return _text(cell)
    digits, exponent = f"{cell:.16e}".replace(".", "").split("e")
    return f"{digits}e{int(exponent) - 16}"


def _sheets(path: Path) -> dict[str, list[list]]:
    """The rows of each sheet, in which a formula has the value that was last calculated."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise InputError(
            f"{path} is an Excel workbook, which needs the extra 'excel'. "
            'Install it with pip install "pp-dts[excel]", or save the log as CSV.'
        ) from None

    def cells(data_only: bool) -> Iterator[tuple[str, Any]]:
        for sheet in load_workbook(file, True, data_only=data_only, keep_links=False).worksheets:
            sheet.reset_dimensions()  # some programs state too small a size, which cuts rows
            yield sheet.title, sheet.rows

    remedy = "Save it as an Excel workbook, .xlsx, without a password, or as CSV."
    with reading(path, remedy), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and the like
        sheets = {
            title: [[_UNCALCULATED if c.data_type == "f" else c.value for c in row] for row in rows]
            for title, rows in cells(data_only=False)
        }
        # Libraries save 0 for a formula and set this flag, which openpyxl takes to be always set.
        stale = re.search(rb'fullCalcOnLoad="(1|true)"', ZipFile(file).read("xl/workbook.xml"))
        if not stale and any(_UNCALCULATED in row for rows in sheets.values() for row in rows):
            for title, rows in cells(data_only=True):
                for cell in chain.from_iterable(rows):
                    if cell.value is not None or cell.data_type == "str":  # which may be empty
                        sheets[title][cell.row - 1][cell.column - 1] = cell.value
    return sheets
