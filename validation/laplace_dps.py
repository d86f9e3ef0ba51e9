"""LaplaceDPS (Kveton et al., 2024): the worked example of judging an outside sampler.

Each reverse step of the diffusion takes the evidence on the centre as if it were about
ψ / √ᾱ: precision Σ⁻¹ + G / ᾱ and information Σ⁻¹ μ + B / √ᾱ, measured from the data's mean.
`sampler` is all that `compare` and `calibrate` need, and `policy` is for `simulate`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

import pp_dts as dts
from pp_dts.bandit.thompson import Thompson
from pp_dts.inference.online import Belief
from pp_dts.inference.recursion import Conditional, Evidence, cross, descend, through


@jax.jit
def centres(prior: dts.DiffusionPrior, evidence: Evidence, noise: Array) -> Array:
    """Draws (n, d) from standard normal `noise` (L, n, d), for a trained diffusion prior."""

    def step(alpha_bar: Array, origin: Array, root: Array) -> Conditional:
        stretch = 1 / jnp.sqrt(alpha_bar)
        shift = prior.links[0].mean - stretch * origin
        return cross(through(evidence, stretch * jnp.eye(prior.dim), shift), root)[1]

    alpha_bars = jnp.stack([link.alpha_bar for link in prior.links])
    origins = jnp.stack([link.origin for link in prior.links])
    return descend(jax.vmap(step)(alpha_bars, origins, prior.roots[1:]), prior.links, noise)[1]


def sampler(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """LaplaceDPS for the centre, and (5) for the actions given it."""
    rng, prior, known = np.random.default_rng(seed), model.prior, dts.fit(model, history, "paper")
    with jax.enable_x64(True):
        noise = rng.normal(size=(prior.levels, draws, prior.dim))
        centre = np.asarray(centres(prior, known.evidence(0), noise))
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


class _Policy(Thompson):
    def _centre(self, belief: Belief, key: Array) -> Array:
        prior = self.learner.prior
        return centres(
            prior, belief.evidence, jax.random.normal(key, (prior.levels, 1, prior.dim))
        )[0]


def policy(model: dts.Model) -> Thompson:
    """The paper's agent, which keeps the evidence on the centre, but with this draw."""
    return _Policy(dts.policies.dts(model, "paper").learner, None, len(model.actions), "LaplaceDPS")
