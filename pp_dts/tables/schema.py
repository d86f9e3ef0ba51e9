"""How a log's raw columns become a context: names and levels, as data.

A context is the intercept, the round's own columns, the chosen item's, and then any interactions:
the products of one of the round's columns and one of the item's.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.tables.labels import Labels
from pp_dts.tables.names import column_keys, match_columns
from pp_dts.tables.variables import Variable

MOST_PRODUCTS = 1000


@dataclass(frozen=True)
class Schema:
    """The features of a log. Two are equal if they encode alike, whatever items they know."""

    intercept: bool
    columns: tuple[Variable, ...]
    item_columns: tuple[Variable, ...] = ()
    key: str = field(default="", compare=False)  # the column of actions
    labels: tuple[Any, ...] = field(default=(), compare=False, repr=False)  # of the known items
    items: Any = field(default=None, compare=False, repr=False)  # their features, encoded
    interactions: tuple[tuple[int, int], ...] = ()  # places in `columns` and in `item_columns`
    counts: bool = field(default=False, compare=False)  # whether rewards sum over their weights
    growing: bool = field(default=False, compare=False)  # whether new levels get features

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        """The names of the d coordinates."""
        names = ["intercept"] * self.intercept
        names += (name for column in self.columns + self.item_columns for name in column.features)
        return (*names, *(f"{names[left]}:{names[right]}" for left, right in self.factors))

    @functools.cached_property
    def places(self) -> list[range]:
        """Where the features of each column stand: the round's, and then the item's."""
        sizes = [len(column.features) for column in self.columns + self.item_columns]
        ends = np.cumsum([int(self.intercept), *sizes]).tolist()
        return list(map(range, ends, ends[1:]))

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """The places of the two features that each product multiplies, (products, 2)."""
        pairs = [
            (left, right)
            for own, item in self.interactions
            for left in self.places[own]
            for right in self.places[len(self.columns) + item]
        ]
        return np.array(pairs, int).reshape(-1, 2)

    @functools.cached_property
    def own(self) -> int:
        """How many features are the round's own, and not the item's."""
        return self.intercept + sum(len(column.features) for column in self.columns)

    @functools.cached_property
    def numeric(self) -> bool:
        """Whether none of the round's columns is categorical."""
        return all(column.levels is None for column in self.columns)

    def encode(self, raw: Any, name: str = "context") -> np.ndarray:
        """A mapping, Series or frame of raw columns as the rounds' own features, (n, own)."""
        rows = len(raw) if isinstance(raw, pd.DataFrame) else 1
        first = [np.ones((rows, 1))] * self.intercept
        return self.side_by_side(self.columns, raw, first, rows, name)

    def joined(self, own: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whole contexts, (n, d), from the features of n items and of their rounds, or of one."""
        both = np.hstack([np.broadcast_to(own, (len(items), self.own)), items])
        left, right = self.factors.T
        return np.hstack([both, both[:, left] * both[:, right]]) if len(left) else both

    def interacting(self, pairs: Any) -> "Schema":
        """With the products of these pairs of columns, or of "all" that there can be."""
        own, of_items = ([c.name for c in part] for part in (self.columns, self.item_columns))
        if isinstance(pairs, str) and pairs == "all":
            pairs = [(left, right) for left in own for right in of_items] or ["all"]
        if isinstance(pairs, str) or not np.iterable(pairs):
            pairs = [pairs]
        found = dict.fromkeys(_interaction(pair, own, of_items) for pair in pairs)
        return dataclasses.replace(self, interactions=tuple(found)).checked()

    def admitting(self, raw: Any, part: str, name: str) -> "Schema":
        """With the new levels in `raw`, if it is `growing`. `part` is the field that they join."""
        columns = getattr(self, part)
        if not (self.growing and any(column.levels for column in columns)):
            return self
        keys = column_keys(raw, [column.name for column in columns], name)
        grown = tuple(c.admitting(raw[key]) for c, key in zip(columns, keys, strict=True))
        if grown == columns:
            return self
        schema = dataclasses.replace(self, **{part: grown}).checked()  # type: ignore[arg-type]
        if part == "columns":
            return schema
        old, new = ([name for c in s.item_columns for name in c.features] for s in (self, schema))
        items = pd.DataFrame(self.items, columns=old).reindex(columns=new, fill_value=0.0)
        return dataclasses.replace(schema, items=items.to_numpy())

    def checked(self) -> "Schema":
        """Itself, unless it has too many products or two features of one name."""
        products = len(self.factors)
        if products > MOST_PRODUCTS:
            raise InputError(
                f"The interactions make {products:,} features, and the limit is {MOST_PRODUCTS:,}. "
                "Name fewer pairs, or columns with fewer categories."
            )
        names = pd.Index(self.features)
        if names.has_duplicates:
            twice = names[names.duplicated()][0]
            raise InputError(f"Two features are named {twice!r}. Rename one, or use item_features.")
        return self

    def decode(self, contexts: np.ndarray) -> pd.DataFrame:
        """The raw columns that `encode` made these contexts from."""
        blocks = zip(self.columns, self.places, strict=False)
        raw = {column.name: column.decode(contexts[:, at]) for column, at in blocks}
        return pd.DataFrame(raw, range(len(contexts)))

    def item_rows(self, labels: Iterable[Any]) -> np.ndarray:
        """The features of items that it knows, a row for each label."""
        if not self.item_columns:
            return np.zeros((sum(1 for _ in labels), 0))
        places = [self._place(label) for label in labels]
        assert -1 not in places
        return self.items[places]

    def with_items(self, labels: Sequence[Any], raw: Mapping[str, Any]) -> "Schema":
        """Knowing these items too, from their raw columns."""
        schema = self.admitting(raw, "item_columns", "items")
        rows = schema.side_by_side(schema.item_columns, raw, [], len(labels), "items")
        return schema.knowing(labels, rows)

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
        return self.knowing(new, np.tile(self.items.mean(0), (len(new), 1)))

    def knows(self, label: Any) -> bool:
        """Whether it holds this item's features."""
        return self._place(label) >= 0

    @functools.cached_property
    def _known(self) -> Labels:
        return Labels(self.labels)

    def _place(self, label: Any) -> int:
        return self._known.find(label, "the item", written=True)

    def knowing(self, labels: Sequence[Any], rows: np.ndarray) -> "Schema":
        """With these rows of features for these items, in place of any that they had."""
        replaced = set(map(self._place, labels))
        kept = [place for place in range(len(self.labels)) if place not in replaced]
        items = np.vstack([self.items[kept], rows]) if kept else rows
        items.flags.writeable = False
        labels = (*(self.labels[place] for place in kept), *labels)
        return dataclasses.replace(self, labels=labels, items=items)

    def as_data(self) -> dict[str, Any]:
        """The schema as data for JSON, without `items`."""
        names = "intercept", "columns", "item_columns", "key", "labels"
        return {name: getattr(self, name) for name in (*names, "interactions", "counts", "growing")}

    @classmethod
    def from_data(cls, data: dict[str, Any], items: np.ndarray) -> "Schema":
        """The schema that `as_data` described."""
        own, of_items = (
            tuple(Variable(name, levels and tuple(levels), n) for name, levels, n in data[part])
            for part in ("columns", "item_columns")
        )
        return cls(
            *(data["intercept"], own, of_items, data["key"], tuple(data["labels"]), items),
            interactions=tuple(map(tuple, data.get("interactions", ()))),  # format 2 has none
            counts=data.get("counts", False),
            growing=data.get("growing", False),
        )

    def side_by_side(
        self, columns: Sequence[Variable], raw: Any, first: list[np.ndarray], rows: int, name: str
    ) -> np.ndarray:
        """The blocks in `first`, and then the features of each of these `raw` columns."""
        keys = column_keys(raw, [column.name for column in columns], name)
        blocks = [np.zeros((rows, 0)), *first]
        blocks += (c.encode(raw[k], not self.growing) for c, k in zip(columns, keys, strict=True))
        lengths = {len(block) for block in blocks} - {1}
        if len(lengths) > 1:
            raise InputError(f"The columns must have one length, not {sorted(lengths)}.")
        for rows in lengths:  # beside which a single value stands for all
            blocks = [np.broadcast_to(block, (rows, block.shape[1])) for block in blocks]
        return np.hstack(blocks)


def _interaction(pair: Any, own: list[str], of_items: list[str]) -> tuple[int, int]:
    """The places of a pair of names, in either order, among the round's columns and the item's."""
    names = list(pair) if isinstance(pair, tuple | list) and len(pair) == 2 else []
    for left, right in (names, names[::-1]) if names else ():
        (first,) = match_columns(own, [str(left)], "the context")
        (second,) = match_columns(of_items, [str(right)], "the items")
        if min(first, second) >= 0:
            return first, second
    raise InputError(
        f"interactions holds {pair!r:.80}, but each must pair a column of the context, {own}, with "
        f"one of the item table, {of_items}."
    )
