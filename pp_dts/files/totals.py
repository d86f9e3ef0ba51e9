"""Rows of totals, which a spreadsheet adds to a log and which would pass for actions."""

import numpy as np

from pp_dts.errors import InputError
from pp_dts.files.tables import Table, plain


def refuse_totals(table: Table, actions: np.ndarray, numbers: list[np.ndarray]) -> None:
    """`numbers` are the numeric columns in use, with the rewards first."""
    totals = plain(str(actions[-1])) in ("total", "totals", "grandtotal", "sum")
    if totals and table.rows > 1 and actions[-1] not in actions[:-1]:
        raise InputError(
            f"{table.where(table.rows - 1)}: {actions[-1]!r} looks like a row of totals. "
            "Remove the row, or rename the action if it is one."
        )
