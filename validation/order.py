"""How far an agent lies from `fit` on 3,000 binary rewards, in any order, and what it costs."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np

import pp_dts as dts
from validation import record

ROWS, DIM = 3000, 3


class Kind(NamedTuple):
    """A log. With no `rate`, a click is the sign of the second feature."""

    actions: int
    rate: float | None


LOGS = {
    "30% clicks": Kind(3, 0.3),
    "0.1% clicks": Kind(3, 0.001),
    "separable": Kind(3, None),
    "30% clicks, K = 100": Kind(100, 0.3),
}
ORDERS = ("shuffled", "clicks last", "clicks first", "by action, clicks last")


def log_of(name: str, order: str) -> tuple[dts.Model, dts.History]:
    """A model with unit variances, and the same rows in each order."""
    rng, (count, rate) = np.random.default_rng(0), LOGS[name]
    contexts = np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, DIM - 1))])
    actions = rng.integers(count, size=ROWS)
    clicks = contexts[:, 1] > 0 if rate is None else rng.permutation(ROWS) < rate * ROWS
    keys = [np.arange(ROWS)], [clicks], [~clicks], [clicks, actions]
    at = np.lexsort(keys[ORDERS.index(order)])
    model = dts.Model(dts.DiffusionPrior([np.eye(DIM)], [1.0, 1.0]), dts.Bernoulli(), count)
    return model, dts.History(contexts[at], actions[at], clicks[at])


def error(posterior: dts.Posterior, fit: dts.Posterior) -> float:
    """The worst coordinate's, in the standard deviations of `fit`."""
    sd = np.sqrt(np.diagonal(fit.covariance(), 0, 1, 2))
    return float(np.abs((posterior.mean() - fit.mean()) / sd).max())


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
