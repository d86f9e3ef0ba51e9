"""Particles online: reweighted exactly by each observation, and redrawn once worn out."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.particles import Particles, effective_size, least_ess

PATIENCE = 8  # after a degenerate set, the next try waits for this many times the data


class Cloud(NamedTuple):
    """Weighted draws of the centre."""

    centres: Array  # (N, d)
    log_weights: Array  # (N,)
    key: Array  # as raw data, which can be saved
    retry: Array  # zero while the set is sound, and otherwise the round of the next try

    def draw(self, key: Array, draws: int) -> Array:
        """Independent picks, (draws, d)."""
        return self.centres[jax.random.choice(key, len(self.centres), (draws,), p=self.weights)]

    @property
    def weights(self) -> Array:
        """Normalised."""
        return jax.nn.softmax(self.log_weights)


def advance(
    cloud: Cloud, gain: Array, rounds: Array, redraw: Callable[[Array], Particles]
) -> Cloud:
    """Take in `gain`, each particle's log-likelihood of the new data."""
    cloud = cloud._replace(log_weights=cloud.log_weights + gain)
    count = len(cloud.centres)

    def renew() -> Cloud:
        key = jax.random.wrap_key_data(cloud.key, impl="philox4x32")
        fresh = redraw(jax.random.fold_in(key, rounds))
        retry = jnp.where(fresh.ess >= least_ess(count), 0, PATIENCE * rounds)
        return Cloud(fresh.centres, fresh.log_weights, cloud.key, retry.astype(cloud.retry.dtype))

    worn = effective_size(cloud.log_weights) < count / 4
    due = jnp.where(cloud.retry > 0, rounds >= cloud.retry, worn)
    return jax.lax.cond(due, renew, lambda: cloud)
