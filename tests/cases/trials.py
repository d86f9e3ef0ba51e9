"""Simulated logs for `evaluate`, each with a policy whose true value is known."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

import pp_dts as dts

ACTIONS = 5
THETA = np.random.default_rng(0).normal(0, 0.5, (ACTIONS, 3))


class Trial(NamedTuple):
    """A log, a policy to judge on it, and both policies' true mean rewards in its rounds."""

    frame: pd.DataFrame
    policy: Any
    value: float
    logged: float
    options: dict[str, Any] | None = None  # of `evaluate`


class Kind(NamedTuple):
    """A way to make logs with two features, for a softmax policy that is better than theirs."""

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


def simulated(kind: Kind, seed: int) -> Trial:
    """A log of this kind."""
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
    frame = pd.DataFrame(columns | {"r": rewards[own], "p": logging[own]})
    return Trial(frame, policy, value_of(policy, means), value_of(logging, means))


def read(frame: pd.DataFrame) -> dts.Log:
    """The log of a scenario, with whichever of the optional columns it has."""
    roles: dict[str, Any] = {role: role for role in ("unit", "weight") if role in frame}
    context = [name for name in ("u", "v") if name in frame]
    return dts.read_log(frame, action="a", reward="r", context=context, propensity="p", **roles)


def value_of(policy: np.ndarray, means: np.ndarray) -> float:
    """A policy's mean reward, from the probabilities and the mean rewards, each (n, K)."""
    return float((policy * means).sum(1).mean())


def gaussian(rng: Generator, means: np.ndarray) -> np.ndarray:
    """Rewards with noise of standard deviation 1."""
    return means + rng.normal(size=len(means))


def clicks(rng: Generator, means: np.ndarray) -> np.ndarray:
    """Rewards of 0 or 1."""
    return 1.0 * (rng.random(len(means)) < means)


def lognormal(rng: Generator, means: np.ndarray) -> np.ndarray:
    """Rewards with a heavy upper tail, as revenue has."""
    return means * rng.lognormal(-0.5, 1.0, len(means))


def played(
    rng: Generator, rows: int, means: Any, policy: Any, logging: Any = None, noise: Any = gaussian
) -> Trial:
    """A log by a policy that does not adapt, by default the uniform one. Tables broadcast."""
    shape = rows, np.shape(means)[-1]
    logging = 1 / shape[1] if logging is None else logging
    means, policy, logging = (np.broadcast_to(each, shape) for each in (means, policy, logging))
    actions = (logging.cumsum(1) > rng.random((rows, 1))).argmax(1)
    own = np.arange(rows), actions
    frame = pd.DataFrame({"a": actions, "r": noise(rng, means[own]), "p": logging[own]})
    return Trial(frame, policy, value_of(policy, means), value_of(logging, means))


def blind_in_some_contexts(rng: Generator) -> Trial:
    """In a tenth of the rounds the logging policy shuns a bad action, and the new one does not."""
    feature = rng.normal(size=5000)
    shunned = feature[:, None] > 1.28
    means = np.where(shunned, [1, 1.2, -3], [1, 1.2, 1.1])
    logging = np.where(shunned, [0.49995, 0.49995, 1e-4], 1 / 3)
    trial = played(rng, 5000, means, np.where(shunned, [0, 0.5, 0.5], [0, 1, 0]), logging)
    return trial._replace(frame=trial.frame.assign(u=feature))


def by_user(rng: Generator, sizes: np.ndarray, lift: float = 0.0) -> Trial:
    """Users differ in how often they click, and each always gets the same of two actions."""
    user = np.repeat(np.arange(len(sizes)), sizes)
    actions, rates = rng.integers(2, size=len(sizes))[user], rng.beta(1, 5, len(sizes))[user]
    rewards = clicks(rng, rates + lift * actions * (1 - rates))
    frame = pd.DataFrame({"a": actions, "r": rewards, "p": 0.5, "unit": user})
    return Trial(frame, np.tile([0, 1], (len(user), 1)), (1 + 5 * lift) / 6, (1 + 2.5 * lift) / 6)


