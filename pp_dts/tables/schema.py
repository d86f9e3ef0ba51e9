"""How a log's raw columns become a context: names and levels, as data.

A context is the intercept, the round's own columns, the chosen item's, and then any interactions:
the products of one of the round's columns and one of the item's.
"""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.tables.encoding import Encoder, Unseen
from pp_dts.tables.labels import Labels
from pp_dts.tables.levels import twin_notes
from pp_dts.tables.names import match_columns
from pp_dts.tables.variables import MOST_LEVELS, Variable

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

    @functools.cached_property
    def encoder(self) -> Encoder:
        """That of the round's columns."""
        return Encoder(self.columns, self.intercept)

    @functools.cached_property
    def item_encoder(self) -> Encoder:
        """That of the item's columns."""
        return Encoder(self.item_columns, False)

    @functools.cached_property
    def features_of(self) -> dict[str, list[int]]:
        """The places of each column's features, by its name. An embedding counts as a column."""
        parts = (self.encoder, 0), (self.item_encoder, len(self.columns))
        return {
            name: [place for at in columns for place in self.places[first + at]]
            for encoder, first in parts
            for name, columns in encoder.named.items()
        }

    @functools.cached_property
    def full(self) -> list[int]:
        """The places in `columns` of the categorical ones that have no room for another level."""
        return [at for at, column in enumerate(self.columns) if column.levels and not self.room(at)]

    def room(self, at: int) -> int:
        """How many more levels fit a column, by its place among the round's and then the item's."""
        column = (self.columns + self.item_columns)[at]
        pairs = [(own, len(self.columns) + item) for own, item in self.interactions]
        partners = [right if left == at else left for left, right in pairs if at in (left, right)]
        products = sum(len(self.places[partner]) for partner in partners)  # that each level adds
        fitting = (MOST_PRODUCTS - len(self.factors)) // products if products else MOST_LEVELS
        return max(min(MOST_LEVELS - len(column.levels or ()), column.spare + fitting), 0)

    def encode(self, raw: Any, name: str = "context") -> np.ndarray:
        """Raw columns, in any form that an `Encoder` reads, as the rounds' features, (n, own).

        An unseen level is the average of the known ones: 1/count in each feature of its column.
        """
        features, unseen = self.encoder.encode(raw, name)
        if not self.growing:
            _warn(_unseen_notes(self.columns, unseen))
        return features

    def joined(self, own: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whole contexts, (n, d), from the features of n items and of their rounds, or of one."""
        both = np.hstack([np.broadcast_to(own, (len(items), self.own)), items])
        left, right = self.factors.T
        return np.hstack([both, both[:, left] * both[:, right]]) if len(left) else both

    def interacting(self, pairs: Any) -> "Schema":
        """With the products of these pairs of columns, or of "all" that there can be."""
        own = self.encoder
        items = self.item_encoder
        if isinstance(pairs, str) and pairs == "all" and self.columns and self.item_columns:
            blocks = [(range(len(self.columns)), range(len(self.item_columns)))]
        elif isinstance(pairs, str) or not np.iterable(pairs):
            blocks = [_interaction(pairs, own, items)]
        else:
            blocks = [_interaction(pair, own, items) for pair in pairs]
        found = dict.fromkeys(pair for block in blocks for pair in itertools.product(*block))
        return dataclasses.replace(self, interactions=tuple(found)).checked()

    def admitting(self, raw: Any, part: str, name: str) -> "Schema":
        """With those new levels in `raw` that fit, if it is `growing`. The rest stay unseen.

        `part` is the field that they join: "columns" or "item_columns".
        """
        if not self.growing:
            return self
        of_items = part == "item_columns"
        encoder = self.item_encoder if of_items else self.encoder
        schema = self
        for at, levels in encoder.unseen(raw, name).items():
            schema = schema._with_levels(at + len(self.columns) * of_items, levels)
        if schema is self or not of_items:
            return schema
        old, new = ([name for c in s.item_columns for name in c.features] for s in (self, schema))
        items = pd.DataFrame(self.items, columns=old).reindex(columns=new, fill_value=0.0)
        return dataclasses.replace(schema, items=items.to_numpy())

    def _with_levels(self, at: int, levels: list[str]) -> "Schema":
        """With the first of these levels that a column has `room` for, and a free name for."""
        columns = [*self.columns, *self.item_columns]
        column = columns[at]
        taken = set(self.features)
        free = [level for level in levels if f"{column.name}[{level}]" not in taken]
        admitted = free[: self.room(at)]
        if not admitted:
            return self
        spare = max(column.spare - len(admitted), 0)
        columns[at] = column._replace(levels=(*(column.levels or ()), *admitted), spare=spare)
        own = tuple(columns[: len(self.columns)])
        return dataclasses.replace(self, columns=own, item_columns=tuple(columns[len(own) :]))

    def with_spares(self, at: int, count: int) -> "Schema":
        """With so many spare features in one of the round's columns."""
        columns = list(self.columns)
        columns[at] = columns[at]._replace(spare=count)
        return dataclasses.replace(self, columns=tuple(columns))

    @functools.cached_property
    def without_spares(self) -> "Schema":
        """Itself, if it has none."""
        columns = tuple(column._replace(spare=0) for column in self.columns)
        return self if columns == self.columns else dataclasses.replace(self, columns=columns)

    def checked(self) -> "Schema":
        """Itself, unless it has too many products or two features of one name."""
        products = len(self.factors)
        if products > MOST_PRODUCTS:
            raise InputError(
                f"The interactions make {products:,} features, and the limit is {MOST_PRODUCTS:,}. "
                "Name fewer pairs, columns with fewer categories, or shorter embeddings."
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

    def with_items(self, labels: Sequence[Any], raw: Any) -> "Schema":
        """Knowing these items too, from their raw columns."""
        schema = self.admitting(raw, "item_columns", "items")
        rows, unseen = schema.item_encoder.encode(raw, "items")
        if self.growing:
            _warn(pooling_note(schema.item_columns[at]) for at in unseen)
        else:
            _warn(_unseen_notes(self.item_columns, unseen))
        for old, new in zip(self.item_columns, schema.item_columns, strict=True):
            if new != old:
                _warn(twin_notes(new.name, new.levels or (), len(old.levels or ())))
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
            tuple(Variable(name, levels and tuple(levels), *n) for name, levels, *n in data[part])
            for part in ("columns", "item_columns")
        )
        return cls(
            *(data["intercept"], own, of_items, data["key"], tuple(data["labels"]), items),
            interactions=tuple(map(tuple, data.get("interactions", ()))),  # format 2 has none
            counts=data.get("counts", False),
            growing=data.get("growing", False),
        )


def pooling_note(column: Variable) -> str:
    """The warning that a growing column has no room for a level that has come."""
    return (
        f"{column.name!r} has no room for more categories, so each new one gets the average effect "
        f"of the known ones. The limits are {MOST_LEVELS} categories a column and "
        f"{MOST_PRODUCTS:,} features of interactions. If new ones matter, start again with the "
        "rare ones merged. If they are ids or times, leave the column out."
    )


def _unseen_notes(columns: Sequence[Variable], unseen: Unseen) -> list[str]:
    return [
        f"{columns[at].name!r} has values that the model has not seen, which get the average "
        f"effect of the known ones: {levels[:5]}."
        for at, levels in unseen.items()
    ]


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, AccuracyWarning, stacklevel=3)


def _interaction(pair: Any, own: Encoder, items: Encoder) -> tuple[range, range]:
    """The places of a pair of names, in either order, among the round's columns and the item's."""
    names = list(pair) if isinstance(pair, tuple | list) and len(pair) == 2 else []
    for left, right in (names, names[::-1]) if names else ():
        (first,) = match_columns(list(own.named), [str(left)], "the context")
        (second,) = match_columns(list(items.named), [str(right)], "the items")
        if min(first, second) >= 0:
            return list(own.named.values())[first], list(items.named.values())[second]
    raise InputError(
        f"interactions holds {pair!r:.80}, but each must pair a column of the context, "
        f"{list(own.packed.names)}, with one of the item table, {list(items.packed.names)}."
    )
