"""Regret of Thompson sampling from the true posterior, as the yardstick for "paper" and "fast".

The paper's small problems with per-action contexts. The truth is too slow to refit each round, so
the fast posteriors also play on its schedule. Only the posterior differs between those three.
"""

from typing import Any

import xarray as xr

import pp_dts as dts
from validation import record, spread

ROUNDS, RUNS = 1000, 6
REFITS = [4, 8, 16, 32, 64, 128, 256, 512]
# In LL both fast posteriors are the truth.
TRUTH: dict[str, Any] = {
    "LN": "reference",
    "NL": dts.Smc(particles=512),
    "NN": dts.Smc(particles=512, attempts=1),
}


def refitted(method: str) -> Any:
    """A fast method as a sampler, which `simulate` refits as it does the truth."""

    def sampler(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
        return dts.fit(model, history, method, seed).sample(draws, seed)

    return sampler


def one_run(setting: str, run: int) -> list[dict[str, Any]]:
    """Each policy's final regret, on weights of this run's own."""
    world = dts.Environment(dts.paper_problem(setting, "small", run, 0).model, "per-action")
    policies = {"truth": TRUTH[setting]} | {name: refitted(name) for name in ("fast", "paper")}
    policies |= {f"{name}, every round": name for name in ("fast", "paper")}
    result = dts.simulate(world, policies, ROUNDS, 1, run, refit=REFITS)
    final = {name: curve[0, -1] for name, curve in result.regret.items()}
    about = {"setting": setting, "converged": result.converged["truth"].mean()}
    return [about | {"policy": n, "regret": r, "gap": r - final["truth"]} for n, r in final.items()]


if __name__ == "__main__":
    runs = spread(one_run, [(setting, run) for run in range(RUNS) for setting in TRUTH])
    summary = runs.groupby(["setting", "policy"], sort=False, as_index=False).agg(
        runs=("regret", "size"),
        regret=("regret", "mean"),
        regret_se=("regret", "sem"),
        less_truth=("gap", "mean"),
        less_truth_se=("gap", "sem"),
        refits_converged=("converged", "mean"),
    )
    record("yardstick", summary)
