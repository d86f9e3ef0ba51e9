"""Equation (1) as a NumPyro program. It knows nothing of the recursion that it judges."""

from contextlib import nullcontext

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_dts.model.model import Data, Model, every_row
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import as_outcomes

NO_WEIGHT = 1e-37  # stands for zero, which NumPyro refuses as a scale


def program(model: Model, history: Data = None, observed: bool = True) -> None:
    """Model (1), for `MCMC`, `Predictive` and `render_model`.

    The sites are `psi_L` .. `psi_1` (d,), `centre` (d,), `theta` (K, d) and `reward` (n,).
    With `observed=False` the history's rewards are drawn afresh, as a predictive check needs.
    Each reward's likelihood is raised to its weight. Run it inside `jax.enable_x64(True)`.
    """
    contexts, actions, rewards, weights = every_row(model, history)

    centre = latents(model.prior)

    with numpyro.plate("action", len(model.actions)):
        theta = gaussian("theta", centre, model.prior, 1)

    scores = jnp.sum(contexts * theta[actions], axis=-1)
    reward = model.reward.distribution(scores)
    rounds = numpyro.plate("round", len(scores)) if len(scores) else nullcontext()
    with rounds, numpyro.handlers.scale(scale=weights.clip(NO_WEIGHT)):
        numpyro.sample("reward", reward, obs=as_outcomes(reward, rewards) if observed else None)


def latents(prior: DiffusionPrior) -> Array:
    """The first two lines of (1): ψ_L down to ψ_1. Returns the centre f_1(ψ_1)."""
    mean = jnp.zeros(prior.dim)
    for level in range(prior.levels, 0, -1):
        psi = gaussian(f"psi_{level}", mean, prior, level + 1)
        mean = jnp.asarray(prior.links[level - 1](psi), float)
    return numpyro.deterministic("centre", mean)


def gaussian(name: str, mean: Array, prior: DiffusionPrior, level: int) -> Array:
    """A site N(mean, Σ_level). A singular one has no density, so its noise is sampled instead."""
    root = jnp.asarray(prior.roots[level - 1])
    if not prior.singular[level - 1]:
        return numpyro.sample(name, dist.MultivariateNormal(mean, scale_tril=root))
    noise = numpyro.sample(f"{name}_noise", dist.Normal(jnp.zeros(prior.dim)).to_event(1))
    return numpyro.deterministic(name, mean + noise @ root.T)
