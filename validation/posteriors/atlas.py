"""The error and the cost of every fast method, on small problems.

Error is that of the posterior mean, in posterior standard deviations, averaged over coordinates.
A problem whose reference does not converge with a bulk effective size of 4000 has one row, which
says why. Under Gaussian rewards the reference is the collapsed model.
"""

import time
from typing import Any, NamedTuple

import numpy as np

import pp_dts as dts
from pp_dts.bench.builders import agents_log, bent_prior
from pp_dts.model.problems import uniform_history
from pp_dts.model.rewards import FAMILIES
from validation import record, spread

LEAST_ESS = 4000


class Cell(NamedTuple):
    """A kind of problem. Its links are those of `bent_prior`, as in the suite."""

    family: str
    bend: float = 0.0
    rounds: int = 100
    actions: int = 10
    dim: int = 3
    levels: int = 2
    logged_by: str = "uniform"
    problems: int = 5


CELLS = [
    *(
        Cell(f, logged_by=by, problems=12)
        for f in ("bernoulli", "poisson")
        for by in ("uniform", "agent")
    ),
    *(Cell(f, 1.0, dim=dim, problems=6) for f in ("gaussian", "bernoulli") for dim in (2, 3, 4, 5)),
    *(Cell(f, 1.0, logged_by="agent") for f in ("gaussian", "bernoulli")),
]


def problem(cell: Cell, seed: int) -> tuple[dts.Model, dts.History]:
    """One problem of a cell."""
    prior = bent_prior(seed, cell.dim, cell.levels, cell.bend)
    model = dts.Model(prior, FAMILIES[cell.family](), cell.actions)
    if cell.logged_by == "uniform":
        return model, uniform_history(model, cell.rounds, seed)
    rng = np.random.default_rng(seed)
    theta = dts.fit(model, None, "paper").sample(1, seed).theta.values[0, 0]
    contexts = rng.uniform(-1, 1, (cell.rounds, cell.dim))
    return model, agents_log(rng, model, theta, contexts, seed)


def methods(cell: Cell) -> dict[str, Any]:
    """The paper's, "fast", and what lies between them."""
    between = {"moments": dts.Method(chain="moments")} if cell.bend else {}
    if cell.family != "gaussian":
        between["single pass"] = dts.Method(single_pass=True)
    return {"paper": "paper", **between, "fast": "fast"}


def measure(cell: Cell, seed: int) -> list[dict[str, Any]] | str:
    """Each method's errors and CPU time on one problem, or why it has no reference."""
    model, history = problem(cell, seed)
    reference = dts.Nuts(draws=2000, target_ess=LEAST_ESS, collapsed=cell.family == "gaussian")
    started = time.process_time()
    truth = dts.fit(model, history, reference, seed)
    ess = truth.diagnostics["ess_bulk"]
    cost = (time.process_time() - started) * 1000 / ess
    if not truth.converged or ess < LEAST_ESS:
        return "; ".join(truth.faults) or f"the effective sample size is only {ess:.0f}"

    tried, centres = np.unique(history.actions), truth.sample(8000).centre.values[0]
    sd = np.sqrt(np.diagonal(truth.covariance(tried), axis1=1, axis2=2))
    rows = []
    for name, method in methods(cell).items():
        started = time.process_time()
        posterior = dts.fit(model, history, method, seed)
        posterior.sample(1000, seed)
        seconds = time.process_time() - started
        centre = posterior.sample(20_000, seed, actions=tried[:1]).centre.values[0].mean(0)
        ours = np.sqrt(np.diagonal(posterior.covariance(tried), axis1=1, axis2=2))
        errors = {
            "centre": np.abs((centre - centres.mean(0)) / centres.std(0)).mean(),
            "tried": np.abs((posterior.mean(tried) - truth.mean(tried)) / sd).mean(),
            "spread": np.abs(ours / sd - 1).mean(),
        }
        fell_back = name == "fast" and posterior.method.chain == "moments"
        flags = {"fell_back": fell_back, "unconverged": not posterior.converged}
        rows.append({"method": name, **errors, **flags, "ms": 1e3 * seconds, "nuts_ms": 1e3 * cost})
    return rows


def one_cell(number: int) -> list[dict[str, Any]]:
    """A row for each problem and method, or one that says `why` the problem was dropped."""
    cell, rows = CELLS[number], []
    about = dict(zip(Cell._fields[:-1], cell, strict=False))
    for seed in range(cell.problems):
        result = measure(cell, seed)
        own = (
            [{"why": result}] if isinstance(result, str) else [row | {"why": ""} for row in result]
        )
        rows += [about | {"seed": seed} | row for row in own]
    return rows


if __name__ == "__main__":
    record("atlas", spread(one_cell, [(number,) for number in range(len(CELLS))]))
