"""How time and memory grow with K and n, and what the joint posterior of 4.1.1 would cost."""

import functools
from typing import Any

import numpy as np
import psutil
from scipy import linalg

import pp_dts as dts
from pp_dts.model.problems import paper_prior
from validation import record
from validation.speed.timing import apart, peak_megabytes, quickest

DIM = 20
Row = dict[str, Any]


def model_of(actions: int) -> dts.Model:
    """Section 5's dTS-LL."""
    return dts.Model(paper_prior(0, DIM, [20, 10, 5, 2]), dts.Gaussian(), actions)


def log_of(rounds: int, actions: int) -> dts.History:
    """A uniform log."""
    rng = np.random.default_rng(0)
    chosen = rng.integers(actions, size=rounds)
    return dts.History(rng.uniform(-1, 1, (rounds, DIM)), chosen, rng.normal(size=rounds))


def resident() -> float:
    """Megabytes in use now."""
    return psutil.Process().memory_info().rss / 1e6


def play(agent: dts.Agent, rounds: int) -> None:
    """Rounds under a shared context."""
    for context in np.random.default_rng(0).uniform(-1, 1, (rounds, DIM)):
        agent.update(context, agent.select(context), context[0])


def long_run() -> list[Row]:
    """An agent with K = 100 and d = 20, as it plays."""
    agent, rows = dts.Agent(model_of(100)), []
    for rounds in (10**4, 3 * 10**5):
        while agent.rounds < rounds:
            play(agent, 10**4)
        rows.append({"what": f"agent, K = 100, n = {rounds:,}", "mb": resident()})
    return rows


def large_fits() -> list[Row]:
    """Exact fits at K = 10⁴, with the peak memory of the process so far."""
    model, rows = model_of(10**4), []
    for rounds in (10**5, 10**6):
        call = functools.partial(dts.fit, model, log_of(rounds, 10**4))
        what = f"fit, K = 10,000, n = {rounds:,}"
        rows.append({"what": what, "ms": 1e3 * quickest({"": call}, 2)[""], "mb": peak_megabytes()})
        del call
    return rows


def joint() -> list[Row]:
    """One draw of every θ: from the recursion, and from a (dK, dK) precision already in hand."""
    rows = []
    for actions in (25, 200):
        model, history = model_of(actions), log_of(1000, actions)
        size = actions * DIM
        precision = np.eye(size) + 1 / size

        def dense(precision: np.ndarray = precision) -> Any:
            return linalg.solve_triangular(linalg.cholesky(precision), np.ones(len(precision)))

        def recursion(model: dts.Model = model, history: dts.History = history) -> Any:
            return dts.fit(model, history).sample(1)

        times = quickest({"joint": dense, "recursion": recursion})
        rows += [
            {"what": f"{name} draw, K = {actions}", "ms": 1e3 * t} for name, t in times.items()
        ]
    return rows


if __name__ == "__main__":
    parts = long_run, large_fits, joint
    record("growth", [row for part in parts for row in apart(part)])
