"""The 25-mode benchmark: error against cost, for our methods and for the field's samplers.

The error is against the exact posterior of the mixture, so it includes the chain's own error from
having 100 steps. A time is the processor's, after compiling, for a prior that is new to the method.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

import pp_dts as dts
from pp_dts.experiments.modes import MixtureNoise
from pp_dts.model.compiling import compiled
from pp_dts.model.prior import draw_latents, replaced
from pp_dts.model.rewards import noise_sd
from pp_dts.model.tracing import key_from
from validation import record, spread
from validation.samplers import guided, laplace_dps

PROBLEMS = {8: 20, 80: 6}  # at each d
OBSERVATIONS = 1, 2, 4
DRAWS, SLICES = 8192, 100
PILOT = 2048  # particles, whose time says how many TDS can have
# The best of five each, on other seeds. The variance is also the data's own.
DPS_STRIDES, TDS_VARIANCE = {8: 2.0, 80: 0.2}, 128.0


def projected(draws: np.ndarray) -> np.ndarray:
    """Sorted projections, whose mean absolute difference is the sliced Wasserstein distance."""
    lines = np.random.default_rng(0).standard_normal((SLICES, draws.shape[1]))
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    return np.sort(lines @ draws.T).reshape(SLICES, DRAWS, -1)


def shares(draws: np.ndarray, means: np.ndarray) -> np.ndarray:
    """How many of the draws are nearest to each of the means."""
    nearest = (draws @ means.T - (means**2).sum(1) / 2).argmax(1)
    return np.bincount(nearest, minlength=len(means)) / len(draws)


def chains_own(problem: dts.ModesProblem) -> np.ndarray:
    """Draws from the posterior under the chain itself, which has only so many steps.

    The modes lie in a plane, and across it the chain is a standard normal. So many draws of a chain
    in two dimensions are its prior, and they can be weighed exactly.
    """
    (weights, means, _), links = problem.prior, list(problem.model.prior.links)
    plane = np.tile(np.eye(2), (dim := means.shape[1]) // 2) / (dim / 2) ** 0.5
    noise = MixtureNoise(np.log(weights), means @ plane.T, links[0].predictor.bars)
    flat = dts.prior_from_noise_predictor(noise, [link.beta for link in links], 2, 0.0)
    within, across = np.asarray(_centres(flat, key_from(0))) @ plane, np.eye(dim) - plane.T @ plane

    x, y, rng = problem.history.contexts, problem.history.rewards, np.random.default_rng(2)
    variance = noise_sd(problem.model.reward) ** 2
    total = x @ across @ x.T + variance * np.eye(len(y))
    chances = special.softmax(stats.multivariate_normal(y, total).logpdf(within @ x.T))
    drawn = rng.choice(within, DRAWS, p=chances) + rng.standard_normal((DRAWS, dim)) @ across
    misfit = y - rng.normal(drawn @ x.T, variance**0.5)  # Matheron's rule conditions what is across
    return drawn + misfit @ np.linalg.solve(total, x @ across)


_centres = compiled(lambda prior, key: draw_latents(prior, key, 2**18)[1])
_compiled: set[Any] = set()


def timed(sampler: Callable[..., Any], problem: dts.ModesProblem, *kind: Any) -> tuple[Any, float]:
    """Draws and their seconds. The first call of each `kind` is made twice, so as to compile."""
    for _ in range(1 + (kind not in _compiled)):
        model = dts.Model(replaced(problem.model.prior), problem.model.reward, 1)
        started, draws = time.process_time(), sampler(model, problem.history, DRAWS, 0)
    _compiled.add(kind)
    return draws["theta"].to_numpy().reshape(DRAWS, -1), time.process_time() - started


def one(dim: int, seed: int) -> list[dict[str, Any]]:
    """A row for each sampler. TDS gets as many particles as fill the time that "auto" took."""
    problem, doubts = dts.modes_problem(dim, OBSERVATIONS[seed % 3], seed), dict[str, bool]()

    def fitted(method: str, model: dts.Model, history: dts.History, draws: int, seed: int) -> Any:
        doubts[method] = not (posterior := dts.fit(model, history, method, seed)).converged
        return posterior.sample(draws, seed)

    methods = "paper", "fast", "auto"
    samplers: dict[str, Any] = {method: functools.partial(fitted, method) for method in methods}
    samplers |= {
        "LaplaceDPS": laplace_dps.sampler,
        "DPS": functools.partial(guided.dps, stride=DPS_STRIDES[dim]),
    }
    found = {name: timed(sampler, problem, name, dim) for name, sampler in samplers.items()}
    tds = functools.partial(guided.tds, variance=TDS_VARIANCE)
    pilot = timed(functools.partial(tds, particles=PILOT), problem, PILOT, dim)[1]
    count = int(PILOT * 2 ** (np.round(2 * np.log2(found["auto"][1] / pilot)) / 2))
    found["TDS"] = timed(functools.partial(tds, particles=count), problem, count, dim)
    found["the chain's own posterior"] = chains_own(problem), np.nan
    found["the exact posterior"] = problem.posterior.sample(DRAWS, 2), np.nan

    exact = projected((truth := problem.posterior).sample(8 * DRAWS, 1))
    far = {name: np.abs(projected(draws) - exact).mean() for name, (draws, _) in found.items()}
    return [
        {"dim": dim, "method": name, "seconds": seconds, "warned": doubts.get(name, False)}
        | {"distance": far[name], "less_auto": far[name] - far["auto"]}
        | {"variation": np.abs(shares(draws, truth.means) - truth.weights).sum() / 2}
        for name, (draws, seconds) in found.items()
    ]


if __name__ == "__main__":
    runs = spread(one, [(dim, seed) for dim, count in PROBLEMS.items() for seed in range(count)])
    summary = runs.groupby(["dim", "method"], sort=False, as_index=False).agg(
        problems=("distance", "size"),
        seconds=("seconds", "mean"),
        distance=("distance", "mean"),
        distance_se=("distance", "sem"),
        less_auto=("less_auto", "mean"),
        less_auto_se=("less_auto", "sem"),
        variation=("variation", "mean"),
        worst_variation=("variation", "max"),
        warned=("warned", "sum"),
    )
    record("many_modes", summary)
