"""Equations (5)-(9) in square-root form: evidence goes up the chain and draws come down.

The paper carries a precision G and an information vector B. Here they are rows (R, z), with
G = RᵀR and B = Rᵀz. No covariance is inverted or subtracted, so it may be singular, tiny or huge.
Arrays over levels are in the paper's order: index 0 is level 1. The way up is NumPy, and takes
stacks of matrices too. The way down is JAX, since it goes through the links.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Evidence(NamedTuple):
    """What data say about a vector v: the likelihood exp(-½ ‖rows @ v - targets‖²)."""

    rows: Any  # R, (k, d)
    targets: Any  # z, (k,)

    @classmethod
    def of(cls, table: Any) -> "Evidence":
        """Split off the last column as the targets."""
        return cls(table[..., :-1], table[..., -1])

    @property
    def table(self) -> np.ndarray:
        """The rows, with the targets as one more column."""
        return np.concatenate([self.rows, self.targets[..., None]], axis=-1)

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


class Crossing(NamedTuple):
    """Evidence on v ~ N(m, Σ), averaged over v."""

    evidence: Evidence  # on m
    whitener: np.ndarray  # (k, k), triangular: it makes the rows on m from those on v
    loads: np.ndarray  # (k, d): the rows on m times the root of Σ, but with all their digits

    @property
    def log_normaliser(self) -> float:
        """The log of the constant that `evidence` leaves out, summed over a stack."""
        return np.log(np.abs(np.diagonal(self.whitener, 0, -2, -1))).sum()


def triangle(matrix: np.ndarray) -> Any:
    """The R of a QR factorisation, so that RᵀR = matrixᵀ matrix."""
    return np.linalg.qr(matrix, mode="r")


def combine(*tables: np.ndarray) -> Evidence:
    """Reduce any number of rows (r, z) to d with the same G and B: the sums in Ĝ, B̂ and (8)."""
    dim = tables[0].shape[1] - 1
    return Evidence.of(triangle(np.concatenate([*tables, np.zeros((dim, dim + 1))]))[:dim])


def cross(evidence: Evidence, root: np.ndarray) -> Crossing:
    """Carry k rows of evidence on v ~ N(m, Σ) across that noise, where Σ = S Sᵀ and S is `root`.

    The paper has this as the bracket of (8) and (9), with Σ̄ = (Σ⁻¹ + G)⁻¹:

        G' = Σ⁻¹ - Σ⁻¹ Σ̄ Σ⁻¹,    B' = Σ⁻¹ Σ̄ B.

    Here, R v ~ N(z, I) says that R m ~ N(z, I + R Σ Rᵀ). With NᵀN = I + R Σ Rᵀ, whitening gives

        R' = N⁻ᵀ R,    z' = N⁻ᵀ z.
    """
    loads = (evidence.rows @ root).mT
    dim, count = loads.shape[-2:]
    stacked = np.empty((*loads.shape[:-2], dim + count, count))
    stacked[..., :dim, :], stacked[..., dim:, :] = loads, np.eye(count)
    basis, noise = np.linalg.qr(stacked)
    crossed = Evidence.of(np.linalg.solve(noise.mT, evidence.table))
    return Crossing(crossed, basis[..., dim:, :].mT, basis[..., :dim, :].mT)


def conditional(evidence: Evidence, root: np.ndarray) -> Conditional:
    """The posterior of v ~ N(m, Σ) given m and the evidence, where Σ = S Sᵀ and S is `root`.

    The paper has this as (5), (6) and (7):

        Σ̄ = (Σ⁻¹ + G)⁻¹,    μ̄ = Σ̄ (Σ⁻¹ m + B).

    Here, v = m + S ε, and a QR factorisation turns the evidence and the prior of ε into
    T ε + U m ~ N(u, I):

        | RS  R  z |      | T  U  u |
        | I   0  0 |  ->  | 0  ·  · |
    """
    count, dim = evidence.rows.shape[-2:]
    stacked = np.empty((*evidence.rows.shape[:-2], count + dim, 2 * dim + 1))
    stacked[..., :count, :dim], stacked[..., :count, dim:] = evidence.rows @ root, evidence.table
    stacked[..., count:, :] = np.eye(dim, 2 * dim + 1)
    upper = triangle(stacked)[..., :dim, :]
    # A positive diagonal makes T unique, so equal evidence gives equal seeded draws.
    upper = upper * np.sign(np.diagonal(upper, 0, -2, -1))[..., None]
    narrowed = root @ np.linalg.inv(upper[..., :dim])  # S T⁻¹
    moved = narrowed @ upper[..., dim:]
    return Conditional(np.eye(dim) - moved[..., :-1], moved[..., -1], narrowed)


def through(evidence: Evidence, matrix: np.ndarray, offset: np.ndarray) -> Evidence:
    """Turn evidence on W ψ + b into evidence on ψ: the Wᵀ(…)W of (8) and (9)."""
    return Evidence(evidence.rows @ matrix, evidence.targets - evidence.rows @ offset)


def ascend(
    evidence: Evidence, matrices: np.ndarray, offsets: np.ndarray, roots: np.ndarray
) -> tuple[Evidence, Conditional]:
    """From evidence on the centre, get each level's evidence, (9), and conditional, (6) and (7)."""
    levels = [through(evidence, matrices[0], offsets[0])]
    for root, matrix, offset in zip(roots, matrices[1:], offsets[1:], strict=False):
        levels.append(through(cross(levels[-1], root).evidence, matrix, offset))
    stack = Evidence(*map(np.array, zip(*levels, strict=True)))
    return stack, conditional(stack, roots)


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


def marginalise(
    conditionals: Conditional, matrices: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centre's mean (d,), and roots (L, d, d) of each level's share of its covariance.

    An action's gain times these roots gives the L latent terms of Lemma C.2.
    """
    dim = offsets.shape[1]
    reach, mean, shares = np.eye(dim), np.zeros(dim), []  # the centre is mean + reach @ f(ψ)
    for gain, shift, root, matrix, offset in zip(*conditionals, matrices, offsets, strict=True):
        mean = mean + reach @ (matrix @ shift + offset)
        shares.append(reach @ matrix @ root)
        reach = reach @ matrix @ gain
    return mean, np.array(shares)
