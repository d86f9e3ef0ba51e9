"""Equations (5)-(9) in square-root form: evidence goes up the chain and draws come down.

The paper carries a precision G and an information vector B. Here they are rows (R, z), with
G = RᵀR and B = Rᵀz. No covariance is inverted or subtracted, so it may be singular, tiny or huge.
Arrays over levels are in the paper's order: index 0 is level 1. The way up is NumPy, and takes
stacks of matrices too. The way down is JAX, since it goes through the links.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import lapack

from pp_dts.model.axes import Array, Bool, Float, Index, LatentDraws
from pp_dts.report.numbers import equations

FEW = 4096  # numbers in a matrix, below which NumPy takes longer to call LAPACK than that takes


class Evidence(NamedTuple):
    """What data say about a vector v: the likelihood exp(-½ ‖rows @ v - targets‖²)."""

    rows: Float[Array, "*stack k d"]  # R
    targets: Float[Array, "*stack k"]  # z

    def __repr__(self) -> str:
        title = "Evidence on v: the log-likelihood −½ vᵀ G v + Bᵀ v"
        return _printed(title, {"G": self.precision, "B": self.information})

    @classmethod
    def of(cls, table: Float[Array, "*stack k d+1"]) -> "Evidence":
        """Split off the last column as the targets."""
        return cls(table[..., :-1], table[..., -1])

    @property
    def table(self) -> Float[Array, "*stack k d+1"]:
        """The rows, with the targets as one more column."""
        return np.concatenate([self.rows, self.targets[..., None]], axis=-1)

    @property
    def precision(self) -> Float[Array, "*stack d d"]:
        """The precision G = RᵀR, (d, d)."""
        return self.rows.mT @ self.rows

    @property
    def information(self) -> Float[Array, "*stack d"]:
        """The information vector B = Rᵀz, (d,)."""
        return (self.rows * self.targets[..., None]).sum(-2)

    def log_likelihood(self, points: Float[Array, "*draws d"]) -> Float[Array, "*draws"]:
        """The log-likelihood at each of `points` (draws, d), up to a constant."""
        return -0.5 * ((points @ self.rows.T - self.targets) ** 2).sum(-1)


class Conditional(NamedTuple):
    """The posterior of v given its prior mean m: N(gain @ m + offset, root @ rootᵀ)."""

    gain: Float[Array, "*stack d d"]
    offset: Float[Array, "*stack d"]
    root: Float[Array, "*stack d d"]

    def __repr__(self) -> str:
        title = "Conditional of v given its prior mean m: N(μ, Σ), where μ = gain m + offset"
        return _printed(title, {"Σ": self.covariance, "gain": self.gain, "offset": self.offset})

    @property
    def covariance(self) -> Float[Array, "*stack d d"]:
        """Σ̂ of (5), or Σ̄ of (6) and (7)."""
        return self.root @ self.root.mT

    def mean(self, prior_mean: Float[Array, "*draws d"]) -> Float[Array, "*draws d"]:
        """μ̂ of (5), or μ̄ of (6) and (7), at m = f(ψ) of the level above."""
        return prior_mean @ self.gain.mT + self.offset

    def draw(
        self, prior_mean: Float[Array, "*#draws d"], noise: Float[Array, "*draws d"]
    ) -> Float[Array, "*draws d"]:
        """Turn standard normal `noise` (draws, d) into draws."""
        return self.mean(prior_mean) + noise @ self.root.T


class Crossing(NamedTuple):
    """Evidence on v ~ N(m, Σ), averaged over v."""

    evidence: Evidence  # on m
    whitener: Float[Array, "*stack k k"]  # triangular: it makes the rows on m from those on v
    loads: Float[Array, "*stack k r"]  # the rows on m times the root of Σ, with all their digits

    @property
    def log_normaliser(self) -> float:
        """The log of the constant that `evidence` leaves out, summed over a stack."""
        return np.log(np.abs(np.diagonal(self.whitener, 0, -2, -1))).sum()


def triangle(matrix: Float[Array, "*stack k width"]) -> Float[Array, "*stack min(k,width) width"]:
    """The R of a QR factorisation, so that RᵀR = matrixᵀ matrix."""
    if matrix.ndim > 2 or not 0 < matrix.size < FEW:
        return np.linalg.qr(matrix, mode="r")
    upper = lapack.dgeqrf(matrix)[0][: matrix.shape[1]]
    return np.where(_above_diagonal(*upper.shape), upper, 0.0)


@functools.cache
def _above_diagonal(height: int, width: int) -> Bool[Array, "height width"]:
    return np.arange(height)[:, None] <= np.arange(width)


def combine(*tables: Float[Array, "_ d+1"]) -> Evidence:
    """Reduce any number of rows (r, z) to d with the same G and B: the sums in Ĝ, B̂ and (8)."""
    dim = tables[0].shape[1] - 1
    return Evidence.of(triangle(np.concatenate([*tables, np.zeros((dim, dim + 1))]))[:dim])


def cross(evidence: Evidence, root: Float[Array, "*stack d r"]) -> Crossing:
    """Carry k rows of evidence on v ~ N(m, Σ) across that noise, where Σ = S Sᵀ and S is `root`.

    The paper has this as the bracket of (8) and (9), with Σ̄ = (Σ⁻¹ + G)⁻¹:

        G' = Σ⁻¹ - Σ⁻¹ Σ̄ Σ⁻¹,    B' = Σ⁻¹ Σ̄ B.

    Here, R v ~ N(z, I) says that R m ~ N(z, I + R Σ Rᵀ). With NᵀN = I + R Σ Rᵀ, whitening gives

        R' = N⁻ᵀ R,    z' = N⁻ᵀ z.
    """
    loads = (evidence.rows @ root).mT
    dim, count = loads.shape[-2:]
    stacked = np.empty((*loads.shape[:-2], dim + count, count))
    stacked[..., :dim, :] = loads
    stacked[..., dim:, :] = np.eye(count)
    basis, noise = np.linalg.qr(stacked)
    crossed = Evidence.of(np.linalg.solve(noise.mT, evidence.table))
    return Crossing(crossed, basis[..., dim:, :].mT, basis[..., :dim, :].mT)


def conditional(evidence: Evidence, root: Float[Array, "*stack d d"]) -> Conditional:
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
    stacked[..., :count, :dim] = evidence.rows @ root
    stacked[..., :count, dim:] = evidence.table
    stacked[..., count:, :] = np.eye(dim, 2 * dim + 1)
    upper = triangle(stacked)[..., :dim, :]
    # A positive diagonal makes T unique, so equal evidence gives equal seeded draws.
    upper = upper * np.sign(np.diagonal(upper, 0, -2, -1))[..., None]
    narrowed = root @ np.linalg.inv(upper[..., :dim])  # S T⁻¹
    moved = narrowed @ upper[..., dim:]
    return Conditional(np.eye(dim) - moved[..., :-1], moved[..., -1], narrowed)


def through(evidence: Evidence, matrix: Float[Array, "d d"], offset: Float[Array, "d"]) -> Evidence:
    """Turn evidence on W ψ + b into evidence on ψ: the Wᵀ(…)W of (8) and (9)."""
    return Evidence(evidence.rows @ matrix, evidence.targets - evidence.rows @ offset)


def ascend(
    evidence: Evidence,
    matrices: Float[Array, "L d d"],
    offsets: Float[Array, "L d"],
    roots: Float[Array, "L d d"],
) -> tuple[Evidence, Conditional]:
    """From evidence on the centre, get each level's evidence, (9), and conditional, (6) and (7)."""
    levels = [through(evidence, matrices[0], offsets[0])]
    for root, matrix, offset in zip(roots, matrices[1:], offsets[1:], strict=False):
        levels.append(through(cross(levels[-1], root).evidence, matrix, offset))
    stack = Evidence(*map(np.array, zip(*levels, strict=True)))
    return stack, conditional(stack, roots)


