"""Coordinates for the levels in which the posterior is close to a standard normal.

A level is ψ = m + S e, where m is the link of the level above and e is standard normal under the
prior. Where the data say little, e is a good coordinate; where they say much, ψ is. A frame takes
each direction as far between the two as the data ask:

    e = scale @ z - feedback @ m.

Any matrices give a change of variables with a constant Jacobian, so a poor frame only slows a
sampler. These come from the links' slopes, and are exact for linear links and Gaussian rewards.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.model.axes import Array, Float, Index
from pp_dts.model.compiling import compiled
from pp_dts.model.covariances import left_inverse
from pp_dts.model.prior import DiffusionPrior

SLOPES = 32  # points at which the links' slopes are averaged
SHALLOW = 4  # levels; a deeper chain is compiled as a loop, and its gradients are dear

AtLevel = Float[Array, "N d"]
Matrix = Float[Array, "d d"]


class Frame(NamedTuple):
    """Each level's matrices in e = scale @ z - feedback @ m."""

    scale: Float[Array, "L d d"]
    inverse: Float[Array, "L d d"]  # of the scale
    feedback: Float[Array, "L d d"]


def fit_frame(
    prior: DiffusionPrior, rows: Float[Array, "k d"], psi: Float[Array, "L N d"]
) -> Frame:
    """The frame for a precision of rowsᵀ rows on the centre, near the latents `psi`."""
    taken = np.arange(SLOPES) * psi.shape[1] // SLOPES
    slopes = np.array(_slopes(prior, np.asarray(psi)[:, taken]))
    slopes[~np.isfinite(slopes)] = 0.0  # any frame is valid
    rows = np.linalg.qr(rows, mode="r")
    levels = []
    for slope, root in zip(slopes, np.asarray(prior.roots)[1:], strict=True):
        # The mean of the squares, so that the frame is narrow enough for every point.
        rows = np.linalg.qr(np.vstack(rows @ slope) / np.sqrt(SLOPES), mode="r")
        left, sizes, right = np.linalg.svd(rows @ root)
        shrink = 1 / np.hypot(1, sizes)
        rows = shrink[:, None] * (left.T @ rows)
        scale = right.T * shrink
        levels.append((scale, right / shrink[:, None], scale * sizes @ rows))
    return Frame(*map(np.stack, zip(*levels, strict=True)))


def _scan_down(
    prior: DiffusionPrior,
    choose: Callable[..., tuple[AtLevel, AtLevel]],
    inputs: tuple[Float[Array, "L _ d"], ...],
    count: int,
) -> tuple[Float[Array, "N d"], tuple[Float[Array, "L N d"], Float[Array, "L N d"]]]:
    """Go down the chain with e, extra = choose(m, a level's inputs): the centre, (ψ, extra)."""

    def step(mean: AtLevel, level: tuple[Any, ...]) -> tuple[AtLevel, tuple[AtLevel, AtLevel]]:
        index, root, given = level
        noise, extra = choose(mean, *given)
        psi = mean + noise @ root.T
        return prior.links(index, psi), (psi, extra)

    levels = np.arange(prior.levels), prior.roots[1:], inputs
    top = jnp.zeros((count, prior.dim))
    return jax.lax.scan(step, top, levels, reverse=True, unroll=prior.levels <= SHALLOW)


def enter(
    prior: DiffusionPrior, frame: Frame, noise: Float[Array, "L N d"]
) -> Float[Array, "L N d"]:
    """The frame's coordinates z of the levels' noise e."""

    def level(
        mean: AtLevel, noise: AtLevel, inverse: Matrix, feedback: Matrix
    ) -> tuple[AtLevel, AtLevel]:
        return noise, (noise + mean @ feedback.T) @ inverse.T

    return _scan_down(prior, level, (noise, frame.inverse, frame.feedback), noise.shape[1])[1][1]


def leave(
    prior: DiffusionPrior, frame: Frame, white: Float[Array, "L N d"]
) -> tuple[Float[Array, "L N d"], Float[Array, "L N d"], Float[Array, "N d"]]:
    """The levels' noise e, ψ and the centre, from the frame's coordinates z."""

    def level(
        mean: AtLevel, white: AtLevel, scale: Matrix, feedback: Matrix
    ) -> tuple[AtLevel, AtLevel]:
        noise = white @ scale.T - mean @ feedback.T
        return noise, noise

    inputs = white, frame.scale, frame.feedback
    centre, (psi, noise) = _scan_down(prior, level, inputs, white.shape[1])
    return noise, psi, centre


@compiled
def descend(
    prior: DiffusionPrior, noise: Float[Array, "L N d"]
) -> tuple[Float[Array, "L N d"], Float[Array, "L N d"]]:
    """ψ_ℓ and f_ℓ(ψ_ℓ) at every level, from the levels' noise e. The first f is the centre."""
    centre, (psi, means) = _scan_down(prior, lambda mean, e: (e, mean), (noise,), noise.shape[1])
    return psi, jnp.concatenate([centre[None], means[:-1]])


def noise_of(prior: DiffusionPrior, psi: Float[Array, "L N d"]) -> Float[Array, "L N d"]:
    """The levels' noise e that gives these ψ, with zero where a singular covariance hides it."""
    means = np.asarray(_link_values(prior, psi))
    moved = psi - np.concatenate([means[1:], np.zeros_like(means[:1])])
    return moved @ np.stack([left_inverse(root) for root in prior.roots[1:]]).mT


@compiled
def _link_values(prior: DiffusionPrior, psi: Float[Array, "L N d"]) -> Float[Array, "L N d"]:
    """f_ℓ(ψ_ℓ) at every level. The first is the centre."""
    return jax.lax.map(lambda at: prior.links(*at), (jnp.arange(prior.levels), psi))


def prior_frame(prior: DiffusionPrior) -> Frame:
    """The frame in which z is e."""
    identity = np.tile(np.eye(prior.dim), (prior.levels, 1, 1))
    return Frame(identity, identity, 0 * identity)


@compiled
def _slopes(prior: DiffusionPrior, psi: Float[Array, "L N d"]) -> Float[Array, "L N d d"]:
    def level(at: tuple[Index, AtLevel]) -> Float[Array, "N d d"]:
        return jax.vmap(jax.jacfwd(lambda one: prior.links(at[0], one[None])[0]))(at[1])

    return jax.lax.map(level, (jnp.arange(prior.levels), psi))