def split_test(
    rng: Generator,
    sizes: np.ndarray,
    means: np.ndarray,
    mean: float,
    split: float,
    lift: float = 0.0,
    noise: Any = clicks,
) -> Trial:
    """The share `split` of the users always get the policy's action, which earns `lift` more.

    Each user has one of `sizes` and of `means`, and those are drawn to average `mean`.
    """
    user = np.repeat(np.arange(len(sizes)), sizes)
    second = (rng.random(len(sizes)) < split)[user]
    rewards = noise(rng, means[user] + lift * second)
    propensities = np.where(second, split, 1 - split)
    frame = pd.DataFrame({"a": 1 * second, "r": rewards, "p": propensities, "unit": user})
    return Trial(frame, np.tile([0, 1], (len(user), 1)), mean + lift, mean + split * lift)


def heavy_clickers(rng: Generator, split: float, lift: float = 0.0, heavy: float = 0.02) -> Trial:
    """Of 200 users with 40 rows each, the share `heavy` click 90% of the time, and the rest 3%."""
    rates = np.where(rng.random(200) < heavy, 0.9, 0.03)
    return split_test(rng, np.full(200, 40), rates, 0.03 + 0.87 * heavy, split, lift)


def heavy_spenders(rng: Generator, split: float, lift: float = 0.0) -> Trial:
    """Each of 300 users buys a Poisson number of items in 20 rounds, at a lognormal rate."""
    means = rng.lognormal(-(1.5**2) / 2, 1.5, 300)
    return split_test(rng, np.full(300, 20), means, 1.0, split, lift, Generator.poisson)


def heavy_visitors(
    rng: Generator, count: int, held: float, split: float = 0.5, lift: float = 0.0
) -> Trial:
    """Of 300 users, `count` hold the share `held` of the rows, and the rest have 10 each."""
    sizes = np.full(300, 10)
    sizes[:count] = round(sizes[count:].sum() * held / (1 - held) / count)
    return split_test(rng, sizes, rng.beta(1, 5, 300), 1 / 6, split, lift)


def never_logged(rng: Generator) -> Trial:
    """The propensities vary, and the policy gives 3% to a ruinous action that they leave out."""
    first = rng.uniform(0.3, 0.7, 4000)
    logging = np.column_stack([first, 1 - first, np.zeros(4000)])
    return played(rng, 4000, [1, 0, -50], [0.97, 0, 0.03], logging)


def thompson(rng: Generator, noise: Any, mean: float, sd: float, rows: int = 2000) -> Trial:
    """Two equal actions, logged by Gaussian Thompson sampling. The policy takes the first."""
    rewards, draws = noise(rng, np.full(rows, mean)), rng.random(rows)
    counts, sums, actions, propensities = [1, 1], [0.0, 0.0], [], []
    for error, draw in zip(((rewards - mean) / sd).tolist(), draws.tolist(), strict=True):
        gap = (sums[1] / counts[1] - sums[0] / counts[0]) / math.sqrt(1 / counts[0] + 1 / counts[1])
        second = math.erfc(-gap / math.sqrt(2)) / 2
        actions.append(action := int(draw < second))
        propensities.append(second if action else 1 - second)
        counts[action] += 1
        sums[action] += error
    frame = pd.DataFrame({"a": actions, "r": rewards, "p": propensities})
    return Trial(frame, np.tile([1, 0], (rows, 1)), mean, mean)


def rounded(rng: Generator) -> Trial:
    """The logging policy itself, in four decimals."""
    trial = played(rng, 4000, [100, 100.5, 101], 1 / 3)
    return trial._replace(policy=np.full((4000, 3), 0.3333))


def many_actions(rng: Generator) -> Trial:
    """A deterministic policy among 50 actions, on a log that is sorted by reward."""
    best = np.eye(50)[rng.integers(50, size=6000)]
    trial = played(rng, 6000, 0.2 * best, best)
    order = np.argsort(trial.frame.r.to_numpy())
    return trial._replace(frame=trial.frame.iloc[order], policy=best[order])


def weighted(rng: Generator) -> Trial:
    """Each row is a click rate over its own number of impressions."""
    shown = np.ceil(rng.lognormal(3, 1, 2000)).astype(int)
    means, policy = [0.05, 0.05, 0.055], [0, 0, 1]
    trial = played(rng, 2000, means, policy, noise=lambda rng, p: rng.binomial(shown, p) / shown)
    return trial._replace(frame=trial.frame.assign(weight=shown))


