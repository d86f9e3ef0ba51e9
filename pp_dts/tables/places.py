"""Words that locate a row, for the error that refuses it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Places:
    """Where each row of a table stands in its source."""

    source: str
    lines: np.ndarray | None = None  # the line of a text file, or row of a sheet, where each starts
    unit: str = "line"

    def __call__(self, row: int) -> str:
        if self.lines is None:
            return f"{self.source}, row {row} (counting from 0)"
        return f"{self.source}, {self.unit} {self.lines[row]}"
