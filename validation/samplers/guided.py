"""Two published samplers that guide a diffusion by the gradient of a likelihood.

Both take that likelihood at Tweedie's estimate of the clean point, ĉ(ψ), and differentiate through
the noise predictor. `dps` and `tds` are samplers that `compare`, `calibrate` and `simulate` accept.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr
from jax import Array

import pp_dts as dts
from pp_dts.model.rewards import noise_sd
from validation.samplers.laplace_dps import Chain, completed, stacked, step_of


def estimate(link: Any, psi: Array) -> Array:
    """ĉ(ψ), which is (x - √(1 - ᾱ) · noise(x)) / √ᾱ in standardised units."""
    x = (psi - link.origin) / link.scale
    clean = (x - jnp.sqrt(1 - link.alpha_bar) * link.predictor(x, link.step)) / link.alpha_bar**0.5
    return link.mean + link.scale * clean


@functools.partial(jax.jit, static_argnames="draws")
def dps_centres(
    prior: dts.DiffusionPrior, evidence: Any, key: Array, draws: int, stride: float
) -> Array:
    """Algorithm 1 of Chung et al. (2023): a reverse step, less stride · ∇‖z - R ĉ(ψ)‖."""

    def level(carry: tuple[Array, Array], inputs: Any) -> tuple[tuple[Array, Array], None]:
        (mean, guidance), (row, root, key) = carry, inputs
        link, psi = (
            step_of(prior, row),
            mean - guidance + jax.random.normal(key, mean.shape) @ root.T,
        )

        def misfit(psi: Array) -> Array:
            squares = -2 * evidence.log_likelihood(estimate(link, psi))
            return jnp.sqrt(squares + 1e-300)  # whose gradient is then 0 where there are no data

        slope = link.scale**2 * jax.vmap(jax.grad(misfit))(psi)
        return (jax.vmap(link)(psi), stride * slope), None

    levels = stacked(prior), prior.roots[1:], jax.random.split(key, prior.levels)
    mean, guidance = jax.lax.scan(
        level, (jnp.zeros((draws, prior.dim)),) * 2, levels, reverse=True
    )[0]
    return mean - guidance


def dps(
    model: dts.Model, history: dts.History, draws: int, seed: int, stride: float = 1.0
) -> xr.Dataset:
    """Diffusion posterior sampling. Its misfit is in the rewards' units, and `stride` is ζ'."""
    chain = Chain(dps_centres, (stride * noise_sd(model.reward),))
    return completed(chain, model, history, draws, seed)


@functools.partial(jax.jit, static_argnames=("draws", "particles"))
def tds_centres(
    prior: dts.DiffusionPrior,
    evidence: Any,
    key: Array,
    draws: int,
    particles: int,
    variance: float,
) -> Array:
    """Algorithm 1 of Wu et al. (2023), resampling whenever half of the particles count.

    The twist is N(z; R ĉ(ψ), I + v R Rᵀ), where v = s² τ² / (s² + τ²) is what ψ would leave open of
    Gaussian data with the `variance` τ², at the noise s² = (1 - ᾱ) / ᾱ. A proposal is the reverse
    step, moved by its covariance times the twist's gradient.
    """
    sizes, turn = jnp.linalg.eigh((rows := evidence.rows * prior.links[0].scale) @ rows.T)

    def level(carry: tuple[Array, ...], inputs: Any) -> tuple[tuple[Array, ...], None]:
        (mean, slope, before, log_weights), (row, root, key) = carry, inputs
        link, (choose, propose) = step_of(prior, row), jax.random.split(key)
        uneven = (jax.nn.softmax(log_weights) ** 2).sum() > 2 / particles
        at = jnp.where(uneven, _resample(choose, log_weights, particles), jnp.arange(particles))
        shift, noise = slope[at] @ root, jax.random.normal(propose, mean.shape)
        psi, left_open = (
            mean[at] + (shift + noise) @ root.T,
            1 / (1 / variance + 1 / (1 / link.alpha_bar - 1)),
        )

        def twist(psi: Array) -> Array:
            misfit = (evidence.rows @ estimate(link, psi) - evidence.targets) @ turn
            return -(misfit**2 / (1 + left_open * sizes)).sum() / 2

        now, slope = jax.vmap(jax.value_and_grad(twist))(psi)
        step_over_proposal = (noise**2 - (shift + noise) ** 2).sum(1) / 2
        log_weights = jnp.where(uneven, 0.0, log_weights) + step_over_proposal + now - before[at]
        return (jax.vmap(link)(psi), slope, now, log_weights), None

    key, last = jax.random.split(key)
    top: Any = *(jnp.zeros((particles, prior.dim)),) * 2, *(jnp.zeros(particles),) * 2
    levels = stacked(prior), prior.roots[1:], jax.random.split(key, prior.levels)
    centres, _, twist, log_weights = jax.lax.scan(level, top, levels, reverse=True)[0]
    return centres[_resample(last, log_weights + evidence.log_likelihood(centres) - twist, draws)]


def _resample(key: Array, log_weights: Array, count: int) -> Array:
    points = (jax.random.uniform(key) + jnp.arange(count)) / count
    return jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights))[:-1], points)


def tds(
    model: dts.Model,
    history: dts.History,
    draws: int,
    seed: int,
    particles: int = 8192,
    variance: float = 1.0,
) -> xr.Dataset:
    """The twisted diffusion sampler, which tends to the truth as its `particles` grow.

    `variance` should be that of the data that the noise predictor was trained on.
    """
    return completed(Chain(tds_centres, (particles, variance)), model, history, draws, seed)
