"""A problem with two modes whose posterior is known by quadrature."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special, stats

import pp_dts as dts


def fold(slope: Any, psi: Array) -> Array:
    """The link."""
    return jnp.array([psi[0] ** 2 + slope * psi[0], psi[0] + 0.2 * psi[1]])


def two_modes(slope: float, sigma: float) -> dts.Model:
    """The model, with three actions."""
    link = jax.tree_util.Partial(fold, np.float64(slope))
    return dts.Model(dts.DiffusionPrior([link], [0.05, 1.0], dim=2), dts.Gaussian(sigma), 3)


def seen(reward: float) -> dts.History:
    """Four looks at the first coordinate of each of two actions."""
    return dts.History([[1.0, 0.0]] * 8, [0, 1] * 4, [reward] * 8)


def log_evidence(slope: float, sigma: float, reward: float) -> float:
    """log p(rewards) of `seen`, by quadrature over ψ₁."""
    grid = np.linspace(-6, 6, 20_001)
    same_action = np.equal.outer(np.arange(8) % 2, np.arange(8) % 2)
    noise = stats.multivariate_normal(cov=0.05 * same_action + sigma**2 * np.eye(8))
    joint = noise.logpdf(np.outer(reward - grid**2 - slope * grid, np.ones(8))) + stats.norm.logpdf(
        grid
    )
    return special.logsumexp(joint) + np.log(grid[1] - grid[0])
