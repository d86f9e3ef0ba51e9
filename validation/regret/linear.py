"""Figures 2, 3 and 5 of the paper, as `pp-dts reproduce` makes them, with its 50 runs."""

import shutil
from collections.abc import Sequence

import pandas as pd

from pp_dts.cli.console import progress_bar
from pp_dts.experiments.environment import CONTEXTS
from pp_dts.jobs.reproduce import reproduce
from validation import FIGURES, KEPT, cluster, record


def reproduced(figures: Sequence[str], contexts: Sequence[str]) -> pd.DataFrame:
    """The table of some figures, whose pictures go to the manual."""
    with progress_bar() as progress:
        table = reproduce(KEPT / "regret", figures, contexts, progress=progress, **cluster())
    for figure in figures:
        shutil.copy(KEPT / "regret" / f"figure-{figure}.png", FIGURES)
    return table


if __name__ == "__main__":
    record("linear", reproduced(["2", "3", "5"], CONTEXTS))
