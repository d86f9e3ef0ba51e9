"""How long an agent makes its caller wait, where rare clicks give EP a doubt."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pp_dts as dts
from validation import record

USER = {"age": 40, "kind": "a"}


def users(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Raw contexts. Those of the kind "bot" never click."""
    kinds = rng.choice(["a", "b", "bot"], count)
    return pd.DataFrame({"age": rng.normal(40, 10, count), "kind": kinds})


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """A call's result, and its seconds of processor time."""
    started = time.process_time()
    return call(), time.process_time() - started


def from_a_log(folder: Path) -> dict[str, float]:
    """The times of an agent of three actions that starts from 20,000 rows."""
    rng = np.random.default_rng(0)
    rows = users(rng, 20_000).assign(arm=rng.integers(3, size=20_000))
    rows["click"] = (rng.random(len(rows)) < 0.03) & (rows["kind"] != "bot")
    log = dts.read_log(
        rows, action="arm", reward="click", context=["age", "kind"], categorical=["kind"]
    )
    model = dts.empirical_bayes(log, dts.Bernoulli()).model
    agent, build = timed(lambda: dts.Agent(model, history=log))
    agent.save(folder / "agent")
    load = timed(lambda: dts.Agent.load(folder / "agent").select(USER))[1]
    first = timed(lambda: agent.predict(USER))[1]
    agent.update(USER, 0, 0)
    return {
        "Build an agent from the log": build,
        "Load it and choose": load,
        "Its first predict": first,
        "A predict after one more row": timed(lambda: agent.predict(USER))[1],
    }


def from_nothing(explore: str) -> float:
    """The time of the first 4,000 rounds of `Agent.start`."""
    rng = np.random.default_rng(0)
    rows = users(rng, 4000)
    effects = rng.normal(0, 0.5, (50, 2))
    agent = dts.Agent.start(50, dts.Bernoulli(), rows[:300], explore=explore)

    def play() -> None:
        for user in rows.to_dict("records"):
            action = int(agent.select(user))
            score = effects[action] @ [1, (user["age"] - 40) / 10] - 3
            agent.update(user, action, float(user["kind"] != "bot" and rng.logistic() < score))

    return timed(play)[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = from_a_log(Path(scratch))
    for rule in ("optimistic", "thompson"):
        found[f"4,000 rounds from nothing, {rule}"] = from_nothing(rule)
    record("waits", [{"work": work, "seconds": seconds} for work, seconds in found.items()])
