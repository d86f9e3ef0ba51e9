"""Action labels, and their positions in the package's arrays."""

import numbers
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.model.axes import Array, Int, Shaped
from pp_dts.model.inputs import refuse_masked, whole_number
from pp_dts.tables.frames import as_pandas
from pp_dts.tables.labels import Label as Label
from pp_dts.tables.labels import Labels, as_text, distinct_labels


class Actions(Labels, Sequence[Label]):
    """The labels of a model's K actions, in order."""

    def __init__(self, actions: Any) -> None:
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

    def position(self, label: Any, name: str) -> int:
        """The position of the action that one label names."""
        if type(label) not in (str, int):
            label = as_label(label, name)
        position = self.find(label, name)
        if position < 0:
            raise InputError(f"{name} is {label!r}, an unknown action: the model has {self!r}.")
        return position

    def positions(self, labels: Any, name: str, written: bool = False) -> Int[Array, "n"]:
        """The position that each label names. If they were `written`, "22" may name 22."""
        array = label_array(labels, name)
        if len(array) and array.dtype.kind == "i" and np.asarray(labels).dtype == bool:
            raise InputError(f"{name} must list the labels of actions; it is not a mask.")
        counted = array.dtype.kind == "i" and self.labels == range(len(self))
        if counted and ((array >= 0) & (array < len(self))).all():
            return array
        found = self.find_all(array, name, written)
        if (found < 0).any():
            self.position(array[found.argmin()], f"{name} at row {found.argmin()}")  # which raises
        return found

    def ordering(self, labels: Any, name: str, written: bool = False) -> Int[Array, "K"]:
        """The indices that put K labelled rows in the model's order."""
        positions = self.positions(labels, name, written)
        if len(np.unique(positions)) < len(positions):
            raise InputError(f"{name} labels two actions alike.")
        return np.argsort(positions)

    def array(self) -> Shaped[Array, "K"]:
        """The labels, as coordinates for a table."""
        if isinstance(self.labels, range):
            return np.arange(self.labels.start, self.labels.stop, self.labels.step)
        return label_array(self.labels, "actions")


def new_labels(new: Any, kept: Sequence[Label], from_log: bool) -> list[Label]:
    """The labels of actions to add beside `kept`. One that names a kept action is spelt as it is.

    Labels that came `from_log` stay of one kind. A user's own may hold both 7 and "7".
    """
    codes, distinct = distinct_labels(label_array(new, "labels"))
    added = [distinct[code] for code in codes]
    pairs = list(zip(added, Labels(kept).respelt(added, "labels", written=True), strict=True))
    if from_log:
        all_text = all(isinstance(label, str) for label in kept)
        return [as_text(known) if all_text else known for _, known in pairs]
    twins = [label for label, known in pairs if isinstance(label, str) != isinstance(known, str)]
    if twins:
        message = f"The label {twins[0]} is now two actions: one as a number and one as text."
        warnings.warn(message, AccuracyWarning, stacklevel=5)
    return [label if label in twins else known for label, known in pairs]


def as_label(value: Any, name: str) -> Label:
    """Return a plain Python label, so that 7, 7.0 and NumPy's 7 are one action and '7' another."""
    if type(value) in (str, int):
        return value
    if getattr(value, "shape", None) == ():
        value = value.item()
    elif hasattr(value, "as_py"):  # one cell of an Arrow column
        value = value.as_py()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float) and np.isfinite(value):
        return int(value) if value == int(value) else value
    raise InputError(f"{name} is {value!r:.60}; a label must be a string or a finite number.")


def label_array(labels: Any, name: str) -> Shaped[Array, "n"]:
    """Copy labels to an array: of integers where all are, and otherwise of objects."""
    refuse_masked(labels, name)
    labels = as_pandas(labels, name)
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
