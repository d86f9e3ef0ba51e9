"""An agent's own posterior, and that of `fit`, judged on histories that the agent chose itself."""

import warnings
from typing import Any

import numpy as np

import pp_dts as dts
from pp_dts.model.problems import SETTINGS
from tests.cases.choices import chosen_by
from validation import record, spread
from validation.posteriors.truth import rows_of

PROBLEMS = {"small": 3, "large": 1}
ROUNDS, POOL = 1000, 100
LEFT_OUT = "large", "NL"  # whose reference has not converged on such a history


def own_history(problem: dts.Problem, rounds: int, seed: int) -> tuple[dts.Agent, dts.History]:
    """Play with one context for each action, drawn from a pool."""
    rng, agent, rows = np.random.default_rng(seed), dts.Agent(problem.model, seed=seed), []
    pool = rng.uniform(-1, 1, (POOL, problem.model.prior.dim))
    binary = isinstance(problem.model.reward, dts.Bernoulli)
    for _ in range(rounds):
        contexts = pool[rng.integers(POOL, size=len(problem.theta))]
        action = int(agent.select(contexts))
        score = contexts[action] @ problem.theta[action]
        rows.append(
            (
                contexts[action].copy(),
                action,
                float(rng.logistic() < score) if binary else rng.normal(score),
            )
        )
        agent.update(*rows[-1])
    return agent, dts.History(*zip(*rows, strict=True))


def judge(size: str, setting: str, seed: int) -> list[dict[str, Any]]:
    """The agent's row is the posterior behind its next choice, and says whether it ever warned."""
    problem = dts.paper_problem(setting, size, seed, rounds=0)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", dts.AccuracyWarning)
        agent, history = own_history(problem, ROUNDS, seed)
        posterior = agent.posterior
    methods: dict[str, Any] = {
        "agent": lambda model, history, draws, seed: posterior.sample(draws, seed),
        "fast": "fast",
    }
    rows = rows_of(comparison := dts.compare(problem.model, history, methods, seed))
    truth = comparison.truth["centre"].stack(all=["chain", "draw"]).to_numpy()
    rows[0]["choice_error"] = np.abs(
        (chosen_by(agent).mean(0) - truth.mean(1)) / truth.std(1)
    ).mean()
    warned = any(one.category is dts.AccuracyWarning for one in said)
    rows[0] |= {"ran": str(posterior.method), "warned": warned}
    return [{"size": size, "setting": setting, "seed": seed} | row for row in rows]


if __name__ == "__main__":
    plan = [
        (size, setting, seed)
        for size, count in PROBLEMS.items()
        for setting in SETTINGS[1:]  # in LL an agent is exact, as the tests show
        for seed in range(count)
        if (size, setting) != LEFT_OUT
    ]
    record("own_histories", spread(judge, plan))
