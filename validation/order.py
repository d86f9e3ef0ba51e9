"""How far an agent lies from `fit` on 3,000 binary rewards, in any order, and what it costs."""

import time
import warnings
from typing import Any

import numpy as np

import pp_dts as dts
from tests.cases.orders import LOGS, ORDERS, error, log_of
from validation import record


def measure(name: str, order: str) -> dict[str, Any]:
    """Each way of giving the log, and the times of single updates."""
    model, history = log_of(name, order)
    fit, agent, times = (
        dts.fit(model, history, "fast"),
        dts.Agent(model, "fast"),
        [time.perf_counter()],
    )
    for row in zip(history.contexts, history.actions, history.rewards, strict=True):
        agent.update(*row)
        times.append(time.perf_counter())
    each = 1e3 * np.diff(times)
    return {
        "log": name,
        "order": order,
        "one_pass": error(dts.fit(model, history, dts.Method(single_pass=True)), fit),
        "as_history": error(dts.Agent(model, "fast", history=history).posterior, fit),
        "row_by_row": error(agent.posterior, fit),
        "mean_ms": each.mean(),
        "median_ms": np.median(each),
        "worst_ms": each.max(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", dts.AccuracyWarning)  # of EP itself, on the way
    record("order", [measure(name, order) for name in LOGS for order in ORDERS])
