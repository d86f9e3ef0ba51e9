"""How often the 95% intervals of `evaluate` cover the true value, on simulated logs."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import pp_dts as dts
from validation import record, spread

ACTIONS, LOGS = 5, 500
THETA = np.random.default_rng(0).normal(0, 0.5, (ACTIONS, 3))


class Kind(NamedTuple):
    """A way to make logs."""

    rows: int = 2000
    log_odds: float | None = None  # of a click, roughly; without it rewards are Gaussian
    bias: float = 1.0  # how far the logging policy is from uniform
    adaptive: bool = False  # whether it follows the rewards so far


KINDS = {
    "Gaussian, uniform logging": Kind(bias=0.0),
    "Gaussian": Kind(),
    "Gaussian, lopsided logging": Kind(bias=2.5),
    "30% clicks": Kind(log_odds=-1.0),
    "30% clicks, adaptive logging": Kind(log_odds=-1.0, adaptive=True),
    "1% clicks": Kind(10_000, -5.0),
    "0.3% clicks": Kind(5000, -6.2),
}


def rounds(kind: Kind, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Contexts, each action's mean reward, and the new policy's probabilities."""
    contexts = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    scores = contexts @ THETA.T
    means = scores if kind.log_odds is None else special.expit(scores + kind.log_odds)
    return contexts, means, special.softmax(2 * scores, axis=1)


def simulated(kind: Kind, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A log, and the new policy's probabilities on it."""
    rng = np.random.default_rng([seed, 1])
    contexts, means, policy = rounds(kind, kind.rows, rng)
    noise = rng.normal(size=means.shape) if kind.log_odds is None else rng.random(means.shape)
    rewards = means + noise if kind.log_odds is None else 1.0 * (noise < means)
    logging = special.softmax(kind.bias * contexts @ np.roll(THETA, 1, 0).T, axis=1)
    actions, wins, plays = np.zeros(kind.rows, int), np.ones(ACTIONS), np.ones(ACTIONS)
    for rows in np.array_split(np.arange(kind.rows), 40):
        if kind.adaptive:
            logging[rows] = 0.2 / ACTIONS + 0.8 * (np.arange(ACTIONS) == (wins / plays).argmax())
        actions[rows] = (logging[rows].cumsum(1) > rng.random((len(rows), 1))).argmax(1)
        wins += np.bincount(actions[rows], rewards[rows, actions[rows]], ACTIONS)
        plays += np.bincount(actions[rows], minlength=ACTIONS)
    own = np.arange(kind.rows), actions
    columns = {"u": contexts[:, 1], "v": contexts[:, 2], "a": actions}
    return pd.DataFrame(columns | {"r": rewards[own], "p": logging[own]}), policy


def read(frame: pd.DataFrame) -> dts.Log:
    """The log of `simulated`."""
    return dts.read_log(frame, action="a", reward="r", context=["u", "v"], propensity="p")


def true_value(kind: Kind) -> float:
    """The new policy's, to about 3% of an estimate's standard error."""
    _, means, policy = rounds(kind, 10**6, np.random.default_rng(0))
    return (means * policy).sum(1).mean()


def coverage(name: str, logs: int = LOGS) -> list[dict[str, Any]]:
    """Each estimator's, beside that of value ± 1.96 standard errors."""
    truth, results = true_value(KINDS[name]), []
    with warnings.catch_warnings(action="ignore", category=dts.AccuracyWarning):
        for seed in range(logs):
            frame, policy = simulated(KINDS[name], seed)
            results.append(dts.evaluate(policy, read(frame)))
    rows, said = [], [" ".join(result.doubts) for result in results]
    for estimator in ("ips", "snips", "dr"):
        value, error, low, high = np.transpose([r.table.loc[estimator] for r in results])
        rows.append(
            {
                "logs": name,
                "estimator": estimator,
                "coverage": ((low <= truth) & (truth <= high)).mean(),
                "symmetric": (np.abs(value - truth) <= 1.96 * error).mean(),
                "rmse": np.sqrt(((value - truth) ** 2).mean()),
                "cannot_tell": np.mean(["cannot tell" in doubt for doubt in said]),
                "false_alarms": np.mean(["propensities are wrong" in doubt for doubt in said]),
            }
        )
    return rows


if __name__ == "__main__":
    record("evaluation", spread(coverage, [(name,) for name in KINDS]))
