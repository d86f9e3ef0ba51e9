"""Particles online: reweighted exactly by each observation, and redrawn once worn out."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.chain.fallback import degenerate
from pp_dts.inference.chain.particles import Particles, effective_size
from pp_dts.inference.method import Method

PATIENCE = 8  # after a degenerate set, the next try waits for this many times the data


class Cloud(NamedTuple):
    """Weighted draws of the centre."""

    centres: Any  # (N, d)
    log_weights: Any  # (N,)
    key: Any  # as raw data
    ess: Any  # when they were drawn
    born: Any  # the round of that

    def draw(self, key: Array, draws: int) -> Array:
        """Independent picks, (draws, d)."""
        weights = jax.nn.softmax(self.log_weights)
        return self.centres[jax.random.choice(key, len(weights), (draws,), p=weights)]

    def is_due(self, method: Method, rounds: Array) -> Array:
        """Whether to draw them anew."""
        worn = effective_size(self.log_weights) < method.particles / 4
        return jnp.where(degenerate(method, self.ess), rounds >= PATIENCE * self.born, worn)

    def next_key(self, rounds: Any) -> Array:
        """The key of that draw."""
        return jax.random.fold_in(jax.random.wrap_key_data(self.key, impl="philox4x32"), rounds)

    def renewed(self, fresh: Particles, rounds: Any) -> "Cloud":
        """With the particles that it gave."""
        return Cloud(fresh.centres, fresh.log_weights, self.key, fresh.ess, rounds)
