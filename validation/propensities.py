"""How near the truth a chosen action's propensity is at K = 10⁴, and what it costs."""

from typing import Any

import numpy as np

import pp_dts as dts
from tests.cases.propensities import by_quadrature, one_feature
from validation import record
from validation.timing import quickest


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
