"""The one rule by which a label names an action or an item.

1. A label names the one that equals it.
2. Failing that, text names the text that is the same once `trimmed`, and a number names the text
   that spells it: 7 names "7" or "007".
3. Failing that, `written` text names the number that it spells. It comes from a place that may
   hold only text, such as a log or a table's header.

A label that could name several is refused.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError

Label = str | int | float
_NUMERAL = re.compile(r"\s*(?P<whole>[-+]?\d{1,99})(\.0*|(?P<fraction>\.\d+))?\s*")


def as_text(value: Any) -> str:
    """A value as a file would hold it: 22 and 22.0 are "22"."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def trimmed(label: Any) -> Any:
    """Text without spaces around it, and with its accents encoded one way. A number as it is."""
    return unicodedata.normalize("NFC", label).strip() if isinstance(label, str) else label


def spell_integers(labels: Iterable[Any]) -> bool:
    """Whether each is an integer, or the text that one prints as: "7", but not "007"."""
    return all(re.fullmatch(r"0|-?[1-9]\d*", str(label)) for label in labels)


def distinct_labels(labels: np.ndarray) -> tuple[np.ndarray, list[Label]]:
    """Each label's position among the distinct ones, and the first spelling of each of those."""
    codes, found = pd.factorize(labels)
    merged = pd.factorize(np.array([trimmed(label) for label in found.tolist()], object))[0]
    return merged[codes], found[np.unique(merged, return_index=True)[1]].tolist()


def _number(label: Label) -> int | float | None:
    """The number that a text spells, if it is a text that spells one."""
    if not (isinstance(label, str) and (match := _NUMERAL.fullmatch(label))):
        return None
    return float(label) if match["fraction"] else int(match["whole"])


class Labels:
    """Distinct labels in order, among which others are looked up by the rule of this module."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = labels

    def find(self, label: Label, name: str, written: bool = False) -> int:
        """The position that `label` names, or -1. `name` says in an error where it came from."""
        labels = self.labels
        if type(labels) is range:  # which may be too long to list
            if isinstance(label, int) and label in labels:
                return labels.index(label)
        elif (position := self._exact.get(label)) is not None:
            return position
        elif alike := self._alike.get(trimmed(label)):
            if len(alike) > 1:
                raise InputError(
                    f"{name} is {label!r}, which could mean any of {alike}. Give the text."
                )
            return self._exact[alike[0]]
        if not written or (number := _number(label)) is None:
            return -1
        is_known = type(labels) is range or number in self._exact
        return self.find(number, name) if is_known else -1

    def find_all(self, labels: np.ndarray, name: str, written: bool = False) -> np.ndarray:
        """The position that each of `labels` names, or -1."""
        codes, distinct = pd.factorize(labels)
        rows = np.unique(codes, return_index=True)[1].tolist()
        found: list[int] = []
        spellings: dict[int, str] = {}
        for row, label in zip(rows, distinct.tolist(), strict=True):
            position = self.find(label, f"{name} at row {row}", written)
            found.append(position)
            if written and position >= 0 and isinstance(label, str):
                first = spellings.setdefault(position, label)
                if first is not label and not isinstance(self.labels[position], str):
                    raise InputError(
                        f"{name} holds {first!r} and {label!r}, which could both mean the action "
                        f"{self.labels[position]!r}. Spell them alike, or label actions by text."
                    )
        return np.array(found, int)[codes]

    def respelt(self, labels: Any, name: str, written: bool = False) -> np.ndarray:
        """`labels`, with each that names one of these spelt as that one is."""
        labels = np.asarray(labels, object)
        codes, distinct = pd.factorize(labels)
        positions = np.zeros(len(distinct), int)
        positions[codes] = self.find_all(labels, name, written)
        pairs = zip(distinct, positions.tolist(), strict=True)
        return np.array([x if at < 0 else self.labels[at] for x, at in pairs], object)[codes]

    @functools.cached_property
    def _exact(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @functools.cached_property
    def _alike(self) -> dict[Label, list[str]]:
        """The text labels under each trimmed text, and under each number that they spell."""
        found: dict[Label, list[str]] = {}
        for label in self.labels:
            if isinstance(label, str):
                found.setdefault(trimmed(label), []).append(label)
                number = _number(label)
                if number is not None:
                    found.setdefault(number, []).append(label)
        return found
