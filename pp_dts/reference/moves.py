"""One Markov move of every particle, which leaves a tempered collapsed model unchanged.

The tempered density is prior(ψ) · N(u) times the factors of `Collapsed.log_factors`, each
raised to its own power. The levels move by Hamiltonian Monte Carlo, given u. Then each action's u
moves alone, so that thousands of actions cost no acceptance.

NumPyro's integrator is not used, since it computes the energy at every step. Under Bernoulli
rewards that costs several times the force, and only the ends of a path need it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.model.axes import Array, Float, Index, Int, Key, Scalar
from pp_dts.model.compiling import compiled
from pp_dts.model.prior import DiffusionPrior
from pp_dts.reference.collapse import Collapsed, Remainder
from pp_dts.reference.frame import Frame, enter, leave, prior_frame
from pp_dts.reference.proof import hidden

Phase = tuple[Float[Array, "L N d"], Float[Array, "L N d"]]  # the levels' z, and its momentum


class State(NamedTuple):
    """Particles. The first two fields fix the others. A field that is not needed may be None."""

    noise: Float[Array, "L N d"]  # e
    own: Float[Array, "u N"]  # u
    psi: Float[Array, "L N d"]
    centre: Float[Array, "N d"]
    factors: Float[Array, "N factors"]  # from `Collapsed.log_factors`

    def take(self, chosen: Int[Array, "m"] | slice) -> "State":
        """The particles at these places."""
        by_column = (field[:, chosen] for field in self[:3])
        return State(*by_column, self.centre[chosen], self.factors[chosen])  # type: ignore[call-arg]

    @classmethod
    def joined(cls, states: list["State"]) -> "State":
        """The particles of several states, in their order."""
        axes = 1, 1, 1, 0, 0
        return cls(*map(np.concatenate, zip(*states, strict=True), axes))

    def log_density(self, powers: Float[Array, "factors"]) -> Float[Array, "N"]:
        """Each particle's log density, up to a constant, with the factors at these powers."""
        own = 0.0 if self.own is None else (self.own**2).sum(0)
        return self.factors @ powers - ((self.noise**2).sum((0, 2)) + own) / 2

    def flattened(
        self, prior: DiffusionPrior, seen: int, powers: Float[Array, "factors"]
    ) -> tuple[Float[Array, "N values"], Float[Array, "N"]]:
        """ψ, the centre and the first `seen` of u end to end, and the log density of those."""
        noise, own, psi, centre, factors = map(np.asarray, self)
        effective = State(noise * ~hidden(prior)[1:, None], own[:seen], psi, centre, factors)
        return np.hstack([*psi, centre, own[:seen].T]), effective.log_density(powers)


@compiled
def evaluate(problem: Collapsed, noise: Float[Array, "L N d"], own: Float[Array, "u N"]) -> State:
    """The state with this e and u."""
    _, psi, centre = leave(problem.prior, prior_frame(problem.prior), noise)
    offsets = None if problem.remainder is None else problem.remainder.offsets(own)
    return State(noise, own, psi, centre, problem.log_factors(centre, offsets))


def move(
    problem: Collapsed,
    frame: Frame,
    state: State,
    powers: Float[Array, "factors"],
    step: Scalar,
    leaps: Index,
    seed: Index,
) -> tuple[State, Scalar]:
    """The next state, and the share of paths that were accepted."""
    kick, jitter, decide, own_key = jax.random.split(jax.random.key(seed, impl="philox4x32"), 4)
    prior = problem.prior
    rest = problem.remainder
    count = len(state.centre)
    offsets = None if rest is None else rest.offsets(state.own)

    def at(white: Float[Array, "L N d"]) -> State:
        noise, psi, centre = leave(prior, frame, white)
        return State(noise, None, psi, centre, problem.log_factors(centre, offsets))

    # Steps of many sizes suit particles in narrow places too, and no path returns to its start.
    steps = step * jax.random.uniform(jitter, (count, 1), minval=0.3)

    def leap(_: Index, path: Phase) -> Phase:
        white = path[0] + steps / 2 * path[1]
        force = jax.grad(lambda white: at(white).log_density(powers).sum())(white)
        momentum = path[1] + steps * force
        return white + steps / 2 * momentum, momentum

    first = jax.random.normal(kick, state.noise.shape)
    white, last = jax.lax.fori_loop(0, leaps, leap, (enter(prior, frame, state.noise), first))
    old = state._replace(own=None)
    new = at(white)
    gain = new.log_density(powers) - old.log_density(powers) + (first**2 - last**2).sum((0, 2)) / 2
    accept = jnp.log(jax.random.uniform(decide, (count,))) < gain
    state = jax.tree.map(lambda new, old: jnp.where(accept[:, None], new, old), new, old)._replace(
        own=state.own
    )
    if rest is not None and offsets is not None:
        state = _move_actions(rest, state, offsets, powers, own_key)
    return state, accept.mean(dtype=float)


def _move_actions(
    rest: Remainder,
    state: State,
    offsets: Float[Array, "n N"],
    powers: Float[Array, "factors"],
    key: Key,
) -> State:
    """Crank-Nicolson Metropolis moves, of which half are fresh draws and half of any size."""
    turn, propose, decide = jax.random.split(key, 3)
    angle = jax.random.uniform(turn, (len(state.centre),), maxval=jnp.pi).clip(max=jnp.pi / 2)
    own = jnp.cos(angle) * state.own + jnp.sin(angle) * jax.random.normal(propose, state.own.shape)
    new, old = (jnp.stack(rest.log_terms(state.centre, x), 2) for x in (rest.offsets(own), offsets))
    gains = jax.ops.segment_sum(new - old, rest.actions, len(rest.actions))
    accept = jnp.log(jax.random.uniform(decide, gains.shape[:2])) < gains @ powers[-2:]
    return state._replace(
        own=jnp.where(accept[rest.owners], own, state.own),
        factors=state.factors.at[:, -2:].add(jnp.where(accept[:, :, None], gains, 0.0).sum(0)),
    )
