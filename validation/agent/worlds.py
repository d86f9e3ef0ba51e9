"""Does `Agent.start` stay right in worlds that break its model?

The worlds are those of tests/cases/worlds.py. The agent's constants were fixed on the seeds below
20, and the table is of the next 20.
"""

from typing import Any

import pandas as pd

from tests.cases.worlds import KINDS, live
from validation import record, spread

SEEDS = range(20, 40)


def one(kind: str, seed: int) -> list[dict[str, Any]]:
    """One life of 20,000 rounds."""
    return [{"kind": kind} | live(kind, seed)]


def summarise(lives: pd.DataFrame) -> pd.DataFrame:
    """A row for each kind of world. Standard errors are between worlds."""
    return lives.groupby("kind", sort=False, as_index=False).agg(
        worlds=("locked", "size"),
        locked=("locked", "sum"),
        covered_early=("covered_early", "mean"),
        covered_early_se=("covered_early", "sem"),
        covered=("covered", "mean"),
        covered_se=("covered", "sem"),
        regret=("regret", "mean"),
    )


if __name__ == "__main__":
    record("worlds", summarise(spread(one, [(kind, seed) for kind in KINDS for seed in SEEDS])))
