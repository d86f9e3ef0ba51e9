"""A prior with four modes, and the posterior of its groups by plain importance sampling."""

import functools

import jax.numpy as jnp
import numpy as np
from scipy import special

import pp_dts as dts

LABELS = ["a", "b", "c", "d", "e"]
GROUPS = ["x", 7, "x", "z", 7]
LINEAR = dts.DiffusionPrior([dts.Affine([[1, 0.5], [0, 1]], [0.3, -0.2])], [0.3, 1.0])


def corners(psi):
    return 1.5 * jnp.tanh(3 * psi)


@functools.cache
def modes():
    return dts.DiffusionPrior([corners], [0.1, 1.0], dim=2)


def history(model, rounds=24, seed=0):
    """Only the first three actions have data."""
    return dts.draw_problem(model, rounds, seed, tried=3).history


def truth(model, data, draws=400_000):
    """Each action's posterior mean and sd, (K, d), and the log evidence, under `modes`."""
    rng, actions = np.random.default_rng(0), list(model.actions)
    groups = actions if model.groups == "each" else model.groups
    moments, log_evidence = {}, 0.0
    for group in dict.fromkeys(groups):
        centre, logs = 1.5 * np.tanh(3 * rng.normal(size=(draws, 2))), np.zeros(draws)
        members = [action for action, own in zip(actions, groups, strict=True) if own == group]
        theta = {action: centre + 0.1**0.5 * rng.normal(size=centre.shape) for action in members}
        for context, action, reward in zip(data.contexts, data.actions, data.rewards, strict=True):
            if action in theta:
                logs += log_likelihood(model.reward, theta[action] @ context, reward)
        weights = special.softmax(logs)
        assert 1 / (weights @ weights) > 2000
        log_evidence += special.logsumexp(logs) - np.log(draws)
        for action, own in theta.items():
            moments[action] = weights @ own, np.sqrt(weights @ (own - weights @ own) ** 2)
    return *np.array([moments[action] for action in actions]).swapaxes(0, 1), log_evidence


def log_likelihood(family, scores, reward):
    if isinstance(family, dts.Gaussian):
        return -(((scores - reward) / family.sigma) ** 2 + np.log(2 * np.pi * family.sigma**2)) / 2
    if isinstance(family, dts.Poisson):
        return reward * scores - np.exp(scores) - special.gammaln(reward + 1)
    return special.log_expit((2 * reward - 1) * scores)


def assert_right(posterior, mean, sd):
    """Within four standard errors of the 625 draws that count as precise."""
    assert np.abs((posterior.mean() - mean) / sd).max() < 0.16
    assert np.abs(np.sqrt(np.diagonal(posterior.covariance(), 0, 1, 2)) / sd - 1).max() < 0.16
