"""Small worlds that break the model as real ones do, and an agent's life in one.

A world has 2 to 10 actions and, half of the time, a context. Each action's expected reward is
in the model's reach, so that `predict` has a truth to cover. What differs is all the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pp_dts as dts

Generator = np.random.Generator


class World(NamedTuple):
    """`means` gives every action's expected reward in some contexts, and `noise` their sds."""

    family: dts.RewardFamily
    actions: int
    contexts: Callable[[int], pd.DataFrame]
    means: Callable[[pd.DataFrame], np.ndarray]  # (n, K)
    noise: Callable[[np.ndarray], np.ndarray]  # from the means, (n, K)
    pay: Callable[[np.ndarray, np.ndarray], np.ndarray]  # from n actions and their means
    weight: float = 1.0  # of a round
    late: int = 0  # how many of the last actions come only after a quarter of the rounds
    mistyped: float = 0.0  # the share of rounds whose age the agent is told wrongly
    wild_reward: bool = False  # whether one reward is told wrongly


def _base(rng: Generator, family: dts.RewardFamily, link: Callable, level: float, spread: float):
    """A world but for its noise. Scores lie about a `level`, and differ by about `spread`."""
    count = int(rng.integers(2, 11))
    intercepts = level + spread * rng.uniform(-1.7, 1.7, count)
    slopes = spread * rng.uniform(-0.5, 0.5, count)
    has_context = rng.random() < 0.5

    def contexts(n: int) -> pd.DataFrame:
        return pd.DataFrame({"age": rng.uniform(18, 70, n)} if has_context else {}, range(n))

    def means(rows: pd.DataFrame) -> np.ndarray:
        age = rows["age"].to_numpy() if has_context else np.full(len(rows), 44.0)
        return link(intercepts + np.outer((age - 44) / 26, slopes))

    def pay(actions: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return rng.normal(mean)

    return World(family, count, contexts, means, np.ones_like, pay)


def plain(rng: Generator) -> World:
    """The model is right."""
    return _base(rng, dts.Gaussian(), np.asarray, 0.0, 0.3)


def mostly_zero(rng: Generator) -> World:
    """One visitor in 10 to 100 buys, for a lognormal amount."""
    world = _base(rng, dts.Gaussian(), np.asarray, 1.0, 0.35)
    rates = 10 ** rng.uniform(-2, -1) * np.exp(rng.normal(0, 0.4, world.actions))

    def pay(actions: np.ndarray, mean: np.ndarray) -> np.ndarray:
        amount = mean / rates[actions] * rng.lognormal(-0.5, 1.0, len(mean))
        return amount * (rng.random(len(mean)) < rates[actions])

    return world._replace(pay=pay, noise=lambda means: means * np.sqrt(np.e / rates - 1))


def lognormal(rng: Generator) -> World:
    """Everyone spends, and the log of that has an sd of 1 to 2."""
    world = _base(rng, dts.Gaussian(), np.asarray, 10.0, 3.5)
    sd = rng.uniform(1, 2)
    return world._replace(
        pay=lambda _, mean: mean * rng.lognormal(-(sd**2) / 2, sd, len(mean)),
        noise=lambda means: means * np.sqrt(np.expm1(sd**2)),
    )


def _jackpot(rng: Generator, everyday: float) -> World:
    """The best action pays three times what the others do, all in 4 to 10% of its rounds."""
    world = _base(rng, dts.Gaussian(), np.asarray, 1.0, 0.1)
    rate = rng.uniform(0.04, 0.1)
    is_best = np.arange(world.actions) == rng.integers(world.actions)

    def pay(actions: np.ndarray, mean: np.ndarray) -> np.ndarray:
        noise = rng.normal(size=len(mean))
        won = mean / rate * (rng.random(len(mean)) < rate)
        return np.where(is_best[actions], won + everyday * noise, mean + 0.1 * noise)

    return world._replace(
        means=lambda rows: world.means(rows) * np.where(is_best, 3, 1),
        noise=lambda means: np.where(is_best, means * np.sqrt(1 / rate - 1), 0.1),
        pay=pay,
    )


def jackpot(rng: Generator) -> World:
    """In its other rounds, the best action pays nothing."""
    return _jackpot(rng, 0.0)


def hidden_jackpot(rng: Generator) -> World:
    """In its other rounds it has the same noise as the rest, so nothing gives it away."""
    return _jackpot(rng, 0.1)


def bursty_counts(rng: Generator) -> World:
    """Negative binomial, of shape 0.1 to 1 and means from about 0.3 to 30."""
    world = _base(rng, dts.Poisson(), np.exp, rng.uniform(-1, 3), 0.4)
    shape = 10 ** rng.uniform(-1, 0)
    return world._replace(
        pay=lambda _, mean: rng.poisson(rng.gamma(shape, mean / shape)),
        noise=lambda means: np.sqrt(means + means**2 / shape),
    )


def bursty_rates(rng: Generator) -> World:
    """A round is 200 impressions, whose click rate has a beta distribution."""
    world = _base(rng, dts.Bernoulli(), expit, -3.0, 0.2)
    size = rng.uniform(10, 50)
    return world._replace(
        pay=lambda _, mean: rng.binomial(200, rng.beta(size * mean, size * (1 - mean))) / 200,
        noise=lambda means: np.sqrt(means * (1 - means) / 200 * (200 + size) / (1 + size)),
        weight=200.0,
    )


def unequal_noise(rng: Generator) -> World:
    """Gaussian, with sds from 0.1 to 10."""
    world = _base(rng, dts.Gaussian(), np.asarray, 0.0, 0.7)
    sds = 10 ** rng.uniform(-1, 1, world.actions)
    return world._replace(
        pay=lambda actions, mean: rng.normal(mean, sds[actions]),
        noise=lambda means: sds + 0 * means,
    )


def _clicks(rng: Generator, world: World) -> World:
    return world._replace(
        pay=lambda _, mean: (rng.random(len(mean)) < mean) * 1.0,
        noise=lambda means: np.sqrt(means * (1 - means)),
    )


def late_actions(rng: Generator) -> World:
    """Clicks. The first actions are all alike, and two that come later are better and worse."""
    world = _base(rng, dts.Bernoulli(), np.asarray, rng.uniform(-3, -1), 0.0)

    def means(rows: pd.DataFrame) -> np.ndarray:
        scores = world.means(rows)
        return expit(np.column_stack([scores, scores[:, 0] + 0.7, scores[:, 0] - 0.7]))

    return _clicks(rng, world._replace(actions=world.actions + 2, means=means, late=2))


def useless_features(rng: Generator) -> World:
    """Clicks, with 10 more numbers and a category of 12 levels, none of which says anything."""
    world = _base(rng, dts.Bernoulli(), expit, -1.5, 0.4)

    def contexts(n: int) -> pd.DataFrame:
        more = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
        return world.contexts(n).join(more).assign(town=rng.choice(list("abcdefghijkl"), n))

    return _clicks(rng, world._replace(contexts=contexts))


def wild_values(rng: Generator) -> World:
    """The best action depends on age. Some ages are dates, and one reward is a million."""
    world = plain(rng)
    slopes = rng.uniform(-1, 1, world.actions)
    intercepts = world.means(world.contexts(1))[0]
    return world._replace(
        contexts=lambda n: pd.DataFrame({"age": rng.uniform(18, 70, n)}),
        means=lambda rows: intercepts + np.outer((rows["age"] - 44) / 26, slopes),
        mistyped=10 ** rng.uniform(-3, -2),
        wild_reward=True,
    )


KINDS = {
    kind.__name__.replace("_", " "): kind
    for kind in (
        plain,
        mostly_zero,
        lognormal,
        jackpot,
        hidden_jackpot,
        bursty_counts,
        bursty_rates,
        unequal_noise,
        late_actions,
        useless_features,
        wild_values,
    )
}
CLEARLY = 0.05  # worse, in the sds of a reward; about 3,000 rounds of each action would show it


def live(kind: str, seed: int, rounds: int = 20_000) -> dict[str, float]:
    """`Agent.start` as it comes. Its rewards arrive in batches of a twentieth of those so far.

    It is `locked` if most of its last tenth of choices are clearly worse than the best. Its
    intervals are judged on every action in 20 new contexts, after a tenth of the rounds and after
    them all. `regret` is a share of that of choosing at random.
    """
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    world = KINDS[kind](rng)
    present = world.actions - world.late

    def told(rows: pd.DataFrame) -> pd.DataFrame:
        wrong = rng.random(len(rows)) < world.mistyped
        return rows.assign(age=rows["age"].mask(wrong, 19850612.0)) if wrong.any() else rows

    def covered() -> float:
        rows = world.contexts(20)
        truth = world.means(rows)[:, :present].ravel()
        found = agent.predict_many(rows)
        return float(((found["low"] <= truth) & (truth <= found["high"])).mean())

    examples = told(world.contexts(200))
    agent = dts.Agent.start(present, world.family, None if examples.empty else examples, seed)
    wild_round = rng.integers(100, rounds // 2) if world.wild_reward else -1
    found = {}
    worse = []
    regrets = np.zeros(2)
    while (done := agent.rounds) < rounds:
        if done >= rounds // 10 and not found:
            found["covered_early"] = covered()
        if done >= rounds // 4 and present < world.actions:
            agent.add_actions(range(present, world.actions))
            present = world.actions
        rows = world.contexts(min(1 + done // 20, rounds - done))
        each = np.arange(len(rows))
        given = told(rows)
        chosen = np.array(agent.select_many(given))
        means = world.means(rows)
        rewards = world.pay(chosen, means[each, chosen])
        rewards = np.where(done + each == wild_round, 1e6, rewards)
        agent.update(given, chosen, rewards, world.weight)

        best = means[:, :present].argmax(1)
        gaps = means[each, best][:, None] - means[:, :present]
        noise = world.noise(means)
        worse += list(gaps[each, chosen] > CLEARLY * (noise[each, best] + noise[each, chosen]) / 2)
        regrets += gaps[each, chosen].sum(), gaps.mean(1).sum()
    locked = np.mean(worse[-rounds // 10 :]) > 0.5
    return found | {
        "covered": covered(),
        "locked": float(locked),
        "regret": regrets[0] / regrets[1],
    }
