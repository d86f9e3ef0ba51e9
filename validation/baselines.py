"""Figures 2 and 4 again, with the baselines that the paper cites, and with a LinTS from N(0, I).

The runs are the first of `pp-dts reproduce`, with per-action contexts.
"""

from typing import Any

import numpy as np
import pandas as pd

import pp_dts as dts
from pp_dts.jobs.experiments import Panel, play
from pp_dts.model.problems import SETTINGS, SIZES
from validation import record, spread

RUNS = {"small": 50, "large": 12}
POLICIES = {
    "L": ("paper", "lints", "validation.baselines:unit_lints", "cited_linucb", "uniform"),
    "N": ("paper", "wrong rewards", "cited_glm_ts", "cited_ucb_glm", "uniform"),
}


def unit_lints(model: dts.Model) -> Any:
    """LinTS that knows nothing of the prior."""
    dim = model.prior.dim
    unit = dts.DiffusionPrior([np.zeros((dim, dim))], [1.0, 0.0])
    return dts.policies.lints(dts.Model(unit, model.reward, model.actions))


def one_run(size: str, setting: str, run: int) -> list[dict[str, Any]]:
    """Each policy's final regret."""
    policies = POLICIES[setting[1]]
    panel = Panel(setting, "per-action", policies, **SIZES[size])
    finals = [curve[-1] for curve in play(panel, 0, run).values()]
    about = {"size": size, "setting": setting, "run": run}
    return [
        about | {"policy": name.rpartition(":")[2], "regret": regret, "paper": finals[0]}
        for name, regret in zip(policies, finals, strict=True)
    ]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Means, quartiles, and how often and by how much the paper's sampler wins."""
    runs = runs.assign(gap=runs["regret"] - runs["paper"], wins=runs["paper"] < runs["regret"])
    return runs.groupby(["size", "setting", "policy"], sort=False, as_index=False).agg(
        runs=("run", "size"),
        regret=("regret", "mean"),
        regret_se=("regret", "sem"),
        lower_quartile=("regret", lambda regret: regret.quantile(0.25)),
        median=("regret", "median"),
        less_paper=("gap", "mean"),
        less_paper_se=("gap", "sem"),
        paper_wins=("wins", "mean"),
    )


if __name__ == "__main__":
    plan = [
        (size, setting, run)
        for size, runs in RUNS.items()
        for setting in (SETTINGS if size == "small" else SETTINGS[2:])
        for run in range(runs)
    ]
    record("baselines", summarise(spread(one_run, plan)))
