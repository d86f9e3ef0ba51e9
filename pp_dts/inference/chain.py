"""How evidence crosses a link: `chain="exact"`, `"identity"` (3.2.1) and `"moments"`.

Each stands a linear chain in for the prior's, and runs the recursion on that.
"""

import weakref
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.linalg import triangle
from pp_dts.inference.recursion import (
    Conditional,
    Evidence,
    ascend,
    cross,
    descend,
    marginalise,
)
from pp_dts.model.inputs import check_memory
from pp_dts.model.links import Links
from pp_dts.model.prior import DiffusionPrior, draw_latents
from pp_dts.model.tracing import float64, key_from, to_numpy

MATCHING_DRAWS = 2**14  # prior draws behind each regression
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


class LinearChain(NamedTuple):
    """Links W ψ + b, with the noise of ψ_1 .. ψ_L, and `residual` noise on the centre."""

    matrices: Array  # (L, d, d)
    offsets: Array  # (L, d)
    roots: Array  # (L, d, d)
    residual: Array  # (d, d)

    def link(self, index: Array, psi: Array) -> Array:
        """Apply one link to psi (n, d)."""
        return psi @ self.matrices[index].T + self.offsets[index]

    def centre(self) -> Normal:
        """The prior of the centre."""
        gains = jnp.broadcast_to(jnp.eye(len(self.residual)), self.roots.shape)
        unseen = Conditional(gains, 0 * self.offsets, self.roots)
        mean, shares = marginalise(unseen, self.matrices, self.offsets)
        return Normal(mean, square(jnp.hstack([*shares, self.residual])))


class GaussianLatents(NamedTuple):
    """The exact posterior of a linear chain."""

    chain: LinearChain
    evidence: Evidence  # on each ψ_ℓ
    conditionals: Conditional
    last: Conditional  # of the centre, given W_1 ψ_1 + b_1

    def draw(self, key: Array, draws: int) -> tuple[Array, Array]:
        """ψ (draws, L, d) and the centre (draws, d)."""
        levels, dim = self.chain.offsets.shape
        noise = jax.random.normal(key, (levels + 1, draws, dim))
        psi, centre = descend(self.conditionals, self.chain.link, noise[1:])
        return psi, self.last.draw(centre, noise[0])

    def centre(self, key: Array) -> Normal:
        """The centre's posterior moments."""
        mean, shares = marginalise(self.conditionals, self.chain.matrices, self.chain.offsets)
        roots = jnp.hstack([*(self.last.gain @ shares), self.last.root])
        return Normal(self.last.mean(mean), square(roots))


class IdentityLatents(NamedTuple):
    """Section 3.2.1: evidence goes up as if each link were the identity; draws use the real one."""

    links: Links
    evidence: Evidence
    conditionals: Conditional

    def draw(self, key: Array, draws: int) -> tuple[Array, Array]:
        """ψ (draws, L, d) and the centre (draws, d)."""
        levels, dim = self.conditionals.offset.shape
        return descend(self.conditionals, self.links, jax.random.normal(key, (levels, draws, dim)))

    def centre(self, key: Array) -> Normal:
        """A Monte Carlo estimate of the centre's moments."""
        return Normal.of(self.draw(key, MOMENT_DRAWS)[1])


def condition(chain: LinearChain, evidence: Evidence) -> GaussianLatents:
    """Run the recursion up a linear chain, from evidence on the centre."""
    evidence, last = cross(evidence, chain.residual)
    return GaussianLatents(chain, *ascend(evidence, *chain[:3]), last)


def condition_as_identity(prior: DiffusionPrior, evidence: Evidence) -> IdentityLatents:
    """Run it with every W removed, those of linear links included, as the paper does."""
    roots = prior.roots[1:]
    identities = jnp.broadcast_to(jnp.eye(prior.dim), roots.shape)
    return IdentityLatents(prior.links, *ascend(evidence, identities, 0 * roots[:, 0], roots))


_MATCHED: dict[int, tuple[LinearChain, Normal]] = {}


@float64
def match(prior: DiffusionPrior) -> tuple[LinearChain, Normal]:
    """`linearise`, and the centre's prior under it, worked out once for each prior."""
    if id(prior) not in _MATCHED:
        floats = 0 if prior.linear else MOMENT_DRAWS * prior.levels * prior.dim
        check_memory(floats, "The prior's draws", "Use fewer levels or features")
        _MATCHED[id(prior)] = to_numpy(_match(prior))
        weakref.finalize(prior, _MATCHED.pop, id(prior), None)
    return _MATCHED[id(prior)]


@jax.jit
def _match(prior: DiffusionPrior) -> tuple[LinearChain, Normal]:
    chain = linearise(prior)
    return chain, chain.centre()


def linearise(prior: DiffusionPrior) -> LinearChain:
    """The prior's own chain if it is linear, and otherwise the one with the same moments.

    Each link is regressed on its input over prior draws, and what the regression misses is kept
    as noise on the level below. For f_1 that is noise on the centre, which all actions share:
    it is never part of Σ_1. The draws are seeded alike always, so the result is the prior's own.
    """
    if prior.linear:
        matrices = jnp.stack([f.matrix for f in prior.links])
        offsets = jnp.stack([f.offset for f in prior.links])
        return LinearChain(matrices, offsets, prior.roots[1:], jnp.zeros_like(prior.roots[0]))

    def regress(level: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        index, psi = level
        values = prior.links(index, psi)
        inputs, outputs = psi - psi.mean(0), values - values.mean(0)
        scale = jnp.linalg.norm(inputs, axis=0)
        # A coordinate that is constant up to rounding explains nothing.
        scale = jnp.where(scale > 1e-13 * jnp.linalg.norm(psi, axis=0), scale, jnp.inf)
        scaled = inputs / scale
        inverse = jnp.linalg.pinv(scaled.T @ scaled, rtol=1e-13, hermitian=True)
        matrix = (outputs.T @ scaled) @ inverse / scale
        missed = Normal.of(values - psi @ matrix.T)
        return matrix, missed.mean, missed.root

    psi = draw_latents(prior, key_from(0), MATCHING_DRAWS)[0].swapaxes(0, 1)
    matrices, offsets, missed = jax.lax.map(regress, (jnp.arange(prior.levels), psi))
    from_above = jnp.concatenate([missed[1:], jnp.zeros_like(missed[:1])])
    roots = jax.vmap(square)(jnp.concatenate([prior.roots[1:], from_above], axis=-1))
    return LinearChain(matrices, offsets, roots, missed[0])


def square(root: Array) -> Array:
    """A (d, d) root of the same covariance as a wide one."""
    missing = max(len(root) - root.shape[1], 0)
    return triangle(jnp.pad(root, ((0, 0), (0, missing))).T).T
