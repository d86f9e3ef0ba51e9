"""Raw columns as features. One row and a million take the same steps, on all columns at once."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.embeddings import embeddings_in, read_embedding
from pp_dts.tables.levels import MISSING, UNSEEN, Levels, Pooled, as_level
from pp_dts.tables.names import column_keys, plain
from pp_dts.tables.raw import Cells, block_of, cells_of
from pp_dts.tables.variables import Variable

Unseen = dict[int, list[str]]  # by column, the names of the levels that it lacks


class Layout(NamedTuple):
    """How a table holds the columns: each embedding as one column of lists, or spread out."""

    names: tuple[str, ...]  # of the table's columns that are in use
    numbers: np.ndarray  # the positions among those of the numeric ones,
    features: np.ndarray  # and the feature that each becomes
    words: np.ndarray  # the positions of the categorical ones
    lists: dict[int, range]  # the position of each column of lists, and its features


class Encoder:
    """Turns raw `columns` into features, after a first of ones if there is an `intercept`.

    What is raw is a frame, `Records`, a mapping, a Series, or an array (n, columns) in order.
    """

    def __init__(self, columns: Sequence[Variable], intercept: bool) -> None:
        self.columns = columns
        self.embeddings = embeddings_in(columns)
        singles = {column.name: range(at, at + 1) for at, column in enumerate(columns)}
        self.named = singles | self.embeddings  # the places in `columns` that each name covers
        self._intercept = int(intercept)
        sizes = [len(column.features) for column in columns]
        self._starts = np.cumsum([self._intercept, *sizes]).tolist()
        self._categorical = [at for at, column in enumerate(columns) if column.levels is not None]
        self._levels = [Levels(columns[at].levels or ()) for at in self._categorical]
        self._dropped = np.array([columns[at].dropped for at in self._categorical], int)
        self._first_levels = np.take(self._starts, self._categorical) - self._dropped
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self.packed = self._layout(tuple(self.embeddings))

    def encode(self, raw: Any, name: str) -> tuple[np.ndarray, Unseen]:
        """The features, and any unseen levels. Each of those is the average of the known ones."""
        layout, cells = self._open(raw, name)
        features = np.zeros((len(cells), self._starts[-1]))
        features[:, : self._intercept] = 1.0
        if len(layout.numbers):
            features[:, layout.features] = _numbers(cells, layout)
        for position, run in layout.lists.items():
            values = block_of(cells, np.array([position]))[:, 0]
            error = functools.partial(_error, layout.names[position], values)
            features[:, run.start : run.stop] = read_embedding(values, len(run), error)
        if not self._categorical:
            return features, {}
        places, unseen = self._places(cells, layout)
        rows, marked = np.nonzero(places >= self._dropped)
        features[rows, (self._first_levels + places)[rows, marked]] = 1.0
        for at in unseen:
            pooled = places[:, self._categorical.index(at)] == UNSEEN
            count = len(self.columns[at].levels or ())
            spare = self.columns[at].spare
            features[pooled, self._starts[at] : self._starts[at + 1] - spare] = 1 / count
        return features, {at: names for at, names in unseen.items() if names}

    def unseen(self, raw: Any, name: str) -> Unseen:
        """The levels in `raw` that its columns lack, in order of appearance."""
        layout, cells = self._open(raw, name)
        unseen = self._places(cells, layout)[1]
        return {at: names for at, names in unseen.items() if names}

    def layout_of(self, keys: Any) -> Layout:
        """That of a table whose columns have these names."""
        if not self.embeddings:
            return self.packed
        given = {plain(str(key)) for key in keys}
        return self._layout(tuple(x for x in self.embeddings if plain(f"{x}[0]") not in given))

    def _layout(self, packed: tuple[str, ...]) -> Layout:
        """That in which these embeddings are one column each."""
        if packed in self._layouts:
            return self._layouts[packed]
        owners = {at: name for name in packed for at in self.embeddings[name]}
        names: list[str] = []
        numbers = {}
        words = []
        lists = {}
        for at, column in enumerate(self.columns):
            start = self._starts[at]
            if at not in owners and column.levels is None:
                numbers[len(names)] = start
            elif at not in owners:
                words.append(len(names))
            elif at == self.embeddings[owners[at]].start:
                lists[len(names)] = range(start, start + len(self.embeddings[owners[at]]))
            else:
                continue
            names.append(owners.get(at, column.name))
        self._layouts[packed] = Layout(
            names=tuple(names),
            numbers=np.array(list(numbers), int),
            features=np.array(list(numbers.values()), int),
            words=np.array(words, int),
            lists=lists,
        )
        return self._layouts[packed]

    def _open(self, raw: Any, name: str) -> tuple[Layout, Cells]:
        if not isinstance(raw, np.ndarray):
            layout = self.layout_of(raw.keys())
            return layout, cells_of(raw, column_keys(raw, layout.names, name), layout.lists)
        # Where each embedding has one number, only the cells' type tells the two layouts apart.
        spread = raw.shape[1] == len(self.columns)
        spread = spread and not any(np.ndim(x) for at in self.packed.lists for x in raw[:1, at])
        layout = self._layout(()) if spread else self.packed
        return layout, raw if raw.dtype.kind in "biufOU" else pd.DataFrame(raw)

    def _places(self, cells: Cells, layout: Layout) -> tuple[np.ndarray, Unseen]:
        """Each cell's place among its column's levels, (n, categorical columns), and the unseen."""
        columns = block_of(cells, layout.words).T.tolist()
        found = []
        unseen = {}
        for at, levels, values in zip(self._categorical, self._levels, columns, strict=True):
            try:
                places = levels.places(values)
            except TypeError:  # lists and the like have no hash
                row = list(map(pd.api.types.is_hashable, values)).index(False)
                name = self.columns[at].name
                raise _error(name, values, row, "is not one word or number.") from None
            if MISSING in places:
                raise _error(self.columns[at].name, values, places.index(MISSING), "is missing.")
            if UNSEEN in places:
                new = (x for x, place in zip(values, places, strict=True) if place == UNSEEN)
                names = (as_level(x) for x in dict.fromkeys(new) if x is not Pooled.LEVEL)
                unseen[at] = list(dict.fromkeys(names))
            found.append(places)
        return np.array(found, int).reshape(len(found), len(cells)).T, unseen


def _numbers(cells: Cells, layout: Layout) -> np.ndarray:
    """The numeric columns, (n, columns)."""
    block = numbers = block_of(cells, layout.numbers, numeric=True)
    if block.dtype.kind not in "biuf":
        flat = pd.to_numeric(block.astype(object, copy=False).ravel(), errors="coerce")
        numbers = flat.reshape(block.shape)
    if numbers.dtype.kind == "c":
        numbers = np.where(numbers.imag == 0, numbers.real, np.nan)
    finite = np.isfinite(numbers)
    if not finite.all():
        row, column = np.argwhere(~finite)[0].tolist()
        name = layout.names[layout.numbers[column]]
        raise _error(name, block[:, column].tolist(), row, "is not a finite number.")
    return numbers


def _error(name: str, values: Any, row: int, fault: str) -> InputError:
    where = f" at row {row}" if len(values) > 1 else ""
    shown = " ".join(repr(values[row]).split())  # an array's may span lines
    return InputError(f"{name!r}{where}: {shown:.60} {fault}")
