"""What does the least number of tries cost where the model is right, so that it is not needed?

`Agent.start` plays each problem twice, with the floor and with its share of the rounds set to 0.
Every effect is normal with the sd `spread`, and Gaussian rewards have a σ of 1.
"""

from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import pp_dts as dts
from pp_dts.agent import floor
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rewards import FAMILIES, is_gaussian
from validation import record, spread

ROUNDS, RUNS = 3000, 20
SETTINGS = [  # the family, K, the context's columns, and the spread
    *(("gaussian", 10, 0, size) for size in (0.3, 1.0)),
    ("gaussian", 5, 0, 3.0),
    ("gaussian", 1000, 0, 1.0),
]


def regret(name: str, actions: int, columns: int, size: float, seed: int) -> float:
    """Rewards arrive one by one at first, and later in batches of up to 20."""
    rng = np.random.default_rng([seed, 29])
    family = FAMILIES[name]()
    theta = rng.normal(0, size, (actions, 1 + columns))
    contexts = rng.uniform(-1, 1, (ROUNDS, columns))
    agent = dts.Agent.start(actions, family, contexts[:200] if columns else None, seed)
    total = 0.0
    while (done := agent.rounds) < ROUNDS:
        rows = contexts[done : done + min(1 + done // 20, 20)]
        means = likelihood_of(family).mean(theta[:, 0] + rows @ theta[:, 1:].T)
        chosen = np.array(agent.select_many(rows))
        own = means[np.arange(len(rows)), chosen]
        agent.update(rows, chosen, rng.normal(own) if is_gaussian(family) else rng.poisson(own))
        total += (means.max(1) - own).sum()
    return total


def one(name: str, actions: int, columns: int, size: float, seed: int) -> list[dict[str, Any]]:
    """One problem's two regrets."""
    problem = name, actions, columns, size, seed
    with mock.patch.object(floor, "SHARE", 0.0):
        without = regret(*problem)
    about = {"family": name, "actions": actions, "columns": columns, "spread": size}
    return [about | {"without": without, "with": regret(*problem)}]


def ratio(runs: pd.DataFrame) -> pd.Series:
    """Of the mean regrets, with its standard error by the delta method."""
    without = runs["without"].mean()
    found = runs["with"].mean() / without
    error = (runs["with"] - found * runs["without"]).sem() / without
    return pd.Series({"without": without, "ratio": found, "ratio_se": error})


if __name__ == "__main__":
    runs = spread(one, [(*setting, seed) for setting in SETTINGS for seed in range(RUNS)])
    settings = runs.groupby(["family", "actions", "columns", "spread"], sort=False)
    record("floor", settings[["without", "with"]].apply(ratio).reset_index())
