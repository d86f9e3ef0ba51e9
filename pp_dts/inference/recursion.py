"""Equations (5)-(9) in square-root form: evidence goes up the chain and draws come down.

The paper carries a precision G and an information vector B. Here they are rows (R, z), with
G = RᵀR and B = Rᵀz. Nothing is inverted or subtracted, so a covariance may be singular, tiny or
huge. Arrays over levels are in the paper's order: index 0 is level 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.linalg import solve_transposed, triangle


class Evidence(NamedTuple):
    """What data say about a vector v: the likelihood exp(-½ ‖rows @ v - targets‖²)."""

    rows: Any  # R, (d, d)
    targets: Any  # z, (d,)

    @classmethod
    def of(cls, table: Any) -> "Evidence":
        """Split off the last column as the targets."""
        return cls(table[..., :-1], table[..., -1])

    @property
    def precision(self) -> Any:
        """G, (d, d)."""
        return self.rows.mT @ self.rows

    @property
    def information(self) -> Any:
        """B, (d,)."""
        return (self.rows * self.targets[..., None]).sum(-2)

    def log_likelihood(self, points: Any) -> Any:
        """At each of `points` (n, d), up to a constant."""
        return -0.5 * ((points @ self.rows.T - self.targets) ** 2).sum(-1)


class Conditional(NamedTuple):
    """The posterior of v given its prior mean m: N(gain @ m + offset, root @ rootᵀ)."""

    gain: Any  # (d, d)
    offset: Any  # (d,)
    root: Any  # (d, d)

    @property
    def covariance(self) -> Any:
        """Σ̂ of (5), or Σ̄ of (6) and (7)."""
        return self.root @ self.root.mT

    def mean(self, prior_mean: Any) -> Any:
        """μ̂ of (5), or μ̄ of (6) and (7), at m = f(ψ) of the level above."""
        return prior_mean @ self.gain.mT + self.offset

    def draw(self, prior_mean: Any, noise: Any) -> Any:
        """Turn standard normal `noise` (n, d) into draws."""
        return self.mean(prior_mean) + noise @ self.root.T


def combine(rows: Array, targets: Array) -> Evidence:
    """Reduce n ≥ d rows to d with the same G and B: the sums in Ĝ, B̂ and (8)."""
    dim = rows.shape[1]
    reduced = triangle(jnp.column_stack([rows, targets]))
    return Evidence(reduced[:dim, :dim], reduced[:dim, dim])


def cross(evidence: Evidence, root: Array) -> tuple[Evidence, Conditional]:
    """Carry evidence on v ~ N(m, S Sᵀ) across that noise, where S is `root`.

    Returns the evidence on m, which is the bracket of (8) and (9), and the conditional of v
    given m, which is (5), (6) or (7). With v = m + S ε, one QR separates ε from m:

        | RS  R  z |      | T  U   u  |    T ε + U m ≈ u    gives the conditional,
        | I   0  0 |  ->  | 0  R'  z' |         R' m ≈ z'   is the evidence on m.
    """
    rows, targets = evidence
    dim = len(root)
    data = jnp.column_stack([rows @ root, rows, targets])
    reduced = triangle(jnp.vstack([data, jnp.eye(dim, 2 * dim + 1)]))
    # A positive diagonal makes T unique, so equal evidence gives equal seeded draws.
    upper = reduced[:dim] * jnp.sign(jnp.diag(reduced)[:dim, None])
    lower = reduced[dim:]

    spread = solve_transposed(upper[:, :dim], root.T).T  # S T⁻¹
    gain = jnp.eye(dim) - spread @ upper[:, dim:-1]
    offset = spread @ upper[:, -1]
    return Evidence(lower[:, dim:-1], lower[:, -1]), Conditional(gain, offset, spread)


def through(evidence: Evidence, matrix: Array, offset: Array) -> Evidence:
    """Turn evidence on W ψ + b into evidence on ψ: the Wᵀ(…)W of (8) and (9)."""
    return Evidence(evidence.rows @ matrix, evidence.targets - evidence.rows @ offset)


def pool(evidence: Evidence, root: Array) -> tuple[Evidence, Conditional]:
    """From each action's evidence, get that on their centre, (8), and their conditionals, (5)."""
    lifted, conditionals = jax.vmap(cross, (0, None))(evidence, root)
    return combine(lifted.rows.reshape(-1, len(root)), lifted.targets.ravel()), conditionals


def ascend(
    evidence: Evidence, matrices: Array, offsets: Array, roots: Array
) -> tuple[Evidence, Conditional]:
    """From evidence on the centre, get each level's evidence, (9), and conditional, (6) and (7)."""

    def step(below: Evidence, level: tuple[Array, ...]) -> tuple[Evidence, Any]:
        matrix, offset, root = level
        here = through(below, matrix, offset)
        above, conditional = cross(here, root)
        return above, (here, conditional)

    return jax.lax.scan(step, evidence, (matrices, offsets, roots))[1]


def descend(
    conditionals: Conditional, link: Callable[[Array, Array], Array], noise: Array
) -> tuple[Array, Array]:
    """Algorithm 1's latent draws: ψ (n, L, d) and the centre (n, d), from `noise` (L, n, d)."""

    def step(prior_mean: Array, level: tuple[Any, ...]) -> tuple[Array, Array]:
        index, conditional, noise = level
        psi = conditional.draw(prior_mean, noise)
        return link(index, psi), psi

    levels = jnp.arange(len(noise)), conditionals, noise
    centre, psi = jax.lax.scan(step, jnp.zeros(noise.shape[1:]), levels, reverse=True)
    return psi.swapaxes(0, 1), centre


def marginalise(conditionals: Conditional, matrices: Array, offsets: Array) -> tuple[Array, Array]:
    """The centre's mean (d,), and roots (L, d, d) of each level's share of its covariance.

    An action's gain times these roots gives the L latent terms of Lemma C.2.
    """

    def step(carry: tuple[Array, Array], level: tuple[Any, ...]) -> tuple[Any, Array]:
        reach, mean = carry  # the centre is mean + reach @ f(ψ) at this level
        conditional, matrix, offset = level
        mean = mean + reach @ (matrix @ conditional.offset + offset)
        return (reach @ matrix @ conditional.gain, mean), reach @ matrix @ conditional.root

    dim = offsets.shape[1]
    start = jnp.eye(dim), jnp.zeros(dim)
    (_, mean), shares = jax.lax.scan(step, start, (conditionals, matrices, offsets))
    return mean, shares
