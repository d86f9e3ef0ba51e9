"""Rows of totals, which a spreadsheet adds to a log and which would pass for actions."""

import re
import warnings

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.names import plain
from pp_dts.files.tables import Table

_WORD = r"(?:totals?|sum|summe|gesamt|ergebnis|average)"
_TOTAL = re.compile(
    rf"\W*(?P<level>sub|grand|zwischen|gesamt)?\W*{_WORD}\W*|(?P<before>.+?)[-:]?(?:sub)?{_WORD}:?"
    rf"|(?:sub-?)?{_WORD}(?:for|of|[-:])?(?P<after>.+)"
)


def refuse_totals(table: Table, actions: np.ndarray, numbers: list[np.ndarray]) -> None:
    """Refuse a label that reads as a total if its rows hold totals; warn if they only may.

    `numbers` are the numeric columns in use, with the rewards first.
    """
    if not isinstance(actions[0], str):
        return
    names = {label: plain(label) for label in set(actions.tolist())}
    found = {label: match for label, name in names.items() if (match := _TOTAL.fullmatch(name))}
    groups = {label: match["before"] or match["after"] for label, match in found.items()}
    known = {None, *names.values()}  # "a Total" is one only beside an action called "a"
    suspects = {label for label, group in groups.items() if group in known}
    if len(suspects) in (0, len(names)):
        return

    codes, labels = pd.factorize(actions)
    data = np.array([label not in suspects for label in labels])[codes]
    rows = np.flatnonzero(~data)
    index = {names[label]: code for code, label in enumerate(labels)}
    own = np.array([index.get(groups.get(label) or "", len(labels)) for label in labels])
    totals = np.array([_are_totals(x, data, codes, own[codes[rows]]) for x in numbers])
    beyond = np.array([(x[rows] > x[data].max()) | (x[rows] < x[data].min()) for x in numbers])

    doubts = []
    for code, at in pd.Series(rows).groupby(codes[rows], sort=False).indices.items():
        label, row = labels[code], rows[at[0]]
        named, last = any(found[label].groups()), row == len(actions) - 1
        place = f"{table.where(row)}: {label!r}"
        remedy = "Remove such rows, or rename the action if it is one."
        # Small counts add up by chance, so the name, the place or the size has to agree as well.
        if totals[:, at].all() and (named or last or beyond[:, at].any()):
            raise InputError(f"{place} looks like a row of totals. {remedy}")
        adds_up = totals[:, at].all() or (totals[0, at].all() and beyond[0, at].any())
        if adds_up or (len(at) == 1 and (named or (last and beyond[0, at[0]]))):
            doubts.append(f"{place} was read as an action, but may be a row of totals. {remedy}")
    if doubts:
        warnings.warn(doubts[0], AccuracyWarning, stacklevel=2)


def _are_totals(x: np.ndarray, data: np.ndarray, codes: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Whether each row outside `data` holds the sum or the mean of some rows of data.

    Those are the run above it, the run below it, all above it, all, or those of its `own` action.
    """
    rows = np.flatnonzero(~data)

    def sums(weights: np.ndarray) -> np.ndarray:
        runs = np.bincount(np.cumsum(~data), weights)
        by_action = np.bincount(codes, weights, minlength=codes.max() + 2)[own]
        whole = np.full(len(rows), runs.sum())
        return np.array([runs[:-1], runs[1:], runs[:-1].cumsum(), whole, by_action])

    total, count = sums(x * data), sums(data)
    exact = np.array([total, total / np.maximum(count, 1)])
    rounded = (np.round(exact, 2) == x[rows]) & (x[rows] != 0)  # as a spreadsheet shows it
    return ((np.isclose(x[rows], exact, rtol=1e-3, atol=1e-12) | rounded) & (count > 0)).any((0, 1))
