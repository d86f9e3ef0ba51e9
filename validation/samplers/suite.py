"""The package's methods and three published samplers on the suite, and their regret there.

The published ones need a diffusion, so they meet only the problems that have one. They fill the
chain seam alone, and get the evidence that "fast" gets. DPS has the stride that does best on these
very problems, and TDS is told the variance of the prior's draws.
"""

from typing import Any

import numpy as np

import pp_dts as dts
from pp_dts.bench.suite import RECIPES
from pp_dts.model.denoiser import Denoiser
from pp_dts.model.prior import shared_draws
from validation import KEPT, record, spread
from validation.samplers import guided, laplace_dps
from validation.samplers.laplace_dps import Chain

CACHE = KEPT / "references"
ROUNDS = 128
RUNS = 20
STRIDES = 0.03, 0.1, 0.3, 1.0, 3.0
PARTICLES = 8192  # of TDS, which is four times as many as "fast" has
COLUMNS = ["problem", "method", "ran", "verdict", "part", "distance", "error", "cpu_seconds"]


def is_diffusion(problem: dts.Problem) -> bool:
    """Whether its links are reverse steps."""
    return isinstance(problem.model.prior.links[0], Denoiser)


def dps(stride: float) -> dts.Method:
    """DPS, whose misfit is in standard deviations of the evidence."""
    return dts.Method(chain=Chain(guided.dps_centres, (stride,)))


def try_strides() -> list[dict[str, Any]]:
    """The median distance of DPS with each stride."""
    problems = {name: problem for name, problem in dts.suite().items() if is_diffusion(problem)}
    samplers = {str(stride): dps(stride) for stride in STRIDES}
    summary = dts.benchmark(samplers, problems, cache=CACHE, progress=False).summary
    return summary[["method", "distance"]].to_dict("records")


def judge(name: str, stride: float) -> list[dict[str, Any]]:
    """A row for each sampler, with its regret less that of "auto" in the same runs."""
    problem = dts.suite(name)[name]
    samplers: dict[str, Any] = {method: method for method in ("paper", "fast", "auto")}
    if is_diffusion(problem):
        prior = problem.model.prior
        variance = float((shared_draws(prior)[1] / prior.links[0].scale).var(0).mean())
        samplers["LaplaceDPS"] = dts.Method(chain=Chain(laplace_dps.centres))
        samplers["DPS"] = dps(stride)
        samplers["TDS"] = dts.Method(chain=Chain(guided.tds_centres, (PARTICLES, variance)))
    result = dts.benchmark(
        samplers, {name: problem}, cache=CACHE, rounds=ROUNDS, runs=RUNS, progress=False
    )
    table = result.table[[*COLUMNS, "regret", "regret_se", "uniform_regret"]]
    played = result.simulations.get(name)
    gaps = [
        played.difference(method, "auto") if played and method in played.regret else (np.nan,) * 2
        for method in table["method"]
    ]
    gap, error = np.transpose(gaps)
    return table.assign(less_auto=gap, less_auto_se=error, stride=stride).to_dict("records")


if __name__ == "__main__":
    strides = spread(try_strides, [()])
    print(strides)
    best = float(strides["method"][strides["distance"].idxmin()])
    record("suite", spread(judge, [(name, best) for name in RECIPES]))
