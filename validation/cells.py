"""How the manual's tables and pictures are registered, and how cells and dots are written."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from pp_dts.report.style import colour, grid
from validation import FIGURES

Make = Callable[[DataFrame], DataFrame]
Draw = Callable[[DataFrame], None]
TABLES: dict[str, tuple[Make, tuple[str, ...]]] = {}
PICTURES: list[tuple[Draw, str]] = []


def of(*files: str) -> Callable[[Make], Make]:
    """Register a table under its function's name. It gets the rows of these results."""
    return lambda make: TABLES.setdefault(make.__name__, (make, files))[0]


def picture_of(file: str) -> Callable[[Draw], None]:
    """Register a function that draws from these results."""
    return lambda draw: PICTURES.append((draw, file))


def number(value: float, digits: int = 2) -> str:
    """To so many significant digits, written out."""
    if pd.isna(value):
        return ""
    rounded = float(f"{value:.{digits}g}")
    text = f"{rounded:,.0f}" if abs(rounded) >= 10 ** (digits - 1) else f"{rounded:#.{digits}g}"
    return "0" if rounded == 0 else text.replace("-", "−", 1) if value < 0 else text


def numbers(values: Series, digits: int = 2) -> Series:
    """`number`, for a column."""
    return values.map(lambda value: number(value, digits))


def shares(values: Series) -> Series:
    """As whole percentages."""
    return values.map("{:.0%}".format, na_action="ignore")


def with_error(values: Series, errors: Series, digits: int = 3) -> Series:
    """Each value ± its standard error, where it has one."""
    return numbers(values, digits) + (" ± " + numbers(errors, digits - 1)).where(errors > 1e-12, "")


def in_percent(values: Series, errors: Series) -> Series:
    """`with_error`, for shares."""
    return (100 * values).map("{:.1f}".format).str.replace("-", "−") + (100 * errors).map(
        " ± {:.1f}%".format
    )


def span(values: Series) -> str:
    """The least and the most."""
    return " to ".join(dict.fromkeys(map(number, (values.min(), values.max()))))


def tally(values: Series) -> str:
    """How often each word occurs."""
    return ", ".join(f"{word} ({count})" for word, count in values.value_counts().items())


def table(columns: dict[str, Any]) -> DataFrame:
    """The columns, by their headings."""
    return DataFrame(columns).reset_index(drop=True)


def by(found: DataFrame, keys: dict[str, str], columns: dict[str, tuple[str, Any]]) -> DataFrame:
    """A row for each combination of the `keys`, which map columns to their headings."""
    groups = found.groupby(list(keys), sort=False, as_index=False)
    return groups.agg(**columns).rename(columns=keys)


def wide(rows: Series, columns: Series, cells: Series, title: str) -> DataFrame:
    """The `cells` of a long table, laid out by their rows and columns."""
    long = DataFrame({title: rows, "column": columns, "cell": cells})
    return long.pivot_table("cell", title, "column", "first", sort=False).reset_index()


def dots(name: str, table: DataFrame, label: str, mark: float | None = None, **axis: Any) -> None:
    """A picture with a row for each of the table's, a dot for each column, and a line at `mark`."""
    figure, ((ax,),) = grid(1, 1, 7.0, 1.1 + 0.24 * len(table))
    heights = np.arange(len(table))
    for marker, (column, values) in zip("oxs^v", table.items(), strict=False):
        is_first = marker == "o"
        own = colour("auto" if is_first else str(column).replace("fast", "moments"))
        ax.scatter(values, heights, marker=marker, color=own, label=column, zorder=2 + is_first)
    if mark is not None:
        ax.axvline(mark, color=colour("prior"), linestyle=":")
    ax.set_yticks(heights, table.index)
    ax.set(xlabel=label, ylim=(len(table) - 0.5, -0.5), **axis)
    ax.grid(axis="y", alpha=0.2)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(FIGURES / f"{name}.png", dpi=90)
