"""The time of a decision: at K = 10⁴, d = 20, L = 4 and n = 5000, and at K = 10 and d = 3.

Each contender has a process of its own, so that its memory is its own. They take turns, so that a
slow spell of the machine falls on all alike.
"""

import functools
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import pp_dts as dts
from pp_dts.model.problems import unit_gain_prior
from validation import record
from validation.speed import rivals
from validation.speed.rivals import ACTIONS, DIM, RNG
from validation.speed.timing import peak_megabytes, seconds

TURNS = 5
MANY = 256  # decisions in a batch
SMALL = 10, 3  # K and d
STRETCH = 200  # small rounds that are timed together
Step = Callable[[], Any]


class Contender(NamedTuple):
    """`make` gives a function that makes some `decisions`, and is called `steps` times a turn."""

    make: Callable[[], Step]
    steps: int
    baseline: str
    decisions: int = 1
    warm_up: int = 3
    threads: int = 1  # of BLAS


def rounds(agent: Any, shared: bool = True, theta: Any = None, clicks: bool = False) -> Step:
    """Select and update, from Python."""
    theta = RNG.normal(size=(ACTIONS, DIM)) if theta is None else theta
    pool = RNG.uniform(-1, 1, (ACTIONS + 1000, DIM))

    def step() -> None:
        at = int(1000 * RNG.random())
        context = RNG.uniform(-1, 1, DIM) if shared else pool[at : at + ACTIONS]
        action = agent.select(context)
        row = context if shared else context[action]
        score = row @ theta[action]
        agent.update(row, action, float(score > RNG.logistic()) if clicks else score + RNG.normal())

    return step


def started(
    setting: str, logged: int = 5000, actions: int = ACTIONS, method: str = "auto"
) -> tuple[Any, np.ndarray]:
    """An agent on the paper's large problem, after a uniform log, and the true θ."""
    model = dts.paper_problem(setting, "large", 0, 0).model
    problem = dts.draw_problem(dts.Model(model.prior, model.reward, actions), logged)
    return dts.Agent(problem.model, method, history=problem.history), problem.theta


def ours(setting: str, shared: bool = True, **settings: Any) -> Step:
    """Its rounds."""
    agent, theta = started(setting, **settings)
    return rounds(agent, shared, theta, setting[1] == "N")


def each() -> Step:
    """Rounds where every action has its own draw from a chain of networks, after a uniform log."""
    model = dts.Model(unit_gain_prior(0, DIM, 4, False), dts.Gaussian(), ACTIONS, "each")
    problem = dts.draw_problem(model, 5000)
    return rounds(dts.Agent(model, history=problem.history), True, problem.theta)


def small(agent: Any, clicks: bool = False) -> Step:
    """A stretch of small rounds, whose contexts and noise are drawn beforehand."""
    theta = RNG.normal(size=SMALL)

    def step() -> None:
        contexts = RNG.uniform(-1, 1, (STRETCH, SMALL[1]))
        noises = RNG.logistic(size=STRETCH) if clicks else RNG.normal(size=STRETCH)
        for context, noise in zip(contexts, noises, strict=True):
            action = agent.select(context)
            score = context @ theta[action] + noise
            agent.update(context, action, float(score > 0) if clicks else score)

    return step


def ours_small(family: dts.RewardFamily) -> Step:
    """From no data."""
    model = dts.Model(unit_gain_prior(0, SMALL[1], 2, True), family, SMALL[0])
    return small(dts.Agent(model), isinstance(family, dts.Bernoulli))


def batches(agent: Any) -> Step:
    """Choices alone."""
    return lambda: agent.select_many(RNG.uniform(-1, 1, (MANY, DIM)))


ONE = "NumPy LinTS"
EACH = "NumPy LinTS, per-action"
FEW = "NumPy LinTS, K = 10"
CONTENDERS = {
    ONE: Contender(lambda: rounds(rivals.NumpyLinTS()), 50, ONE),
    "NumPy LinTS, two threads": Contender(lambda: rounds(rivals.NumpyLinTS()), 50, ONE, threads=2),
    "mabwiser": Contender(lambda: rounds(rivals.mabwiser()), 1, ONE, warm_up=1),
    "bayesianbandits": Contender(lambda: rounds(rivals.bayesianbandits()), 1, ONE, warm_up=1),
    "Agent LL": Contender(lambda: ours("LL"), 200, ONE),
    "Agent LL, K = 10⁶": Contender(lambda: ours("LL", actions=10**6), 200, ONE),
    "Agent LN": Contender(lambda: ours("LN"), 200, ONE),
    "Agent NL": Contender(lambda: ours("NL"), 200, ONE),
    "Agent NL, each": Contender(each, 200, ONE),
    "NumPy LinTS, batched": Contender(lambda: batches(rivals.NumpyLinTS()), 3, ONE, MANY),
    "Agent LL, batched": Contender(lambda: batches(started("LL")[0]), 10, ONE, MANY),
    EACH: Contender(lambda: rounds(rivals.NumpyLinTS(), False), 30, EACH),
    "Agent LL, per-action": Contender(lambda: ours("LL", False), 200, EACH),
    FEW: Contender(lambda: small(rivals.NumpyLinTS(*SMALL)), 5, FEW, STRETCH),
    "Agent LL, K = 10": Contender(lambda: ours_small(dts.Gaussian()), 5, FEW, STRETCH),
    "Agent LN, K = 10": Contender(lambda: ours_small(dts.Bernoulli()), 5, FEW, STRETCH),
}


@functools.cache
def ready(name: str) -> Step:
    """In its own process."""
    warnings.simplefilter("ignore", dts.AccuracyWarning)
    threadpool_limits(CONTENDERS[name].threads)
    step = CONTENDERS[name].make()
    for _ in range(CONTENDERS[name].warm_up):
        step()
    return step


def turn(name: str) -> list[float]:
    """The milliseconds of a decision, in each step."""
    step = ready(name)
    contender = CONTENDERS[name]
    return [1e3 * seconds(step) / contender.decisions for _ in range(contender.steps)]


def measure(names: list[str]) -> list[dict[str, Any]]:
    """A row for each."""
    pools = {name: ProcessPoolExecutor(1, get_context("spawn")) for name in names}
    turns = [
        {name: pools[name].submit(turn, name).result() for name in names} for _ in range(TURNS)
    ]
    times = {name: np.concatenate([each[name] for each in turns]) for name in names}
    return [
        {
            "what": name,
            "median_ms": np.median(ms),
            "mean_ms": ms.mean(),
            "worst_ms": ms.max(),
            "mean_speed_up": times[CONTENDERS[name].baseline].mean() / ms.mean(),
            "speed_up": np.median(times[CONTENDERS[name].baseline]) / np.median(ms),
            "mb": pools[name].submit(peak_megabytes).result(),
        }
        for name, ms in times.items()
    ]


if __name__ == "__main__":
    record("rounds", measure(list(CONTENDERS)))
