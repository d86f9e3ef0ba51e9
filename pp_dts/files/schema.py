"""How a log's raw columns become a context: names and levels, as data.

A context is the intercept, then the round's own columns, then the chosen item's. A categorical
column becomes one 0/1 feature for each level but the first, as in R.
"""

import dataclasses
import functools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.labels import Labels, as_text, trimmed
from pp_dts.files.names import column_keys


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

    def encode(self, given: Any) -> np.ndarray:
        """One value, or n, as (n, features). An unseen level is the average of the known ones."""
        values = np.atleast_1d(given if hasattr(given, "dtype") else np.array(given, object))
        if values.ndim > 1:
            raise InputError(f"{self.name!r} must be one column, not of shape {values.shape}.")
        if self.levels is None:
            number = values.dtype.kind in "biufOU" and not np.ma.is_masked(given)
            numbers = pd.to_numeric(values, errors="coerce") if number else [np.nan] * len(values)
            self._refuse(values, ~np.isfinite(numbers), "is not a finite number")
            return np.asarray(numbers, float)[:, None]
        codes, distinct = pd.factorize(values)
        self._refuse(values, codes < 0, "is missing")
        found = _places_among(distinct, self.levels)
        if unseen := [as_text(value) for value in distinct[found < 0]]:
            warnings.warn(
                f"{self.name!r} has values that the model has not seen, which get the average "
                f"effect of the known ones: {unseen[:5]}.",
                AccuracyWarning,
                stacklevel=2,
            )
        chosen, count = found[codes, None], len(self.levels)
        return np.where(chosen < 0, 1 / count, chosen == np.arange(self.dropped, count))

    def decode(self, block: np.ndarray) -> np.ndarray:
        """The raw values that `encode` made these features from."""
        if self.levels is None:
            return block[:, 0]
        codes = block @ np.arange(self.dropped, len(self.levels))
        return np.array(self.levels, object)[codes.astype(int)]

    def _refuse(self, values: np.ndarray, bad: np.ndarray, fault: str) -> None:
        if bad.any():
            where = f" at row {bad.argmax()}" if len(values) > 1 else ""
            raise InputError(f"{self.name!r}{where}: {values[bad.argmax()]!r:.60} {fault}.")


@dataclass(frozen=True)
class Schema:
    """The features of a log. Two are equal if they encode alike, whatever items they know."""

    intercept: bool
    columns: tuple[Variable, ...]
    item_columns: tuple[Variable, ...] = ()
    key: str = field(default="", compare=False)  # the column of actions
    labels: tuple[Any, ...] = field(default=(), compare=False, repr=False)  # of the known items
    items: Any = field(default=None, compare=False, repr=False)  # their features, encoded

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        """The names of the d coordinates."""
        parts = (name for column in self.columns + self.item_columns for name in column.features)
        return ("intercept",) * self.intercept + tuple(parts)

    @property
    def own(self) -> int:
        """How many features are the round's own, and not the item's."""
        return self.intercept + sum(len(column.features) for column in self.columns)

    def encode(self, raw: Any, name: str = "context") -> np.ndarray:
        """A mapping, Series or frame of raw columns as the rounds' own features, (n, own)."""
        rows = len(raw) if isinstance(raw, pd.DataFrame) else 1
        return _side_by_side(self.columns, raw, [np.ones((rows, 1))] * self.intercept, rows, name)

    def decode(self, contexts: np.ndarray) -> pd.DataFrame:
        """The raw columns that `encode` made these contexts from."""
        ends = np.cumsum([self.intercept, *(len(column.features) for column in self.columns)])
        blocks = zip(self.columns, np.split(contexts, ends, axis=1)[1:], strict=False)
        return pd.DataFrame({c.name: c.decode(b) for c, b in blocks}, range(len(contexts)))

    def item_rows(self, labels: Iterable[Any]) -> np.ndarray:
        """The features of items that it knows, (labels, d - own)."""
        if not self.item_columns:
            return np.zeros((sum(1 for _ in labels), 0))
        places = [self._place(label) for label in labels]
        assert -1 not in places
        return self.items[places]

    def with_items(self, labels: Sequence[Any], raw: Mapping[str, Any]) -> "Schema":
        """Knowing these items too, from their raw columns."""
        rows = _side_by_side(self.item_columns, raw, [], len(labels), "items")
        return self._knowing(labels, rows)

    def covering(self, labels: Iterable[Any]) -> "Schema":
        """Knowing each of these, as the average item if need be."""
        if not self.item_columns or not (new := [x for x in labels if not self.knows(x)]):
            return self
        warnings.warn(
            f"These actions have no item features, so they get the average ones: {new[:5]}. "
            "Give a table of items in place of their labels.",
            AccuracyWarning,
            stacklevel=2,
        )
        return self._knowing(new, np.tile(self.items.mean(0), (len(new), 1)))

    def knows(self, label: Any) -> bool:
        """Whether it holds this item's features."""
        return self._place(label) >= 0

    @functools.cached_property
    def _known(self) -> Labels:
        return Labels(self.labels)

    def _place(self, label: Any) -> int:
        return self._known.find(label, "the item", written=True)

    def _knowing(self, labels: Sequence[Any], rows: np.ndarray) -> "Schema":
        replaced = set(map(self._place, labels))
        kept = [place for place in range(len(self.labels)) if place not in replaced]
        items = np.vstack([self.items[kept], rows]) if kept else rows
        items.flags.writeable = False
        labels = (*(self.labels[place] for place in kept), *labels)
        return dataclasses.replace(self, labels=labels, items=items)

    def as_data(self) -> dict[str, Any]:
        """The schema as data for JSON, without `items`."""
        names = "intercept", "columns", "item_columns", "key", "labels"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_data(cls, data: dict[str, Any], items: np.ndarray) -> "Schema":
        """The schema that `as_data` described."""
        own, of_items = (
            tuple(Variable(name, levels and tuple(levels), n) for name, levels, n in data[part])
            for part in ("columns", "item_columns")
        )
        return cls(data["intercept"], own, of_items, data["key"], tuple(data["labels"]), items)


def _side_by_side(
    columns: Sequence[Variable], raw: Any, first: list[np.ndarray], rows: int, name: str
) -> np.ndarray:
    keys = column_keys(raw, [column.name for column in columns], name)
    encoded = (column.encode(raw[key]) for column, key in zip(columns, keys, strict=True))
    blocks = [np.zeros((rows, 0)), *first, *encoded]
    if len(lengths := {len(block) for block in blocks} - {1}) > 1:
        raise InputError(f"The columns must have one length, not {sorted(lengths)}.")
    rows = lengths.pop() if lengths else 1
    return np.hstack([np.broadcast_to(block, (rows, block.shape[1])) for block in blocks])