def descend(
    conditionals: Conditional,
    link: Callable[[Index, Float[Array, "m d"]], Float[Array, "m d"]],
    noise: Float[Array, "L m d"],
) -> LatentDraws:
    """Algorithm 1's draws of ψ and the centre, from standard normal `noise`."""

    def step(
        prior_mean: Float[Array, "m d"], level: tuple[Index, Conditional, Float[Array, "m d"]]
    ) -> tuple[Float[Array, "m d"], Float[Array, "m d"]]:
        index, conditional, noise = level
        psi = conditional.draw(prior_mean, noise)
        return link(index, psi), psi

    levels = jnp.arange(len(noise)), conditionals, noise
    centre, psi = jax.lax.scan(step, jnp.zeros(noise.shape[1:]), levels, reverse=True)
    return psi.swapaxes(0, 1), centre


def marginalise(
    conditionals: Conditional, matrices: Float[Array, "L d d"], offsets: Float[Array, "L d"]
) -> tuple[Float[Array, "d"], Float[Array, "L d d"]]:
    """The centre's mean, and a root of each level's share of its covariance.

    An action's gain times these roots gives the L latent terms of Lemma C.2.
    """
    dim = offsets.shape[1]
    # the centre is mean + reach @ f(ψ)
    reach = np.eye(dim)
    mean = np.zeros(dim)
    shares = []
    for gain, shift, root, matrix, offset in zip(*conditionals, matrices, offsets, strict=True):
        mean = mean + reach @ (matrix @ shift + offset)
        shares.append(reach @ matrix @ root)
        reach = reach @ matrix @ gain
    return mean, np.array(shares)


def _printed(title: str, arrays: dict[str, Array]) -> str:
    """Stacks and traced arrays print in their own way, and NumPy abridges large ones."""
    if all(type(a) is np.ndarray and a.ndim <= 2 and len(a) <= 8 for a in arrays.values()):
        return f"{title}\n{equations(arrays, indent=2)}"
    with np.printoptions(precision=4, threshold=64):
        return "\n".join([title, *(f"{symbol} =\n{array}" for symbol, array in arrays.items())])
