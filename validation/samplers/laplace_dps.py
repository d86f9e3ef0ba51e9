"""LaplaceDPS (Kveton et al., 2024): the worked example of judging an outside sampler.

Each reverse step of the diffusion takes the evidence on the centre as if it were about
ψ / √ᾱ: precision Σ⁻¹ + G / ᾱ and information Σ⁻¹ μ + B / √ᾱ, measured from the data's mean.
It fills only the chain seam, so `dts.Method(chain=Chain(centres))` is all that a benchmark needs.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

import pp_dts as dts
from pp_dts.fitting import fit_quietly
from pp_dts.model.model import under


def stacked(prior: dts.DiffusionPrior) -> Any:
    """A diffusion's links as one, whose arrays have a first axis that a scan can run over."""
    links = [dataclasses.replace(link, predictor=None) for link in prior.links]
    return jax.tree.map(lambda *arrays: jnp.stack(arrays), *links)


def step_of(prior: dts.DiffusionPrior, row: Any) -> Any:
    """The link that one row of `stacked` stands for."""
    return dataclasses.replace(row, predictor=prior.links[0].predictor)


@functools.partial(jax.jit, static_argnames="draws")
def centres(prior: dts.DiffusionPrior, evidence: Any, key: Array, draws: int) -> Array:
    """Draws (draws, d), for a prior that is a diffusion."""

    def level(mean: Array, inputs: Any) -> tuple[Array, None]:
        row, root, key = inputs
        link, stretch = step_of(prior, row), 1 / jnp.sqrt(row.alpha_bar)
        guess = link.mean + stretch * (mean - link.origin)  # of the centre
        inner = jnp.eye(prior.dim) + stretch**2 * root.T @ evidence.precision @ root
        narrowed = root @ jnp.linalg.inv(jnp.linalg.cholesky(inner)).T
        shift = stretch * (evidence.information - guess @ evidence.precision) @ narrowed
        psi = mean + (shift + jax.random.normal(key, mean.shape)) @ narrowed.T
        return jax.vmap(link)(psi), None

    levels = stacked(prior), prior.roots[1:], jax.random.split(key, prior.levels)
    return jax.lax.scan(level, jnp.zeros((draws, prior.dim)), levels, reverse=True)[0]


@dataclasses.dataclass(frozen=True)
class Chain:
    """A compiled function for the centres, with its settings, as a `Method` takes it."""

    centres: Callable[..., Array]  # of (prior, evidence, key, draws, *settings)
    settings: tuple[Any, ...] = ()

    def __call__(self, prior: dts.DiffusionPrior, evidence: Any, draws: int, seed: int) -> Array:
        key = jax.random.key(seed, impl="philox4x32")
        return self.centres(prior, evidence, key, draws, *self.settings)


def completed(
    chain: Chain, model: dts.Model, history: dts.History, draws: int, seed: int
) -> xr.Dataset:
    """The centre from `chain`, and the actions given it by (5), for Gaussian rewards.

    `Method(chain=chain)` gives the same, but first matches the prior's moments, which other rewards
    need. Here the evidence comes from a model that has no chain, so that a time is the sampler's.
    """
    bare = dts.DiffusionPrior([np.eye(model.prior.dim)], [model.prior.covariances[0], 1.0])
    method = dts.Method(
        "exact", lambda _, *others: chain(model.prior, *others), particles=max(draws, 32)
    )
    return fit_quietly(under(model, bare), history, method, seed).sample(draws, seed)


def sampler(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """LaplaceDPS."""
    return completed(Chain(centres), model, history, draws, seed)
