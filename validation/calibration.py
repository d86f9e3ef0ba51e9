"""Calibration on the paper's networks: how often "fast" has a doubt, and how "auto" does."""

from typing import Any

import pandas as pd

import pp_dts as dts
from pp_dts.checks.ranks import uniformity
from pp_dts.model.problems import SIZES, paper_model
from tests.cases import faults
from validation import record, spread

NETWORKS, PROBLEMS, DRAWS = 4, 25, 99  # problems for each draw of the weights
REFINED = 15  # and how many where every fit by "auto" is refined
FRESH = 8  # more seeds for that design and its networks, on which a failure can be tested again
DESIGNS = [  # the networks' size, the setting, K and n
    ("large", "NL", 10_000, 5000),
    ("large", "NL", 100, 30),
    ("large", "NL", 100, 10),
    ("large", "NN", 100, 500),
    ("small", "NL", 100, 100),
    ("small", "NN", 100, 500),
]


def one(size: str, setting: str, actions: int, rounds: int, seed: int) -> pd.DataFrame:
    """A row for each method and problem, about the centre."""
    model = paper_model(setting, seed % NETWORKS, **SIZES[size] | {"actions": actions})
    methods: dict[str, Any] = {"fast": "fast"}
    count = PROBLEMS
    if (size, actions, rounds) == ("large", 100, 500):
        methods |= {"auto": "auto", "paper": "paper", "prior": faults.no_data}
        count = REFINED
    tables = []
    for name, found in dts.calibrate(model, methods, rounds, count, DRAWS, seed).items():
        about = {"size": size, "setting": setting, "actions": actions, "rounds": rounds}
        each = {"coverage": found.problems["centre"], "warned": ~found.problems["converged"]}
        score = found.intervals.set_index("part")["interval_score"]["centre"]
        rest = {"method": name, "fresh": seed >= NETWORKS, "interval_score": score}
        tables.append(pd.DataFrame(about | each | rest).join(found.ranks.add_prefix("rank ")))
    return pd.concat(tables)


def summarise(part: pd.DataFrame) -> pd.Series:
    """Over all problems, and over those with no warning. The p-value is adjusted for all ranks."""
    quiet = part["coverage"][~part["warned"]]
    ranks = part.filter(like="rank ").dropna(axis=1)
    p_values = uniformity(ranks.to_numpy(int), DRAWS, 0.05).p_values
    return pd.Series(
        part[["warned", "coverage", "interval_score"]].mean().to_dict()
        | {"problems": len(part), "coverage_se": part["coverage"].sem()}
        | {"quiet_coverage": quiet.mean(), "quiet_coverage_se": quiet.sem()}
        | {"least_p": p_values.min(), "failed": ", ".join(ranks.columns[p_values <= 0.05].str[5:])}
        | {"mean_rank_centre_0": ranks["rank centre[0]"].mean()}
    )


if __name__ == "__main__":
    plan = [(*design, seed) for design in DESIGNS for seed in range(NETWORKS)]
    found = spread(one, plan + [(*DESIGNS[3], NETWORKS + seed) for seed in range(FRESH)])
    groups = found.groupby(["size", "setting", "actions", "rounds", "fresh", "method"], sort=False)
    record("calibration", groups.apply(summarise, include_groups=False).reset_index())
