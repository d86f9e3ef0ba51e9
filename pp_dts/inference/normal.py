"""A Gaussian in square-root form."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from pp_dts.inference.recursion import Evidence, triangle
from pp_dts.model.axes import Array, Float

MOMENT_DRAWS = 2**15  # draws behind moments that have no closed form


class Normal(NamedTuple):
    """N(mean, root @ rootᵀ)."""

    mean: Float[Array, "d"]
    root: Float[Array, "d _"]  # which must be square for `given`

    def given(self, evidence: Evidence) -> "Normal":
        """The posterior under this prior: `conditional` at one prior mean, for half the work."""
        rows, targets = evidence
        dim = len(self.mean)
        on_noise = np.column_stack([rows @ self.root, targets - rows @ self.mean])
        upper = triangle(np.vstack([on_noise, np.eye(dim, dim + 1)]))[:dim]
        upper *= np.sign(np.diag(upper))[:, None]
        root = self.root @ lapack.dtrtri(upper[:, :dim])[0]
        return Normal(self.mean + root @ upper[:, dim], root)

    def given_row(self, row: Float[Array, "d+1"]) -> "Normal":
        """The posterior after one row (r, z) of evidence, by Potter's formula."""
        context = row[:-1]
        loads = context.dot(self.root)
        total = 1 + float(loads.dot(loads))
        covariance = self.root.dot(loads)  # of the vector and r times it
        mean = self.mean + covariance * ((row[-1] - context.dot(self.mean)) / total)
        root = blas.dger(-1 / (total + total**0.5), covariance, loads, a=self.root)  # of rank one
        return Normal(mean, root)

    @classmethod
    def of(cls, points: Float[Array, "m d"], weights: Float[Array, "m"] | None = None) -> "Normal":
        """The Gaussian with the moments of `points`. Any `weights` sum to one."""
        weights = np.full(len(points), 1 / len(points)) if weights is None else weights
        mean = weights @ points
        return cls(mean, square((points - mean).T * np.sqrt(weights)))


def square(root: Float[Array, "d _"]) -> Float[Array, "d d"]:
    """A root of the same covariance that has as many columns as rows."""
    missing = max(len(root) - root.shape[1], 0)
    return triangle(np.pad(root, ((0, 0), (0, missing))).T).T