def new_agent(actions: int, history: dts.History | None = None) -> dts.Agent:
    """An agent with no features."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [0.1, 1.0]), dts.Gaussian(), actions)
    return dts.Agent(model, history=history)


def not_always_eligible(rng: Generator) -> Trial:
    """The best action, which an agent has learned to be so, is on offer in 60% of the rounds."""
    means, eligible = np.array([0, 0, 0, 0.2]), np.arange(4) < 3 + (rng.random((2000, 1)) < 0.6)
    taught = dts.History(np.ones((4, 1)), np.arange(4), means, np.full(4, 10**4))
    policy = np.where(eligible[:, 3:], [0, 0, 0, 1], [1 / 3, 1 / 3, 1 / 3, 0])
    trial = played(rng, 2000, means, policy, eligible / eligible.sum(1, keepdims=True))
    return trial._replace(policy=new_agent(4, taught), options={"eligible": eligible})


def replayed(rng: Generator) -> Trial:
    """An agent learns which of 10 actions pays. The truth is a run of its own, of 200 rounds."""
    means, agent = np.eye(10)[9], new_agent(10)
    live, earned = dts.Agent(agent.model, seed=int(rng.integers(2**31))), []
    for noise in rng.normal(size=200):
        earned.append(means[action := live.select(np.ones(1))])
        live.update(np.ones(1), action, means[action] + noise)
    options = {"replay": True, "predictions": np.zeros((2000, 10))}
    trial = played(rng, 2000, means, 0.1)
    return trial._replace(policy=agent, value=float(np.mean(earned)), options=options)


# Where the logging is uniform and there is a gain, it is about two standard errors, so that a loss
# of power would show.
OTHERS: dict[str, Callable[[Generator], Trial]] = {
    "A bad action is almost never logged": lambda rng: played(
        rng, 5000, [1, 1.2, -3], [0, 0.95, 0.05], [0.49995, 0.49995, 1e-4]
    ),
    "The same, in a tenth of the contexts": blind_in_some_contexts,
    "A bad action is never logged": never_logged,
    "Equal actions, Thompson sampling": lambda rng: thompson(rng, gaussian, 0.0, 1.0),
    "Equal actions, Thompson sampling, 10% clicks": lambda rng: thompson(rng, clicks, 0.1, 0.3),
    "Equal actions, uniform logging": lambda rng: played(rng, 2000, [0, 0, 0, 0], [0, 0, 0, 1]),
    "The logging policy, rounded": rounded,
    "Equal actions, assigned to 300 users": lambda rng: by_user(rng, np.full(300, 20)),
    "Equal actions, assigned to 24 users": lambda rng: by_user(rng, np.full(24, 100)),
    "Equal actions, assigned to very unequal users": lambda rng: by_user(
        rng, np.ceil(rng.lognormal(1.5, 1.5, 300)).astype(int)
    ),
    "Equal actions, heavy clickers, even split": lambda rng: heavy_clickers(rng, 0.5),
    "Equal actions, heavy clickers, 20% split": lambda rng: heavy_clickers(rng, 0.2),
    "Equal actions, heavy spenders, even split": lambda rng: heavy_spenders(rng, 0.5),
    "Equal actions, heavy spenders, 20% split": lambda rng: heavy_spenders(rng, 0.2),
    "Equal actions, 5 users hold half the rows": lambda rng: heavy_visitors(rng, 5, 0.5),
    "Equal actions, 5 users hold a fifth": lambda rng: heavy_visitors(rng, 5, 0.2),
    "A gain, heavy clickers, even split": lambda rng: heavy_clickers(rng, 0.5, 0.05),
    "A gain, heavy clickers, 20% split": lambda rng: heavy_clickers(rng, 0.2, 0.05),
    "A gain, 5 users hold a fifth": lambda rng: heavy_visitors(rng, 5, 0.2, lift=0.15),
    "A gain, assigned to 300 users": lambda rng: by_user(rng, np.full(300, 20), 0.05),
    "A small gain": lambda rng: played(rng, 2000, [0, 0, 0, 0.125], [0, 0, 0, 1]),
    "A gain in 1% clicks": lambda rng: played(
        rng, 10_000, [0.01, 0.01, 0.015], [0, 0, 1], noise=clicks
    ),
    "A loss in heavy-tailed revenue": lambda rng: played(
        rng, 6000, [1, 1, 0.92], [0, 0, 1], noise=lognormal
    ),
    "50 actions, sorted by reward": many_actions,
    "Click rates with weights": weighted,
    "An action is not always eligible": not_always_eligible,
    "Replay": replayed,
}


def trial_of(name: str, seed: int) -> Trial:
    """One log of a scenario."""
    if name in KINDS:
        return simulated(KINDS[name], seed)
    return OTHERS[name](np.random.default_rng([seed, 2]))
