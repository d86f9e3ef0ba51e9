"""Under a learned prior, do 90% intervals hold the true differences between actions?

Each log has its own spread, from a third to three times 0.45. In a thin log an action's own
standard error is about 0.45 too, and a rich one has 20 times the rows. In every other log the
effect of a binary context varies between actions as well, by half as much.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import pp_dts as dts
from pp_dts.model.rewards import FAMILIES
from validation import record, spread

LOGS = {5: 120, 20: 40, 200: 10}  # by the number of actions
THIN = {"gaussian": 6, "bernoulli": 56}  # rows of an action, at σ = 1 or at 10% clicks
TYPICAL, CONTEXT = 0.45, np.array([1.0, 1.0])


def simulated(family: str, actions: int, size: str, seed: int) -> tuple[dts.History, np.ndarray]:
    """A log, and its θ."""
    rng, dim = np.random.default_rng([seed, actions, 23]), 1 + seed % 2
    sds = TYPICAL * 3 ** rng.uniform(-1, 1) * np.array([1.0, 0.5])[:dim]
    theta = np.array([special.logit(0.1), 0.3])[:dim] + sds * rng.normal(size=(actions, dim))
    half = THIN[family] * (1 if size == "thin" else 20) // 2
    repeats = half if family == "gaussian" else 1  # clicks come as rates
    shown = np.repeat(np.arange(actions), 2 * repeats)
    contexts = np.tile([[1.0, -1.0], [1.0, 1.0]], (len(shown) // 2, 1))[:, :dim]
    scores = np.vecdot(contexts, theta[shown])
    if family == "gaussian":
        return dts.History(contexts, shown, rng.normal(scores)), theta
    return dts.History(
        contexts, shown, rng.binomial(half, special.expit(scores)) / half, half
    ), theta


def differences(theta: np.ndarray) -> np.ndarray:
    """Each action's score less the next one's, from θ (..., K, d)."""
    scores = theta @ CONTEXT[: theta.shape[-1]]
    return scores - np.roll(scores, 1, axis=-1)


def one(family: str, actions: int, size: str) -> list[dict[str, Any]]:
    """A row for each log and estimate."""
    rows = []
    for seed in range(LOGS[actions]):
        log, theta = simulated(family, actions, size, seed)
        for estimate in ("posterior", "reml"):
            model = dts.empirical_bayes(log, FAMILIES[family](), estimate=estimate).model
            posterior = dts.fit(model, log, "auto" if estimate == "posterior" else "fast")
            draws = differences(posterior.sample(2000)["theta"].to_numpy()[0])
            low, high = np.quantile(draws, [0.05, 0.95], axis=0)
            covered = ((low < differences(theta)) & (differences(theta) < high)).mean()
            about = {"family": family, "actions": actions, "size": size, "estimate": estimate}
            rows.append(about | {"coverage": covered})
    return rows


def summarise(logs: pd.DataFrame) -> pd.DataFrame:
    """The mean over logs."""
    groups = logs.groupby(["family", "actions", "size", "estimate"], sort=False)["coverage"]
    return groups.agg(coverage="mean", coverage_se="sem").reset_index()


PLAN = [(family, count, size) for family in THIN for count in LOGS for size in ("thin", "rich")]

if __name__ == "__main__":
    record("differences", summarise(spread(one, PLAN)))
