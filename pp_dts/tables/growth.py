"""What a user should hear of as a live agent's columns gain categories."""

import numpy as np

from pp_dts.tables.levels import ENOUGH_ROWS, nearly_all_differ, twin_notes, unrepeated_note
from pp_dts.tables.schema import Schema, pooling_note
from pp_dts.tables.variables import Variable


class Growth:
    """Follows a growing schema from one update to the next, and gives each warning once."""

    def __init__(self, schema: Schema | None) -> None:
        self._columns = schema.columns if schema else ()  # as they were at the last update
        self._earlier = self._columns  # and as they were `_rounds` ago
        self._rounds = 0
        self._said: set[str] = set()

    def notes(self, schema: Schema | None, contexts: np.ndarray, rounds: int) -> list[str]:
        """The new warnings, now that `schema` has encoded the `contexts` of so many `rounds`."""
        assert schema is not None
        columns = schema.columns
        notes = []
        for at in schema.full:
            average = 1 / len(columns[at].levels or ())
            if (contexts[:, schema.places[at].start] == average).any():
                notes.append(pooling_note(columns[at]))
        for column, gained in _gains(self._columns, columns):
            levels = column.levels or ()
            notes += twin_notes(column.name, levels, len(levels) - gained)
        self._columns = columns
        self._rounds += rounds
        if self._rounds >= ENOUGH_ROWS:
            for column, gained in _gains(self._earlier, columns):
                if nearly_all_differ(gained, self._rounds):
                    notes.append(unrepeated_note(column.name))
            self._earlier = columns
            self._rounds = 0
        new = [note for note in notes if note not in self._said]
        self._said.update(new)
        return new


def _gains(before: tuple[Variable, ...], now: tuple[Variable, ...]) -> list[tuple[Variable, int]]:
    """Each column that has more levels than `before`, and how many more."""
    if now is before:
        return []
    pairs = zip(before, now, strict=True)
    return [
        (new, len(new.levels or ()) - len(old.levels or ())) for old, new in pairs if new != old
    ]
