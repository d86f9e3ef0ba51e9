"""`chain="particles"`: twisted sequential Monte Carlo down the true chain.

At each level a particle is drawn from the true transition times the moment-matched chain's
evidence, and then weighted by how much better or worse the real link does than that evidence
promised. The product of the weights is the true posterior over the proposal, so the only error
is Monte Carlo error. Where a level's weights are too uneven to take at once, they are taken in
tempered steps, with resampling and Metropolis moves of that level between the steps.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from pp_dts.inference.chain.linear import LinearChain, condition
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Conditional, Evidence, conditional, cross
from pp_dts.model.axes import Array, Bool, Float, Index, Int, Key, LatentDraws, Scalar
from pp_dts.model.compiling import compiled
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import key_from, to_numpy

MOVES = 8  # Metropolis moves after each resampling
MAX_STEPS = 40  # tempered steps at one level
FEWEST_FAMILIES = 4  # below this the set cannot recover, so tempering gives up

Weighed = tuple[Float[Array, "N d"], Float[Array, "N"]]  # each particle's f(ψ) and log weight
Weigh = Callable[[Float[Array, "N d"], Float[Array, "N d"]], Weighed]  # from its mean and noise


class Particles(NamedTuple):
    """Weighted paths, in the order of their first ancestors, so that relatives are neighbours."""

    psi: Float[Array, "N L d"]
    centres: Float[Array, "N d"]
    log_weights: Float[Array, "N"]
    ess: Scalar
    evidence: Evidence  # on each ψ_ℓ: the moment-matched guide
    conditionals: Conditional  # the proposals

    def draw(self, key: Key, draws: int) -> LatentDraws:
        """Draws of ψ and the centre. Dependence shows as autocorrelation."""
        chosen = _resample(key, self.log_weights, draws)
        return self.psi[chosen], self.centres[chosen]

    def centre(self, seed: int) -> Normal:
        """The weighted moments of the centre, which need no seed."""
        return Normal.of(self.centres, special.softmax(self.log_weights))

    def log_evidence(self, prior: DiffusionPrior) -> float:
        """Their estimate of the log of the centre's likelihood, averaged over the prior."""
        proposals = cross(self.evidence, prior.roots[1:])
        estimate = special.logsumexp(self.log_weights) - np.log(len(self.log_weights))
        return estimate + proposals.log_normaliser - (proposals.evidence.targets[-1] ** 2).sum() / 2


class Swarm(NamedTuple):
    """The particles at one level."""

    parent: Int[Array, "N"]  # its row at the level above
    family: Int[Array, "N"]  # its row at the top level
    mean: Float[Array, "N d"]  # of its proposal
    noise: Float[Array, "N d"]  # that made it from the proposal
    linked: Float[Array, "N d"]  # f(ψ)
    gain: Float[Array, "N"]  # this level's log weight
    log_weights: Float[Array, "N"]


def effective_size(log_weights: Float[Array, "N"]) -> Scalar:
    """Kish's effective sample size."""
    return 1 / (jax.nn.softmax(log_weights) ** 2).sum()


def twist(
    seed: int,
    prior: DiffusionPrior,
    matched: LinearChain,
    evidence: Evidence,
    count: int,
    moves: int = MOVES,
) -> Particles:
    """Draw `count` weighted paths given `evidence` on the centre."""
    guides = condition(matched, evidence).evidence
    lifted = cross(guides, prior.roots[1:]).evidence
    below = Evidence.of(np.concatenate([evidence.table[None], lifted.table[:-1]]))
    proposals = conditional(guides, prior.roots[1:])
    return to_numpy(_sweep(key_from(seed), prior, proposals, guides, below, count, moves))


