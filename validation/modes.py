"""Particles and SMC against answers known by quadrature: two modes, and ever sharper evidence.

The link is ψ ↦ (ψ₁² + slope · ψ₁, ψ₁ + 0.2 ψ₂), and the data see only its first coordinate, so
the posterior of ψ₁ has a mode on each side of zero.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy import special, stats

import pp_dts as dts
from pp_dts.inference.chain import particles
from pp_dts.inference.chain.moments import match
from pp_dts.model.problems import uniform_history, unit_gain_prior
from pp_dts.model.tracing import float64
from validation import record

PROBLEMS = 20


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


def weights() -> pd.DataFrame:
    """The error in the weight of the positive mode, and the mass wrongly put between the modes."""
    rows, grid = [], np.linspace(-5, 5, 20_001)
    for seed in range(PROBLEMS):
        slope, reward = np.random.default_rng(seed).uniform([-0.6, 1.5], [0.6, 4.0])
        density = np.exp(
            -(grid**2) / 2 - (grid**2 + slope * grid - reward) ** 2 / (0.05 + 0.3**2 / 4)
        )
        for name, method in {
            "paper": "paper",
            "moments": dts.Method(chain="moments"),
            "fast": "fast",
            "reference": "reference",
        }.items():
            posterior: Any = dts.fit(two_modes(slope, 0.3), seen(reward), method, seed)  # type: ignore[call-overload]
            psi = posterior.sample(4000, seed).psi.values[0, :, 0, 0]
            error = abs((psi > 0).mean() - density[grid > 0].sum() / density.sum())
            between = (np.abs(psi) < 0.5).mean() - density[np.abs(grid) < 0.5].sum() / density.sum()
            estimate = getattr(posterior, "log_evidence", np.nan)
            errors = {
                "weight_error": error,
                "evidence_error": abs(estimate - log_evidence(slope, 0.3, reward)),
            }
            rows.append({"method": name, "between": between} | errors)
    summary = {
        "weight_error": ("weight_error", "median"),
        "worst_weight_error": ("weight_error", "max"),
        "worst_evidence_error": ("evidence_error", "max"),
    }
    return (
        pd.DataFrame(rows)
        .groupby("method", sort=False)
        .agg(**summary, between=("between", "median"))
    )


@float64
def moves() -> list[dict[str, Any]]:
    """What tempered Metropolis moves buy as the evidence on the centre sharpens, at d = 5."""
    rows = []
    for variance in (1.0, 0.1, 0.01, 0.001):
        sizes: dict[int, list[float]] = {0: [], particles.MOVES: []}
        for seed in range(PROBLEMS):
            links = list(unit_gain_prior(seed, 5, 2, linear=False).links)
            prior = dts.DiffusionPrior(links, [variance, 1.0, 1.0], dim=5)
            model = dts.Model(prior, dts.Gaussian(variance**0.5), 10)
            history = uniform_history(model, 100, seed)
            evidence = dts.fit(model, history, dts.Method(chain="moments")).evidence(0)
            for count, found in sizes.items():
                found.append(
                    float(particles.twist(seed, prior, match(prior)[0], evidence, 2048, count).ess)
                )
        medians = {
            f"ess_with_{count}_moves": float(np.median(found)) for count, found in sizes.items()
        }
        rows.append({"variance": variance} | medians)
    return rows


if __name__ == "__main__":
    record("modes", weights().reset_index())
    record("modes_moves", moves())
