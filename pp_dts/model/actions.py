"""Action labels, and their positions in the package's arrays."""

import functools
import numbers
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.model.inputs import refuse_masked, whole_number

Label = str | int | float
NUMERAL = re.compile(r"\s*[-+]?\d{1,99}(\.\d*)?\s*")


class Actions(Sequence[Label]):
    """The labels of a model's K actions, in order."""

    def __init__(self, actions: Any) -> None:
        self.labels: Sequence[Label]
        if isinstance(actions, Actions | range) and len(actions):
            self.labels = getattr(actions, "labels", actions)
        elif isinstance(actions, numbers.Number):
            self.labels = range(whole_number(actions, "actions"))
        else:
            self.labels = tuple(label_array(actions, "actions").tolist())
            if not self.labels:
                raise InputError("actions must hold at least one label.")
            label, times = Counter(self.labels).most_common(1)[0]
            if times > 1:
                raise InputError(f"actions holds the label {label!r} {times} times.")
        self._hash = hash(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        return self.labels[index]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Actions) and self.labels == other.labels

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self.labels[:5]))}{', ...' if len(self) > 5 else ''}]"

    @functools.cached_property
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @functools.cached_property
    def _numerals(self) -> dict[Label, list[str]]:
        """The text labels that spell each number."""
        found: dict[Label, list[str]] = {}
        for label in () if isinstance(self.labels, range) else self.labels:
            if isinstance(label, str) and NUMERAL.fullmatch(label):
                found.setdefault(float(label) if "." in label else int(label), []).append(label)
        return found

    def position(self, label: Any, name: str) -> int:
        """Where one label stands. 22 will do for "22", as a file gives it."""
        label = as_label(label, name)
        if not isinstance(self.labels, range):
            if label in self._positions:
                return self._positions[label]
        elif isinstance(label, int) and label in self.labels:
            return self.labels.index(label)
        if len(spelt := self._numerals.get(label, [])) == 1:
            return self._positions[spelt[0]]
        if spelt:
            raise InputError(
                f"{name} is {label!r}, which could mean any of {spelt}. Give the text."
            )
        raise InputError(f"{name} is {label!r}, an unknown action: the model has {self!r}.")

    def positions(self, labels: Any, name: str) -> np.ndarray:
        """Where each of a sequence of labels stands."""
        array = label_array(labels, name)
        if len(array) and np.asarray(labels).dtype == bool:
            raise InputError(f"{name} must list the labels of actions; it is not a mask.")
        counted = array.dtype.kind == "i" and self.labels == range(len(self))
        if counted and ((array >= 0) & (array < len(self))).all():
            return array
        codes, distinct = pd.factorize(array)
        known = {} if isinstance(self.labels, range) else self._positions
        found = np.array([known.get(label, -1) for label in distinct.tolist()], int)
        first = np.unique(codes, return_index=True)[1]
        for code in np.flatnonzero(found < 0):
            found[code] = self.position(distinct[code], f"{name} at row {first[code]}")
        return found[codes]

    def from_file(self, labels: np.ndarray) -> np.ndarray:
        """A log's labels, where "22" is the action 22 unless it is one itself."""
        own: dict[str, Label] = {str(x): x for x in self.labels if not isinstance(x, str)}
        own |= {label: label for label in self.labels if isinstance(label, str)}
        codes, distinct = pd.factorize(labels)
        return np.array([own.get(label, label) for label in distinct], object)[codes]

    def ordering(self, labels: Any, name: str) -> np.ndarray:
        """The indices that put K labelled rows in the model's order."""
        positions = self.positions(labels, name)
        if len(np.unique(positions)) < len(positions):
            raise InputError(f"{name} labels two actions alike.")
        return np.argsort(positions)

    def array(self) -> np.ndarray:
        """The labels, as coordinates for a table."""
        if isinstance(self.labels, range):
            return np.arange(self.labels.start, self.labels.stop, self.labels.step)
        return label_array(self.labels, "actions")


def as_label(value: Any, name: str) -> Label:
    """Return a plain Python label, so that 7, 7.0 and NumPy's 7 are one action and '7' another."""
    if type(value) in (str, int):
        return value
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float) and np.isfinite(value):
        return int(value) if value == int(value) else value
    raise InputError(f"{name} is {value!r:.60}; a label must be a string or a finite number.")


def label_array(labels: Any, name: str) -> np.ndarray:
    """Copy labels to a 1-d array: of integers where all are, and otherwise of objects."""
    refuse_masked(labels, name)
    # Left to itself, NumPy would turn the list [1, "a"] into strings.
    listed = list(labels) if isinstance(labels, set | frozenset | type({}.keys())) else labels
    array = np.asarray(listed) if hasattr(listed, "dtype") else np.array(listed, dtype=object)
    if array.ndim == 0:
        raise InputError(f"{name} must be a sequence of labels, such as [{labels!r:.60}].")
    if array.ndim != 1:
        raise InputError(f"{name} must be a flat sequence of labels, not of shape {array.shape}.")
    if array.dtype.kind == "i":
        return array.astype(np.int64)
    plain = array.tolist()
    if not set(map(type, plain)) <= {str, int}:
        plain = [as_label(label, f"{name} at row {i}") for i, label in enumerate(plain)]
    whole = all(type(label) is int and abs(label) < 2**63 for label in plain)
    return np.array(plain, dtype=np.int64 if whole else object)