@functools.partial(compiled, static_argnums=(5, 6))
def _sweep(
    key: Key,
    prior: DiffusionPrior,
    proposals: Conditional,
    guides: Evidence,
    below: Evidence,
    count: int,
    moves: int,
) -> Particles:
    """Go down the levels. `guides` is the evidence on each ψ, and `below` that on its link."""

    def level(above: tuple[Any, ...], inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        prior_mean, family, log_weights = above
        index, key, proposal, guide, truth = inputs

        def weigh(mean: Float[Array, "N d"], noise: Float[Array, "N d"]) -> Weighed:
            psi = mean + noise @ proposal.root.T
            linked = prior.links(index, psi)
            return linked, truth.log_likelihood(linked) - guide.log_likelihood(psi)

        first, key = jax.random.split(key)
        mean = proposal.mean(prior_mean)
        noise = jax.random.normal(first, prior_mean.shape)
        swarm = Swarm(jnp.arange(count), family, mean, noise, *weigh(mean, noise), log_weights)
        swarm = _temper(key, swarm, weigh, moves)
        psi = swarm.mean + swarm.noise @ proposal.root.T
        return (swarm.linked, swarm.family, swarm.log_weights), (psi, swarm.parent)

    top = jnp.zeros((count, prior.dim)), jnp.arange(count), jnp.zeros(count)
    levels = jnp.arange(prior.levels), jax.random.split(key, prior.levels), proposals, guides, below
    (centres, family, log_weights), paths = jax.lax.scan(level, top, levels, reverse=True)
    psi = jax.lax.scan(lambda at, p: (p[1][at], p[0][at]), jnp.arange(count), paths)[1]
    ess = _genealogical_ess(centres, family, log_weights)
    return Particles(psi.swapaxes(0, 1), centres, log_weights, ess, guides, proposals)


def _temper(key: Key, swarm: Swarm, weigh: Weigh, moves: int) -> Swarm:
    """Raise the level's weight from the power 0 to 1, keeping half the effective size each step."""
    count = len(swarm.gain)

    def bearable(swarm: Swarm, rise: Scalar) -> Bool[Array, ""]:
        return effective_size(swarm.log_weights + rise * swarm.gain) >= count / 2

    def unfinished(carry: tuple[Any, ...]) -> Bool[Array, ""]:
        _, swarm, power, _, steps = carry
        alive = _families(swarm.family, swarm.log_weights) >= FEWEST_FAMILIES
        return ~bearable(swarm, 1 - power) & alive & (steps < MAX_STEPS)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        key, swarm, power, stride, steps = carry
        key, choose, move = jax.random.split(key, 3)

        def bisect(i: Index, log_rise: Scalar) -> Scalar:
            trial = log_rise + 16 / 2.0**i
            return jnp.where(bearable(swarm, (1 - power) * jnp.exp(trial)), trial, log_rise)

        rise = (1 - power) * jnp.exp(jax.lax.fori_loop(0, 9, bisect, -32.0))
        log_weights = swarm.log_weights + rise * swarm.gain
        chosen = _resample(choose, log_weights, count)
        swarm = jax.tree.map(lambda field: field[chosen], swarm)
        # The mean weight is kept, since it estimates the log evidence.
        swarm = swarm._replace(log_weights=jnp.full(count, jax.nn.logmeanexp(log_weights)))
        (swarm, stride), _ = jax.lax.scan(
            lambda carry, key: (_move(key, *carry, weigh, power + rise), None),
            (swarm, stride),
            jax.random.split(move, moves),
        )
        return key, swarm, power + rise, stride, steps + 1

    _, swarm, power, _, _ = jax.lax.while_loop(unfinished, step, (key, swarm, 0.0, 0.7, 0))
    return swarm._replace(log_weights=swarm.log_weights + (1 - power) * swarm.gain)


def _move(
    key: Key, swarm: Swarm, stride: Scalar, weigh: Weigh, power: Scalar
) -> tuple[Swarm, Scalar]:
    """One Crank-Nicolson Metropolis move, with the stride tuned towards 30% acceptance."""
    propose, decide = jax.random.split(key)
    fresh = jax.random.normal(propose, swarm.noise.shape)
    noise = jnp.sqrt(1 - stride**2) * swarm.noise + stride * fresh
    linked, gain = weigh(swarm.mean, noise)
    accept = jnp.log(jax.random.uniform(decide, gain.shape)) < power * (gain - swarm.gain)
    swarm = swarm._replace(
        noise=jnp.where(accept[:, None], noise, swarm.noise),
        linked=jnp.where(accept[:, None], linked, swarm.linked),
        gain=jnp.where(accept, gain, swarm.gain),
    )
    return swarm, jnp.minimum(stride * jnp.exp(2 * (accept.mean(dtype=float) - 0.3)), 1.0)


def _resample(key: Key, log_weights: Float[Array, "N"], draws: int) -> Int[Array, "m"]:
    """Systematic resampling, which keeps the order."""
    points = (jax.random.uniform(key) + jnp.arange(draws)) / draws
    chosen = jnp.searchsorted(jnp.cumsum(jax.nn.softmax(log_weights)), points)
    return jnp.minimum(chosen, len(log_weights) - 1)


def _families(family: Int[Array, "N"], log_weights: Float[Array, "N"]) -> Scalar:
    """The effective number of top-level ancestors that still have descendants."""
    return 1 / (jax.ops.segment_sum(jax.nn.softmax(log_weights), family, len(family)) ** 2).sum()


def _genealogical_ess(
    centres: Float[Array, "N d"], family: Int[Array, "N"], log_weights: Float[Array, "N"]
) -> Scalar:
    """How many independent draws would give the centre's worst coordinate as precisely.

    The weights cannot say, since resampling resets them. Families are nearly independent, so
    the variance between them can. That estimate needs enough families, hence the cap.
    """
    weights = jax.nn.softmax(log_weights)
    deviations = centres - weights @ centres
    variance = weights @ deviations**2
    error = (jax.ops.segment_sum(weights[:, None] * deviations, family, len(family)) ** 2).sum(0)
    varies = variance > 1e-24 * (centres**2).max(0)
    families = _families(family, log_weights)
    ess = jnp.where(varies, variance / error * (1 - 1 / families), jnp.inf).min()
    return jnp.clip(ess, 1.0, jnp.minimum(families**2, len(family)))
