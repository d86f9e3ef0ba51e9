"""How often "auto" warns on the atlas's problems, where it is close to the truth."""

from typing import Any

import pp_dts as dts
from validation import record, spread
from validation.atlas import CELLS, problem


def one_cell(number: int) -> list[dict[str, Any]]:
    """Whether each problem of a cell gets a warning, and then its verdict."""
    rows = []
    for seed in range(CELLS[number].problems):
        model, history = problem(CELLS[number], seed)
        warned = not dts.fit(model, history, "auto", seed).converged
        verdict = dts.compare(model, history, ["auto"], seed).table["verdict"][0] if warned else ""
        rows.append({"warned": warned, "verdict": verdict})
    return rows


if __name__ == "__main__":
    found = spread(one_cell, [(number,) for number in range(len(CELLS))])
    record("false_alarms", found.value_counts().rename("problems").reset_index())
