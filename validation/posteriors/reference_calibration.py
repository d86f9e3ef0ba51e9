"""Simulation-based calibration of SMC itself on the paper's networks, and of a faulty copy.

Each fit has an eighth of the default's particles and one attempt, which can only make it worse.
Unlike `calibrate`, this ranks the latents too, since they are what is hard to sample.
"""

import contextlib
import dataclasses
from typing import Any
from unittest import mock

import numpy as np

import pp_dts as dts
from pp_dts.checks.ranks import uniformity
from pp_dts.model.problems import paper_model
from pp_dts.reference import choose
from pp_dts.reference.collapse import collapse
from validation import record, spread

CHEAP = dts.Smc(particles=128, runs=2, attempts=1)
PROBLEMS, FAULTY, DRAWS = 50, 12, 39
SIZES = {"NL": (10_000, 5000), "NN": (100, 500)}  # K and n


def counted_twice(*arguments: Any) -> Any:
    """The planted fault: the evidence on the centre is squared."""
    problem, completion = collapse(*arguments)
    twice = {name: np.sqrt(2) * getattr(problem, name) for name in ("rows", "targets")}
    return dataclasses.replace(problem, **twice), completion


def ranks(problem: dts.Problem, method: dts.Smc, seed: int, faulty: bool) -> dict[str, Any]:
    """Of the true value among the draws, for each test quantity."""
    with (
        mock.patch.object(choose, "collapse", counted_twice) if faulty else contextlib.nullcontext()
    ):
        posterior = dts.fit(problem.model, problem.history, method, seed)
    history = problem.history
    tried, slots = np.unique(history.actions, return_inverse=True)
    draws = posterior.sample(DRAWS, seed, tried).isel(chain=0)
    psi, centre, theta = (
        np.concatenate([true[None], draws[name].to_numpy()])
        for name, true in {
            "psi": problem.psi,
            "centre": problem.centre,
            "theta": problem.theta[tried],
        }.items()
    )
    scores = (theta[:, slots] * history.contexts).sum(2)
    quantities = {
        "log-likelihood": np.asarray(
            problem.model.reward.log_likelihood(scores, history.rewards)
        ).sum(1),
        "theta": theta[:, np.bincount(slots).argmax(), 0],
        "centre": centre[:, 0],
        "centre's length": np.linalg.norm(centre, axis=1),
        "centre's remoteness": (((centre - centre.mean(0)) / centre.std(0)) ** 2).sum(1),
        "psi's remoteness": (((psi - psi.mean(0)) / psi.std(0)) ** 2).sum((1, 2)),
    } | {f"psi_{level + 1}": psi[:, level, 0] for level in range(psi.shape[1])}
    ties = np.random.default_rng(seed).random(DRAWS + 1)
    found = {name: int(np.lexsort((ties, x)).argmin()) for name, x in quantities.items()}
    low, high = np.sort(centre[1:], axis=0)[[1, -2]]  # of 39 draws, these hold 90%
    return found | {"coverage": ((low < centre[0]) & (centre[0] < high)).mean()}


def one(setting: str, faulty: bool, seed: int) -> list[dict[str, Any]]:
    """One problem, with weights of its own."""
    actions, rounds = SIZES[setting]
    problem = dts.draw_problem(paper_model(setting, seed, actions, 20, 4, 60), rounds, seed)
    return [{"setting": setting, "faulty": faulty} | ranks(problem, CHEAP, seed, faulty)]


if __name__ == "__main__":
    counts = {False: PROBLEMS, True: FAULTY}
    found = spread(one, [(s, f, seed) for s in SIZES for f in counts for seed in range(counts[f])])
    rows = []
    for (setting, faulty), part in found.groupby(["setting", "faulty"]):
        table = part.drop(columns=["setting", "faulty", "coverage"])
        p_values = uniformity(table.to_numpy(), DRAWS, 0.05).p_values
        rows.append(
            {"setting": setting, "faulty": faulty, "problems": len(part)}
            | {"coverage": part["coverage"].mean(), "coverage_se": part["coverage"].sem()}
            | {"worst": table.columns[p_values.argmin()], "p_value": p_values.min()}
        )
    record("reference_calibration", rows)
