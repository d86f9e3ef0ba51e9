"""Small problems of shared shapes, so that the tests compile little."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import pp_dts as dts
from pp_dts.model.problems import uniform_history, unit_gain_prior
from tests.oracles import sd

FAMILIES = {"L": dts.Gaussian(1.0), "N": dts.Bernoulli(), "P": dts.Poisson()}


def problem(setting, seed=0, rounds=60):
    """`setting` is the paper's suffix, such as "LN", with P for Poisson rewards."""
    prior = unit_gain_prior(seed, 3, 2, linear=setting[0] == "L")
    model = dts.Model(prior, FAMILIES[setting[1]], 6)
    return model, uniform_history(model, rounds, seed, tried=4)


def assert_close(truth, other, slack=0.0):
    """A reference's moments are the other posterior's, within its Monte Carlo error."""
    assert truth.converged
    noise = 4.5 / np.sqrt(min(truth.diagnostics["ess_bulk"], truth.diagnostics["ess_tail"]))
    assert np.abs((truth.mean() - other.mean()) / sd(other)).max() < noise + slack
    assert np.abs(sd(truth) / sd(other) - 1).max() < noise + slack


def two_modes():
    """ψ² is observed, and a slope makes its two roots unequal and moves the second feature."""
    prior = dts.DiffusionPrior([fold], [0.05, 1.0], dim=2)
    history = dts.History([[1.0, 0.0]] * 8, [0, 1] * 4, [2.0] * 8)
    return dts.Model(prior, dts.Gaussian(0.3), 3), history


def fold(psi):
    return jnp.array([psi[0] ** 2 + 0.3 * psi[0], psi[0] + 0.2 * psi[1]])


class Binomial(dts.RewardFamily):
    """A user's own family."""

    def __init__(self, trials):
        self.trials = trials

    def distribution(self, score):
        return dist.Binomial(self.trials, logits=score)


class Rare(dts.Bernoulli):
    """A built-in family with another distribution."""

    def distribution(self, score):
        return dist.Bernoulli(logits=score - 3)


def clicks(seed, rounds):
    """A log of six actions that differ in their intercepts, with sd 0.7, and the true θ."""
    rng = np.random.default_rng(seed)
    contexts = np.column_stack([np.ones(rounds), rng.normal(size=(rounds, 2))])
    actions = rng.integers(6, size=rounds)
    theta = np.column_stack([0.7 * rng.normal(size=6), np.tile([0.3, -0.3], (6, 1))])
    rewards = rng.logistic(size=rounds) < (contexts * theta[actions]).sum(1)
    return dts.History(contexts, actions, rewards), theta


def shop(rounds=900):
    """A uniform log with a number and a category, and its table of 12 items."""
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": [f"i{i}" for i in range(12)], "price": rng.normal(size=12)})
    items["kind"] = ["book", "toy"] * 6
    appeal = 2.0 * (items.kind == "toy") - items.price + 0.5 * rng.normal(size=12)
    chosen, country = rng.integers(12, size=rounds), rng.integers(3, size=rounds)
    frame = pd.DataFrame({"item": items.item.to_numpy()[chosen], "age": rng.normal(size=rounds)})
    mean = appeal.to_numpy()[chosen] + 0.5 * frame.age + np.array([0, 1, -1])[country]
    frame["country"] = np.array(["DE", "FR", "UK"])[country]
    return frame.assign(spend=mean + rng.normal(size=rounds), p=1 / 12), items
