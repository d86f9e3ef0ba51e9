"""The parts of LinUCB, GLM-TS and UCB-GLM that differ from Thompson sampling's own machinery.

The algorithms that section 5 cites have one parameter vector. Here each action has its own, as in
(1), which starts from zero with a ridge of one. None knows the diffusion prior.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.agent.choice import best, score_moments
from pp_dts.experiments.thompson import Thompson
from pp_dts.inference.online import archive
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.rewards.tilted import find_mode
from pp_dts.model.rewards import RewardFamily, curvature, noise_sd

RISK = 0.05  # δ, the chance that a confidence set fails


class LinUcb(Thompson):
    """Ridge regression, whose bound widens with the rounds. `width` is the bound S on ‖θ‖."""

    def select(self, belief: Belief, key: Array, context: Any, eligible: Any = None) -> Array:
        """The radius is σ √(d log((1 + t L²) / δ)) + S, with L² = d for contexts in [-1, 1]^d."""
        dim = self.learner.prior.dim
        noise = jnp.sqrt(dim * jnp.log((1 + belief.rounds * dim) / RISK))
        now = dataclasses.replace(self, width=noise + self.width / noise_sd(self.learner.family))
        return Thompson.select(now, belief, key, context, eligible)


class GlmTs(eqx.Module):
    """A Laplace approximation with a diagonal precision, updated by one observation at a time."""

    family: RewardFamily
    shape: tuple[int, int] = eqx.field(static=True)  # (K, d)
    name: str = eqx.field(static=True)

    def init(self, key: Array, rounds: int) -> tuple[Array, Array]:
        """Each weight's mean and variance."""
        return jnp.zeros(self.shape), jnp.ones(self.shape)

    def select(self, state: tuple[Array, Array], key: Array, context: Array) -> Array:
        """The best score under one draw of the weights."""
        (means, variances), (draw, tie) = state, jax.random.split(key)
        noise = jnp.sqrt((variances * context**2).sum(1)) * jax.random.normal(draw, self.shape[:1])
        return best(tie, (means * context).sum(1) + noise)

    def update(self, state: Any, context: Array, action: Array, reward: Array) -> Any:
        """Move to the mode, which lies along variance · context, and add the curvature there."""
        mean, variance = (field[action] for field in state)
        before, spread = mean @ context, variance @ context**2
        score = find_mode(self.family, reward, before, jnp.sqrt(spread))
        mean += variance * context * (score - before) / jnp.where(spread > 0, spread, 1.0)
        variance /= 1 + variance * context**2 * curvature(self.family, score, reward)
        return state[0].at[action].set(mean), state[1].at[action].set(variance)


class UcbGlm(eqx.Module):
    """The maximum likelihood score plus α ‖x‖, in the inverse of the action's Σ x xᵀ + I."""

    family: RewardFamily
    design: Learner  # ridge regression, of which only the variances are used
    actions: int = eqx.field(static=True)
    name: str = eqx.field(static=True)

    def init(self, key: Array, rounds: int) -> Any:
        """α = σ / κ · √(d / 2 · log(1 + 2 n / d) + log(1 / δ)).

        κ, the least slope of the mean reward, and σ² are taken as the curvature at a score of
        zero. For Bernoulli rewards that gives the narrowest bound that the theorem could allow.
        """
        dim, kappa = self.design.prior.dim, curvature(self.family, jnp.zeros(()), jnp.ones(()))
        alpha = jnp.sqrt((dim / 2 * jnp.log(1 + 2 * rounds / dim) - jnp.log(RISK)) / kappa)
        kept = archive.empty(self.actions, dim, rounds)
        return self.design.init(key, self.actions, rounds), kept, alpha

    def select(self, state: Any, key: Array, context: Array) -> Array:
        """The highest bound."""
        belief, kept, alpha = state
        sd = score_moments(self.design.prior, belief.ledger, belief.centre.mean, context)[1]
        return best(key, (kept.estimates * context).sum(1) + alpha * sd[: self.actions])

    def update(self, state: Any, context: Array, action: Array, reward: Array) -> Any:
        """Refit the chosen action to all its observations."""
        belief, kept, alpha = state
        kept = archive.record(kept, action, context, reward, 1.0)
        belief = self.design.update(belief, context, action, reward)
        count = belief.ledger.counts[belief.ledger.slots[action]]
        return belief, archive.refit(kept, self.family, 1.0, action, count)[0], alpha
