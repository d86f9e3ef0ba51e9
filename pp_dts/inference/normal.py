"""A Gaussian in square-root form."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from pp_dts.inference.linalg import triangle
from pp_dts.inference.recursion import Evidence, cross
from pp_dts.model.compiling import BARELY, compiled

MOMENT_DRAWS = 2**15  # draws behind moments that have no closed form


class Normal(NamedTuple):
    """N(mean, root @ rootᵀ)."""

    mean: Any
    root: Any

    def given(self, evidence: Evidence) -> "Normal":
        """The posterior."""
        conditional = cross(evidence, self.root)[1]
        return Normal(conditional.mean(self.mean), conditional.root)

    @classmethod
    def of(cls, points: Array, weights: Array | None = None) -> "Normal":
        """The one with the moments of `points` (n, d)."""
        weights = jnp.full(len(points), 1 / len(points)) if weights is None else weights
        mean = weights @ points
        return cls(mean, square((points - mean).T * jnp.sqrt(weights)))


given = compiled(Normal.given, BARELY)


def square(root: Array) -> Array:
    """A (d, d) root of the same covariance as a wide one."""
    missing = max(len(root) - root.shape[1], 0)
    return triangle(jnp.pad(root, ((0, 0), (0, missing))).T).T
