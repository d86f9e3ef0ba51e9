"""The one rule by which a value names a category, and the signs that a column's are amiss."""

import datetime
import enum
import functools
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.tables.labels import as_text, trimmed

# Places that are no level's.
UNSEEN = -1
MISSING = -2

# In fewer rows, a column of countries or of cities may well repeat none by chance.
ENOUGH_ROWS = 50
NEARLY_ALL = 0.95

_TYPED = re.compile(r"true|false|-?\d+\.0+|\d{4}-\d\d-\d\d[T ][\d:.]+", re.IGNORECASE)


class Pooled(enum.Enum):
    """What `decode` gives for a row that had the average effect: a category whose name is lost."""

    LEVEL = "(pooled)"


def as_level(value: Any) -> str:
    """A category's name. Spaces around it, and how its accents are encoded, do not count."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, datetime.timedelta | np.timedelta64):
        value = pd.Timedelta(value)
    return trimmed(as_text(value))


class Levels:
    """A column's categories in order, among which raw values are looked up."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: place for place, name in enumerate(names)}

    def places(self, values: list[Any]) -> list[int]:
        """Each value's place, or `UNSEEN` or `MISSING`. Raises TypeError if one has no hash."""
        exact = self._exact
        found = {x: exact[x] if x in exact else self._place(x) for x in set(values)}
        return [found[value] for value in values]

    def _place(self, value: Any) -> int:
        """A frame's 12 will do for a file's "012" if no other level can be meant."""
        if value is Pooled.LEVEL:
            return UNSEEN
        if pd.isna(value):
            return MISSING
        name = as_level(value)
        if name in self._exact:
            return self._exact[name]
        number = float(value) if isinstance(value, Decimal) else value
        if pd.api.types.is_integer(number) or pd.api.types.is_float(number):
            alike = self._numbers == number
        else:
            alike = self._texts == _untyped(name)
        return int(alike.argmax()) if alike.sum() == 1 else UNSEEN

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return pd.to_numeric(np.array(list(self._exact), object), errors="coerce")

    @functools.cached_property
    def _texts(self) -> np.ndarray:
        return np.array([_untyped(name) for name in self._exact])


def _untyped(level: str) -> str:
    """Less what programs write differently: TRUE and True, 2.0 and 2, a date and its midnight."""
    if _TYPED.fullmatch(level):
        return re.sub(r"\.0+$", "", level).upper().replace(" ", "T").removesuffix("T00:00:00")
    return level


def twin_notes(name: str, levels: Sequence[str], known: int = 0) -> list[str]:
    """A warning, or none, of levels that differ only as `FR` and `fr` do.

    Twins among the first `known` have been warned of already.
    """
    loose = pd.Index([unicodedata.normalize("NFKC", x).casefold().rstrip(".") for x in levels])
    twins = loose.duplicated(keep=False) & loose.isin(loose[known:])
    alike = [level for level, twin in zip(levels, twins, strict=True) if twin]
    if not alike:
        return []
    return [
        f"In {name!r}, {alike[:6]} are read as different categories. If not meant, spell them "
        "alike."
    ]


def nearly_all_differ(distinct: int, rows: int) -> bool:
    """Whether so many distinct values in a sample of rows show that they will not come again."""
    return rows >= ENOUGH_ROWS and distinct >= NEARLY_ALL * rows


def unrepeated_note(name: str) -> str:
    """Why a column that repeats no value is of no use, and what to do."""
    return (
        f"Nearly every row has its own {name!r}, as with ids, times or free text, and a category "
        "that never comes again says nothing of another row. Leave the column out, or replace it "
        "by what matters in it, such as the hour of a time or an embedding of a text."
    )
