"""`rewards="ep"`: expectation propagation, with one scalar Gaussian site for each observation.

Each sweep runs the recursion on the current sites, takes every site out of its own score's
marginal, and refits it against what is left. Sweeps are parallel, and damped if they oscillate.

A site is good only where the belief that it was fitted against has its mass. Under a wide prior,
many sites taken at once would leave a narrow belief far from the data, from which EP diverges as
Newton's method does. So a sweep's step is cut until no marginal narrows too fast.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.chain import Normal
from pp_dts.inference.grouping import Groups, Sites, summarise
from pp_dts.inference.recursion import pool
from pp_dts.inference.tilted import site
from pp_dts.model.rewards import RewardFamily

TOLERANCE = 2e-3  # on the change of any score's marginal in a sweep, in standard deviations
NARROWING = 8.0  # the most that a sweep may divide a score's variance by
CUT = 4.0  # divides a step that does more, and multiplies it again at each later sweep
SHORTEST = 1e-12  # step, which is taken whatever it does
BATCH = 4096  # rows in memory at once


class Sweep(NamedTuple):
    """The sites, the marginals of the scores under them, and the progress so far."""

    sites: Sites
    mean: Array
    variance: Array
    change: Array
    damping: Array  # the longest step that does not oscillate
    step: Array
    number: Array


def propagate(
    family: RewardFamily, groups: Groups, spread: Array, centre: Normal, sweeps: int
) -> Sweep:
    """Iterate to a fixed point. `spread` is the root of Σ_1 and `centre` the centre's prior."""

    def batched(array: Array) -> Array:
        return array.reshape(-1, min(BATCH, len(array)), *array.shape[1:])

    def marginals(sites: Sites) -> tuple[Array, Array]:
        evidence, actions = pool(summarise(groups, sites), spread)
        mean, root = centre.given(evidence)
        means = actions.gain @ mean + actions.offset
        roots = jnp.concatenate([actions.root, actions.gain @ root], axis=-1)

        def scores(batch: tuple[Array, Array]) -> tuple[Array, Array]:
            x, slots = batch
            return (x * means[slots]).sum(1), ((x[:, :, None] * roots[slots]).sum(1) ** 2).sum(1)

        results = jax.lax.map(scores, (batched(groups.contexts), batched(groups.slots)))
        return results[0].ravel(), results[1].ravel()

    def sweep(last: Sweep) -> Sweep:
        weights, targets = last.sites
        kept = jnp.maximum(1 - weights**2 * last.variance, 1e-14)
        variance = last.variance / kept
        mean = last.mean + variance * weights * (weights * last.mean - targets)
        cavities = jax.tree.map(batched, (groups.rewards, mean, variance))
        new = jax.tree.map(jnp.ravel, jax.lax.map(lambda batch: site(family, *batch), cavities))

        def attempt(longer: Sweep) -> Sweep:
            sites, step = _blend(last.sites, new, longer.step / CUT), longer.step / CUT
            return Sweep(sites, *marginals(sites), last.change, last.damping, step, last.number + 1)

        def refused(trial: Sweep) -> Array:
            gradual = (NARROWING * trial.variance >= last.variance).all()
            return (trial.number == last.number) | (~gradual & (trial.step > SHORTEST))

        # Starting from a stand-in for a refused step compiles the recursion once, not twice.
        untried = last._replace(step=CUT * jnp.minimum(last.damping, CUT * last.step))
        now = jax.lax.while_loop(refused, attempt, untried)

        moved = jnp.abs(now.mean - last.mean) * jnp.sqrt(now.variance)
        moved += jnp.abs(now.variance - last.variance) / 2
        change = (moved / jnp.where(now.variance > 0, now.variance, 1.0)).max() / now.step
        damping = jnp.clip(last.damping * jnp.where(change > last.change, 0.6, 1.1), 0.1, 1.0)
        return now._replace(change=change, damping=damping)

    zeros = jnp.zeros(len(groups.rewards))
    prior_roots = jnp.hstack([spread, centre.root])
    mean, variance = groups.contexts @ centre.mean, ((groups.contexts @ prior_roots) ** 2).sum(1)
    start = Sweep(Sites(zeros, zeros), mean, variance, *map(jnp.array, (jnp.inf, 1.0, 1.0, 0)))
    return jax.lax.while_loop(lambda s: (s.change > TOLERANCE) & (s.number < sweeps), sweep, start)


def _blend(old: Sites, new: Sites, step: Array) -> Sites:
    """Move part of the way, in natural parameters."""
    weights = jnp.sqrt((1 - step) * old.weights**2 + step * new.weights**2)
    information = (1 - step) * old.weights * old.targets + step * new.weights * new.targets
    return Sites(weights, information / jnp.where(weights > 0, weights, 1.0))
