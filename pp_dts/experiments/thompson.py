"""Algorithm 1 as a policy. The agent, the simulation and the baselines all run this code."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.agent.choice import best, choose_shared, score_moments
from pp_dts.inference.online.learner import Belief, Learner


class Thompson(eqx.Module):
    """Draw the latents, draw each action's score given them, and take the best.

    With a `width`, take instead the best of mean + width · sd, given the centre's mean.
    """

    learner: Learner
    width: Any
    actions: int = eqx.field(static=True)
    name: str = eqx.field(static=True)

    def init(self, key: Array, rounds: int) -> Belief:
        """The belief before any data."""
        return self.learner.init(key, self.actions, rounds)

    def update(self, belief: Belief, context: Array, action: Array, reward: Array) -> Belief:
        """Learn from the chosen action's context (d,) and its reward."""
        return self.learner.update(belief, context, action, reward)

    def select(
        self, belief: Belief, key: Array, context: Any, eligible: Array | None = None
    ) -> Array:
        """The position of the chosen action. `eligible` is a mask like the scores."""
        if context.ndim == 1 and eligible is None:
            above, below = jax.random.split(key)
            centre = self._centre(belief, above)
            return choose_shared(
                self.learner.prior, belief.ledger, centre, context, below, self.width
            )
        draw, tie = jax.random.split(key)
        return best(tie, self.scores(belief, draw, context, eligible))

    def scores(self, belief: Belief, key: Array, context: Any, eligible: Array | None) -> Array:
        """One joint draw of every action's x·θ, with -∞ for those that may not be chosen."""
        above, below = jax.random.split(key)
        centre = self._centre(belief, above)
        mean, sd = score_moments(self.learner.prior, belief.ledger, centre, context)
        noise = jax.random.normal(below, mean.shape) if self.width is None else self.width
        return (
            mean + sd * noise
            if eligible is None
            else jnp.where(eligible, mean + sd * noise, -jnp.inf)
        )

    def _centre(self, belief: Belief, key: Array) -> Array:
        if self.width is None:
            return self.learner.draw_centres(belief, key, 1)[0]
        return belief.centre.mean
