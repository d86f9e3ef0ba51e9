"""A fast method from end to end, as pure functions: both seams around the one recursion."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference import ep, mle
from pp_dts.inference.chain import (
    GaussianLatents,
    IdentityLatents,
    LinearChain,
    condition,
    condition_as_identity,
)
from pp_dts.inference.grouping import (
    Groups,
    Rows,
    Sites,
    for_each_action,
    gaussian_evidence,
    summarise,
)
from pp_dts.inference.method import Method
from pp_dts.inference.particles import Particles, twist
from pp_dts.inference.recursion import Conditional, Evidence, pool
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import RewardFamily, noise_sd

Latents = GaussianLatents | IdentityLatents | Particles


class Solution(NamedTuple):
    """A posterior's arrays. The first two fields have a row for each slot."""

    evidence: Evidence
    conditionals: Conditional
    centre_evidence: Evidence
    latents: Latents
    fallback: GaussianLatents | None  # for particles that may degenerate


@functools.partial(jax.jit, static_argnames="method")
def gather(
    prior: DiffusionPrior,
    family: RewardFamily,
    matched: LinearChain,
    groups: Groups,
    method: Method,
) -> tuple[Evidence, dict[str, Array], Sites | None]:
    """The rewards seam: each slot's evidence, diagnostics of the search for it, and EP's sites."""
    if method.rewards == "exact":
        return gaussian_evidence(groups, noise_sd(family)), {}, None

    if method.rewards == "mle":

        def at_maximum(rows: Rows) -> tuple[Evidence, Array]:
            theta, converged = mle.maximise(family, rows, method.ridge, jnp.zeros(prior.dim))
            return mle.laplace(family, rows, theta), converged

        evidence, converged = for_each_action(at_maximum, groups, groups.rewards)
        return evidence, {"mle_failures": (~converged).sum()}, None

    last = ep.propagate(family, groups, prior.roots[0], matched.centre(), method.sweeps)
    diagnostics = {"ep_sweeps": last.number, "ep_change": last.change}
    return summarise(groups, last.sites), diagnostics, last.sites


@functools.partial(jax.jit, static_argnames="method")
def solve(
    prior: DiffusionPrior, matched: LinearChain, evidence: Evidence, key: Array, method: Method
) -> Solution:
    """The chain seam: pool the actions' evidence on the centre, and take it up the chain."""
    pooled, conditionals = pool(evidence, prior.roots[0])
    latents: Latents
    if method.chain == "identity":
        latents = condition_as_identity(prior, pooled)
    elif method.chain == "particles":
        latents = twist(key, prior, matched, pooled, method.particles)
    else:
        latents = condition(matched, pooled)
    spare = method.chain == "particles" and method.fallback
    return Solution(
        evidence, conditionals, pooled, latents, condition(matched, pooled) if spare else None
    )


def draw_actions(conditionals: Conditional, slots: Array, key: Array, centres: Array) -> Array:
    """θ (actions, draws, d), given one centre for each draw: the last loop of Algorithm 1."""

    def one(action: tuple[Array, Array]) -> Array:
        slot, key = action
        conditional = jax.tree.map(lambda field: jnp.asarray(field)[slot], conditionals)
        return conditional.draw(centres, jax.random.normal(key, centres.shape))

    return jax.lax.map(one, (slots, jax.random.split(key, len(slots))))
