"""The time of a bandit round at K = 10⁴, d = 20, L = 4 and n = 5000, after compiling.

The two libraries come with `uv run --group benchmark`.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import pp_dts as dts
from pp_dts.model.problems import paper_prior
from validation import record
from validation.timing import quickest

ACTIONS, DIM, ROUNDS = 10_000, 20, 5000
FEW = 300  # rounds of the baseline, whose cost a round is constant
RNG = np.random.default_rng(0)
CONTEXTS, THETA = RNG.uniform(-1, 1, (ROUNDS, DIM)), RNG.normal(size=(ACTIONS, DIM))


class NumpyLinTS:
    """The baseline: a (K, d, d) covariance array, one matrix-vector product and K scalar draws."""

    def __init__(self) -> None:
        self.means, self.covariances = np.zeros_like(THETA), np.tile(np.eye(DIM), (ACTIONS, 1, 1))

    def select(self, x: np.ndarray) -> Any:
        """The best scalar draw."""
        if x.ndim == 1:
            means = self.means @ x
            variances = self.covariances.reshape(ACTIONS, -1) @ np.outer(x, x).ravel()
        else:
            means = np.einsum("ki,ki->k", self.means, x)
            variances = np.einsum("ki,ki->k", np.einsum("kij,kj->ki", self.covariances, x), x)
        return (means + np.sqrt(variances) * RNG.standard_normal(ACTIONS)).argmax()

    def update(self, x: np.ndarray, action: int, reward: float) -> None:
        """Sherman and Morrison's rank-one update."""
        spread = self.covariances[action] @ x
        gain = spread / (1 + x @ spread)
        self.means[action] += gain * (reward - x @ self.means[action])
        self.covariances[action] -= np.outer(gain, spread)


def loop(agent: Any, contexts: Any) -> None:
    """Select and update, from Python."""
    for context in contexts:
        action = agent.select(context)
        row = context if context.ndim == 1 else context[action]
        agent.update(row, action, row @ THETA[action])


def libraries() -> dict[str, Any]:
    """Each library's own linear Thompson sampling."""
    from bayesianbandits import Arm, ContextualAgent, NormalRegressor, ThompsonSampling
    from mabwiser.mab import MAB, LearningPolicy

    mab = MAB(list(range(ACTIONS)), LearningPolicy.LinTS())
    mab.fit([0], [0.0], CONTEXTS[:1])
    arms = [Arm(i, learner=NormalRegressor(alpha=1, beta=1)) for i in range(ACTIONS)]
    other = ContextualAgent(arms, ThompsonSampling())
    return {
        "mabwiser": SimpleNamespace(
            select=lambda x: mab.predict(x[None]),
            update=lambda x, action, reward: mab.partial_fit([action], [reward], x[None]),
        ),
        "bayesianbandits": SimpleNamespace(
            select=lambda x: other.pull(x[None])[0],
            update=lambda x, action, reward: other.update(x[None], np.array([reward])),
        ),
    }


def model_of(setting: str) -> dts.Model:
    """Section 5's."""
    prior = paper_prior(0, DIM, [20, 10, 5, 2], linear=setting[0] == "L")
    return dts.Model(prior, dts.Gaussian() if setting[1] == "L" else dts.Bernoulli(), ACTIONS)


def measure(contexts: str) -> list[dict[str, Any]]:
    """Everything in one context mode, against that mode's baseline."""
    shared, linear = contexts == "shared", model_of("LL")
    few = CONTEXTS[:FEW] if shared else [CONTEXTS[RNG.integers(100, size=ACTIONS)]] * FEW

    def simulation(model: dts.Model, policy: Any) -> tuple[Callable[[], Any], int]:
        world = dts.Environment(model, contexts, pool=100)
        return functools.partial(dts.simulate, world, [policy], ROUNDS, 1), ROUNDS

    exact = dts.policies.dts(linear)
    calls: dict[str, tuple[Callable[[], Any], int]] = {}
    calls["NumPy LinTS"] = functools.partial(loop, NumpyLinTS(), few), FEW
    calls["simulate dTS-LL"] = simulation(linear, exact)
    if shared:
        calls["Agent dTS-LL"] = lambda: loop(dts.Agent(linear), CONTEXTS), ROUNDS
        for setting in ("LN", "NL", "NN"):
            for method in ("paper", "auto"):
                model = model_of(setting)
                calls[f"simulate {setting} {method}"] = simulation(
                    model, dts.policies.dts(model, method)
                )
        calls |= {
            name: (functools.partial(loop, agent, few[:1]), 1)
            for name, agent in libraries().items()
        }
    else:  # as an outside policy, it is shown all K rows and cannot work on the pool
        outside = type(
            "Outside",
            (),
            {n: staticmethod(getattr(exact, n)) for n in ("init", "select", "update")},
        )
        calls["simulate dTS-LL, pool expanded"] = simulation(linear, outside())

    times = quickest({name: call for name, (call, _) in calls.items()}, repeats=4)
    each = {name: 1e3 * times[name] / rounds for name, (_, rounds) in calls.items()}
    return [
        {"contexts": contexts, "what": name, "ms": ms, "speed_up": each["NumPy LinTS"] / ms}
        for name, ms in each.items()
    ]


if __name__ == "__main__":
    record("speed_rounds", measure("shared") + measure("per-action"))
