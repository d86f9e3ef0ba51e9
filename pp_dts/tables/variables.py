"""One raw column, and the features that it becomes.

A categorical column becomes one 0/1 feature for each level but the first, as in R.
"""

import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.tables.labels import as_text, trimmed

MOST_LEVELS = 500  # of one column; learning a prior costs the cube of the number of features


def check_levels(name: str, count: int) -> None:
    """Refuse a categorical column of too many levels."""
    if count > MOST_LEVELS:
        raise InputError(
            f"The column {name!r} has {count:,} categories, and the limit is {MOST_LEVELS}. If it "
            "says who a row belongs to, as a user id does, leave it out. Otherwise merge the rare "
            "categories."
        )


def as_level(value: Any) -> str:
    """A category's name. Spaces around it, and how its accents are encoded, do not count."""
    return trimmed(as_text(value))


def _places_among(values: Any, levels: tuple[str, ...]) -> np.ndarray:
    """Each one's level, or -1. A frame's 12 will do for a file's "012" if no other can be meant."""
    exact = {level: place for place, level in enumerate(levels)}
    found = np.array([exact.get(as_level(value), -1) for value in values], int)
    if found.min(initial=0) < 0:
        texts = np.array([_untyped(level) for level in levels])
        numbers = pd.to_numeric(np.array(levels, object), errors="coerce")
        for at in np.flatnonzero(found < 0):
            value = values[at]
            numeric = pd.api.types.is_integer(value) or pd.api.types.is_float(value)
            alike = numbers == value if numeric else texts == _untyped(as_level(value))
            found[at] = alike.argmax() if alike.sum() == 1 else -1
    return found


def _untyped(level: str) -> str:
    """Less what programs write differently: TRUE and True, 2.0 and 2, a date and its midnight."""
    if re.fullmatch(r"true|false|-?\d+\.0+|\d{4}-\d\d-\d\d[T ][\d:.]+", level, re.IGNORECASE):
        return re.sub(r"\.0+$", "", level).upper().replace(" ", "T").removesuffix("T00:00:00")
    return level


class Variable(NamedTuple):
    """One raw column. It is a number if it has no `levels`."""

    name: str
    levels: tuple[str, ...] | None = None
    dropped: int = 1  # levels with no feature; 0 where the column stands in for the intercept

    @property
    def features(self) -> list[str]:
        """The names of what it becomes."""
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.dropped :]]

    def encode(self, given: Any, warn: bool = True) -> np.ndarray:
        """One value, or n, as (n, features). An unseen level is the average of the known ones."""
        if self.levels is None and isinstance(given, float | int) and math.isfinite(given):
            return np.array([[given]], float)  # as in most rounds, and several times as quick
        values = self._values(given)
        if self.levels is None:
            number = values.dtype.kind in "biufOU" and not np.ma.is_masked(given)
            numbers = pd.to_numeric(values, errors="coerce") if number else [np.nan] * len(values)
            self._refuse(values, ~np.isfinite(numbers), "is not a finite number")
            return np.asarray(numbers, float)[:, None]
        places, unseen = self._places(values)
        if unseen and warn:
            warnings.warn(
                f"{self.name!r} has values that the model has not seen, which get the average "
                f"effect of the known ones: {unseen[:5]}.",
                AccuracyWarning,
                stacklevel=2,
            )
        chosen = places[:, None]
        count = len(self.levels)
        return np.where(chosen < 0, 1 / count, chosen == np.arange(self.dropped, count))

    def admitting(self, given: Any) -> "Variable":
        """The column with any unseen levels in `given`, after its own."""
        if self.levels is None or not (unseen := self._places(self._values(given))[1]):
            return self
        if "" in unseen:
            raise InputError(
                f"{self.name!r} has a blank category. Give it a name, such as 'unknown'."
            )
        check_levels(self.name, len(self.levels) + len(unseen))
        return self._replace(levels=(*self.levels, *unseen))

    def decode(self, block: np.ndarray) -> np.ndarray:
        """The raw values that `encode` made these features from."""
        if self.levels is None:
            return block[:, 0]
        codes = block @ np.arange(self.dropped, len(self.levels))
        return np.array(self.levels, object)[codes.astype(int)]

    def _values(self, given: Any) -> np.ndarray:
        values = np.atleast_1d(given if hasattr(given, "dtype") else np.array(given, object))
        if values.ndim > 1:
            raise InputError(f"{self.name!r} must be one column, not of shape {values.shape}.")
        return values

    def _places(self, values: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Each value's place among the levels or -1, and the names of those that have none."""
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # lists and the like have no hash
            raise InputError(f"{self.name!r} must hold one word or number in each row.") from None
        self._refuse(values, codes < 0, "is missing")
        found = _places_among(distinct, self.levels or ())
        return found[codes], list(dict.fromkeys(map(as_level, distinct[found < 0])))

    def _refuse(self, values: np.ndarray, bad: np.ndarray, fault: str) -> None:
        if bad.any():
            where = f" at row {bad.argmax()}" if len(values) > 1 else ""
            raise InputError(f"{self.name!r}{where}: {values[bad.argmax()]!r:.60} {fault}.")
