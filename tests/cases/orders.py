"""Logs of 3,000 binary rewards, in orders that one pass of EP gets wrong."""

from typing import NamedTuple

import numpy as np

import pp_dts as dts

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
