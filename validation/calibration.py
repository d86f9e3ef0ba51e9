"""Calibration on the paper's networks (d = 20, L = 4), where NUTS gives no reference."""

from typing import Any

import numpy as np
import pandas as pd

import pp_dts as dts
from pp_dts.checks.ranks import uniformity
from pp_dts.model.problems import draw_rewards, paper_prior
from pp_dts.model.tracing import float64, key_from
from validation import faults, record

NETWORKS, PROBLEMS, DRAWS = 4, 50, 99  # problems for each draw of the weights
SIZES = [(dts.Gaussian(1.0), 10_000, 5000), (dts.Bernoulli(), 100, 500)]  # with K and n


def study(reward: dts.RewardFamily, actions: int, rounds: int, name: str) -> list[dict[str, Any]]:
    """One method, pooled over the networks. They share a design, and so one compilation."""
    method: Any = name
    if name == "prior":  # it never looks at the data, so little is simulated for it
        method, actions, rounds = faults.no_data, 100, 50
    rng = np.random.default_rng(0)
    design = dts.History(
        rng.uniform(-1, 1, (rounds, 20)), rng.integers(actions - 1, size=rounds), np.zeros(rounds)
    )
    runs = [
        dts.calibrate(
            dts.Model(paper_prior(seed, 20, [20] * 4, False), reward, actions),
            method,
            design,
            PROBLEMS,
            DRAWS,
            seed,
        )
        for seed in range(NETWORKS)
    ]
    ranks = pd.concat([run.ranks[["log-likelihood"]] for run in runs]).to_numpy()
    shared = {
        "log_likelihood_p": float(uniformity(ranks, DRAWS, 0.05).p_values[0]),
        "unconverged": sum(run.unconverged for run in runs),
    }
    pooled = pd.concat([run.intervals for run in runs]).groupby("part").mean()
    pooled[["coverage_se", "interval_score_se"]] /= np.sqrt(NETWORKS)
    about = {"rewards": type(reward).__name__, "actions": actions, "rounds": rounds, "method": name}
    return [
        about | row | shared
        for row in pooled.drop(["contrast", "average"]).reset_index().to_dict("records")
    ]


@float64
def polar(reward: dts.RewardFamily, actions: int, rounds: int) -> dict[str, Any]:
    """How often the 90% intervals of "auto" cover the centre's length, and its direction."""
    rng, rows = np.random.default_rng(0), []
    contexts, chosen = rng.uniform(-1, 1, (rounds, 20)), rng.integers(actions, size=rounds)
    for network in range(NETWORKS):
        model = dts.Model(paper_prior(network, 20, [20] * 4, False), reward, actions)
        for seed in range(network * PROBLEMS, (network + 1) * PROBLEMS):
            centre, _, rewards = draw_rewards(model, key_from(seed, 4), contexts, chosen)
            posterior = dts.fit(model, dts.History(contexts, chosen, rewards), seed=seed)
            points = np.vstack([centre, posterior.sample(999, seed, actions=[0]).centre.values[0]])
            lengths = np.linalg.norm(points, axis=1, keepdims=True)
            points = np.hstack([lengths, points / lengths])
            low, high = np.quantile(points[1:], [0.05, 0.95], axis=0)
            inside = (low <= points[0]) & (points[0] <= high)
            rows.append((inside[0], inside[1:].mean(), posterior.method.chain == "moments"))
    return dict(zip(("length", "direction", "fell_back"), np.mean(rows, axis=0), strict=True))


if __name__ == "__main__":
    methods = ("auto", "paper", "prior")
    record("calibration", [row for size in SIZES for name in methods for row in study(*size, name)])
    record("calibration_bernoulli", [polar(*SIZES[1])])
