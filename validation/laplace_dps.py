"""LaplaceDPS (Kveton et al., 2024): the worked example of judging an outside sampler.

Each reverse step of the diffusion takes the evidence on the centre as if it were about
ψ / √ᾱ: precision Σ⁻¹ + G / ᾱ and information Σ⁻¹ μ + B / √ᾱ, measured from the data's mean.
`sampler` is all that `compare`, `calibrate` and `simulate` need.
"""

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

import pp_dts as dts


@jax.jit
def centres(prior: dts.DiffusionPrior, precision: Array, information: Array, noise: Array) -> Array:
    """Draws (n, d) from standard normal `noise` (L, n, d), for a trained diffusion prior."""
    mean = jnp.zeros(noise.shape[1:])
    for level in reversed(range(prior.levels)):
        link, root = prior.links[level], jnp.linalg.cholesky(prior.covariances[level + 1])
        stretch = 1 / jnp.sqrt(link.alpha_bar)
        guess = link.mean + stretch * (mean - link.origin)  # of the centre
        inner = jnp.eye(prior.dim) + stretch**2 * root.T @ precision @ root
        spread = root @ jnp.linalg.inv(jnp.linalg.cholesky(inner)).T
        pull = stretch * (information - guess @ precision) @ spread
        mean = jax.vmap(link)(mean + (pull + noise[level]) @ spread.T)
    return mean


def sampler(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """LaplaceDPS for the centre, and (5) for the actions given it."""
    rng, prior, known = np.random.default_rng(seed), model.prior, dts.fit(model, history, "paper")
    with jax.enable_x64(True):
        evidence = known.evidence(0)
        noise = rng.normal(size=(prior.levels, draws, prior.dim))
        centre = np.asarray(centres(prior, evidence.precision, evidence.information, noise))
    theta = [
        known.action_conditional(a).draw(centre, rng.normal(size=centre.shape))
        for a in model.actions
    ]
    return xr.Dataset(
        {
            "theta": (("chain", "draw", "action", "feature"), np.stack(theta, axis=1)[None]),
            "centre": (("chain", "draw", "feature"), centre[None]),
        }
    )
