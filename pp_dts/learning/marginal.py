"""The marginal likelihood of the two-level model, from the recursion, and its maximum in Σ_1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from pp_dts.inference.linalg import triangle
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, combine, cross

LARGEST_ROOT = 1e4


class Terms(NamedTuple):
    """-2 log p(evidence) = volume + misfit, with each term's derivative in Σ_1."""

    volume: Array
    misfit: Array
    volume_slope: Array
    misfit_slope: Array


class Maximum(NamedTuple):
    """Where the search ended."""

    root: np.ndarray  # of Σ_1
    misfit: float
    converged: bool


@jax.jit
def terms(evidence: Evidence, root: Array, wide: float) -> Terms:
    """For actions N(centre, root rootᵀ) around a centre N(0, wide² I).

    The derivatives come from the posterior, by Fisher's identity, since a QR of fewer than d
    observations cannot be differentiated.
    """
    identity = jnp.eye(len(root))

    def volume(rows: Array) -> Array:
        reduced = triangle(jnp.vstack([rows, identity]))
        return 2 * jnp.log(jnp.abs(jnp.diag(reduced))).sum()

    lifted = jax.vmap(cross, (0, None))(evidence, root)[0]
    pooled = combine(lifted.rows.reshape(-1, len(root)), lifted.targets.ravel())
    mean, spread = Normal(jnp.zeros(len(root)), wide * identity).given(pooled)

    residuals = lifted.targets - lifted.rows @ mean
    pulls = (lifted.rows * residuals[..., None]).sum(1)
    shared = lifted.precision @ spread
    return Terms(
        jax.vmap(volume)(evidence.rows @ root).sum() + volume(wide * pooled.rows),
        (residuals**2).sum() + mean @ mean / wide**2,
        (lifted.precision - shared @ shared.mT).sum(0),
        -pulls.T @ pulls,
    )


def maximise(
    evidence: Evidence, start: np.ndarray, wide: float, profile: tuple[float, float] | None = None
) -> Maximum:
    """Maximise over Σ_1.

    With `profile`, the degrees of freedom and the sum of squares left within the actions, σ is
    maximised out too, and Σ_1 and `wide` are in units of it.
    """
    freedom, within = profile or (0, 0.0)
    count = len(evidence.targets)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        root = flat.reshape(start.shape)
        volume, misfit, volume_slope, misfit_slope = map(np.asarray, terms(evidence, root, wide))
        value, weight = misfit, 1.0
        if profile:
            value, weight = freedom * np.log(within + misfit), freedom / (within + misfit)
        slope = 2 * (volume_slope + weight * misfit_slope) @ root
        return float(volume + value) / count, slope.ravel() / count

    found = optimize.minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-LARGEST_ROOT, LARGEST_ROOT)] * start.size,
        options={"ftol": 1e-14, "gtol": 1e-8, "maxiter": 1000, "maxcor": 30},
    )
    root = found.x.reshape(start.shape)
    # The optimiser may stop on rounding, so judge the slope: the gain from rescaling Σ_1.
    flat = np.abs(found.jac.reshape(root.shape) @ root.T).max() < 1e-4
    return Maximum(root, within + float(terms(evidence, root, wide).misfit), bool(flat))
