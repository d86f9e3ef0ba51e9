"""One raw column, and the features that it becomes.

A categorical column becomes one 0/1 feature for each level but the first, as in R.
"""

from typing import NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.tables.levels import Pooled

MOST_LEVELS = 500  # of one column; learning a prior costs the cube of the number of features


def check_levels(name: str, count: int) -> None:
    """Refuse a categorical column of too many levels."""
    if count > MOST_LEVELS:
        raise InputError(
            f"The column {name!r} has {count:,} categories, and the limit is {MOST_LEVELS}. If it "
            "says who a row belongs to, as a user id does, or holds times or free text, leave it "
            "out. Otherwise merge the rare categories."
        )


class Variable(NamedTuple):
    """One raw column. It is a number if it has no `levels`."""

    name: str
    levels: tuple[str, ...] | None = None
    dropped: int = 1  # levels with no feature; 0 where the column stands in for the intercept
    spare: int = 0  # more features, which are 0 until new levels take them

    @property
    def features(self) -> list[str]:
        """The names of what it becomes."""
        if self.levels is None:
            return [self.name]
        unnamed = [f"\0{len(self.levels) + place}" for place in range(self.spare)]
        return [f"{self.name}[{level}]" for level in [*self.levels[self.dropped :], *unnamed]]

    def decode(self, block: np.ndarray) -> np.ndarray:
        """The raw values behind these features. A row that marks no one level is `Pooled.LEVEL`."""
        if self.levels is None:
            return block[:, 0]
        block = block[:, : len(self.levels) - self.dropped]
        marks_one = np.isin(block, (0, 1)).all(1) & (block.sum(1) <= 1)
        codes = np.where(marks_one, block @ np.arange(self.dropped, len(self.levels)), -1)
        return np.array([*self.levels, Pooled.LEVEL], object)[codes.astype(int)]
