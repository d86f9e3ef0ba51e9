"""Rows of totals, which a spreadsheet adds to a log and which would pass for actions."""

import re

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.tables.names import plain
from pp_dts.tables.places import Places

_WORD = r"(?:totals?|sum|summe|gesamt|ergebnis|average)"
_TOTAL = re.compile(
    rf"\W*(?P<level>sub|grand|zwischen|gesamt)?\W*{_WORD}\W*|(?P<before>.+?)[-:]?(?:sub)?{_WORD}:?"
    rf"|(?:sub-?)?{_WORD}(?:for|of|[-:])?(?P<after>.+)"
)


def refuse_totals(where: Places, codes: np.ndarray, labels: list, numbers: list) -> None:
    """Refuse an action whose label reads as a total, if its place or its `numbers` agree."""
    names = [plain(str(label)) for label in labels]
    known = {None, *names}  # "a Total" is one only beside an action called "a"
    matches = {code: match for code, name in enumerate(names) if (match := _TOTAL.fullmatch(name))}
    suspects = [code for code, m in matches.items() if (m["before"] or m["after"]) in known]
    if len(suspects) in (0, len(labels)):
        return
    data = ~np.isin(codes, suspects)
    rows = np.flatnonzero(~data)
    for code, at in pd.Series(rows).groupby(codes[rows]).indices.items():
        row = rows[at[0]]
        alone = len(at) == 1 and (any(matches[code].groups()) or row in (0, len(codes) - 1))
        adding = [x for x in numbers if _are_totals(x, data)[at].all()]
        # Small counts add up by chance, so all columns have to, or the size has to agree as well.
        beyond = any(np.ptp(x[data | (codes == code)]) > np.ptp(x[data]) for x in adding)
        if alone or beyond or 0 < len(adding) == len(numbers):
            raise InputError(
                f"{where(row)}: {labels[code]!r} looks like a row of totals. Remove such rows, or "
                "rename the action if it is one."
            )


def _are_totals(x: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Whether each row outside `data` is the sum or mean of the run above or below, or of all."""

    def sums(weights: np.ndarray) -> np.ndarray:
        runs = np.bincount(np.cumsum(~data), weights)
        return np.array(
            [runs[:-1], runs[1:], runs[:-1].cumsum(), np.full_like(runs[1:], runs.sum())]
        )

    total = sums(x * data)
    count = sums(data)
    stated = x[~data]
    exact = np.array([total, total / np.maximum(count, 1)])
    rounded = (np.round(exact, 2) == stated) & (stated != 0)  # as a spreadsheet shows it
    return ((np.isclose(stated, exact, rtol=1e-3, atol=1e-12) | rounded) & (count > 0)).any((0, 1))
