"""Covariances as users give them, and their square roots."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.tracing import is_traced

EPSILON = np.finfo(np.float64).eps


def full_matrix(covariance: Any, dim: int, name: str) -> Float[Array, "d d"]:
    """Expand a variance, or a vector of variances, to a matrix. Refuse any other shape."""
    if covariance.shape not in ((), (dim,), (dim, dim)):
        raise InputError(
            f"{name} must be a variance, {dim} variances or a ({dim}, {dim}) matrix, "
            f"but has shape {covariance.shape}."
        )
    return covariance if covariance.ndim == 2 else covariance * np.eye(dim)


def traced_root(covariance: Any, dim: int) -> tuple[Float[Array, "d d"], bool]:
    """`square_root` of a covariance that JAX is tracing, as the user gave it.

    It has no values to check, so it counts as singular only where a variance is a plain zero.
    """
    if jnp.asarray(covariance).ndim == 2:
        return jnp.linalg.cholesky(jnp.asarray(covariance)), False
    known = [variance for variance in jax.tree.leaves(covariance) if not is_traced(variance)]
    # Entry by entry, since the root of a traced zero has no derivative.
    return jnp.asarray(jax.tree.map(jnp.sqrt, covariance)) * np.eye(dim), 0 in known


def square_root(covariance: Float[Array, "d d"], name: str) -> tuple[Float[Array, "d d"], bool]:
    """Return S with S Sᵀ = covariance, and whether it is singular. If not, S is lower triangular.

    Everything is judged on the correlation matrix, so that a variance of 1e-12 beside one of
    1e10 keeps its digits.
    """
    variances = np.diag(covariance)
    refusal = f"{name} is not positive semi-definite"
    if variances.min() < 0:
        raise InputError(f"{refusal}: it holds the negative variance {variances.min():g}.")
    if covariance[variances == 0].any():
        raise InputError(f"{refusal}: a coordinate of zero variance has a non-zero covariance.")
    scale = np.sqrt(variances)
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = covariance / np.outer(divisor, divisor)

    # A matrix computed in float32, as JAX does by default, is only that good.
    single = np.array_equal(covariance, covariance.clip(-1e38, 1e38).astype(np.float32))
    rounding = len(covariance) * (1e-6 if single else 1e-10)
    if np.abs(correlation - correlation.T).max() > max(rounding, 1e-8):
        raise InputError(f"{name} is not symmetric, so it is not a covariance.")
    correlation = (correlation + correlation.T) / 2
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -rounding:
        least = np.linalg.eigvalsh(covariance)[0]
        raise InputError(f"{refusal}: its smallest eigenvalue is {least:.3g}.")

    null = values <= 8 * len(values) * EPSILON
    if not null.any():
        root = np.linalg.cholesky(correlation)
    elif np.count_nonzero(correlation) == np.count_nonzero(variances):
        root = correlation  # diagonal, so that a noise site means the same when this is traced
    else:
        root = vectors * np.sqrt(values * ~null)
    return scale[:, None] * root, bool(null.any())


def left_inverse(root: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """The matrix that recovers ε from root @ ε, with zeros for the ε that a singular root hides."""
    scale = np.linalg.norm(root, axis=1)
    scale[scale == 0] = 1.0
    return np.linalg.pinv(root / scale[:, None]) / scale


def lower_root(root: Float[Array, "d _"]) -> Float[Array, "d d"]:
    """The lower triangular root of root @ rootᵀ, with no negative number on its diagonal.

    A coordinate of no variance gets a row and a column of zeros, so that the result is unique.
    """
    varies = np.flatnonzero(root.any(axis=1))
    result = np.zeros((len(root), len(root)))
    triangle = np.asarray(np.linalg.qr(root[varies][:, root.any(axis=0)].T, mode="r")).T
    signs = np.where(np.diag(triangle) < 0, -1.0, 1.0)
    result[np.ix_(varies, varies[: len(signs)])] = triangle * signs
    return result
