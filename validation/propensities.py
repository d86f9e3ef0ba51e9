"""How near the truth a chosen action's propensity is at K = 10⁴, and what it costs."""

from typing import Any

import numpy as np
from scipy import special, stats

import pp_dts as dts
from validation import record
from validation.timing import quickest


def one_feature(actions: int, rounds: int) -> dts.Agent:
    """An agent whose propensities `by_quadrature` knows."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 1.0]), dts.Gaussian(), actions)
    return dts.Agent(model, history=dts.draw_problem(model, rounds).history)


def by_quadrature(agent: dts.Agent) -> np.ndarray:
    """Under the context 1: a double integral, over the centre and the best score."""
    posterior = agent.posterior
    parts = [posterior.action_conditional(action) for action in agent.model.actions]
    gain, offset, variance = np.array([(p.gain[0], p.offset, p.covariance[0]) for p in parts]).T[0]
    top, sd, total = posterior.conditional(1), np.sqrt(variance), np.zeros(len(parts))
    for node, weight in zip(*special.roots_hermitenorm(5), strict=True):
        mean = offset + gain * (top.offset[0] + node * top.covariance[0, 0] ** 0.5)
        grid, step = np.linspace(mean.max() - 2, mean.max() + 7, 300, retstep=True)
        below = stats.norm.logcdf(grid[:, None], mean, sd)
        density = stats.norm.logpdf(grid[:, None], mean, sd) + below.sum(1, keepdims=True) - below
        total += weight / np.sqrt(2 * np.pi) * step * np.exp(density).sum(0)
    return total


def measure(name: str, agent: dts.Agent, context: np.ndarray) -> dict[str, Any]:
    """Without a quadrature, the truth is from 16,000 draws."""
    found, chosen = agent.propensities(context), [agent.select(context) for _ in range(300)]
    truth = by_quadrature(agent) if context.size == 1 else agent.propensities(context, draws=16_000)
    errors = np.abs(found / truth - 1)[chosen]
    return {
        "problem": name,
        "zeros": int((found[chosen] == 0).sum()),
        "median_error": errors.median(),
        "worst_error": errors.max(),
        "ms": 1e3 * quickest({"": lambda: agent.propensities(context)})[""],
    }


if __name__ == "__main__":
    problem, rng = dts.paper_problem("LL", "large"), np.random.default_rng(0)
    large, small = dts.Agent(problem.model, history=problem.history), one_feature(80, 5000)
    each, early = rng.uniform(-1, 1, (10_000, 20)), dts.draw_problem(problem.model, 100).history
    rows = [
        measure("d = 1", one_feature(10_000, 5000), np.ones(1)),
        measure("large LL, shared", large, rng.uniform(-1, 1, 20)),
        measure("large LL, per-action, n = 100", dts.Agent(problem.model, history=early), each),
        measure("large LL, per-action", large, each),
    ]
    log = rng.normal(size=(1000, 1))
    times = quickest({"": lambda: small.propensities_many(log)})
    record("propensities", [*rows, {"problem": "a row of a log, K = 80", "ms": times[""]}])
