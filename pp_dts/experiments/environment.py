"""The world that policies play in: where parameters, contexts and rewards come from."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.agent.choice import Pooled
from pp_dts.errors import InputError
from pp_dts.inference.online.ledger import UNCHECKED
from pp_dts.model.inputs import instance, one_of, real_array, whole_number
from pp_dts.model.model import Model
from pp_dts.model.prior import draw_latents, draw_parameters

CONTEXTS = ("shared", "per-action")
POOL = 100


class Instance(NamedTuple):
    """One run's problem."""

    centre: Array  # (d,)
    theta: Array  # (K, d)
    pool: Array  # (P, d)
    scores: Array  # the best for each shared context (P,), or all of them (P, K)


class Environment(eqx.Module):
    """A source of bandit problems. Its model need not be the one that a policy believes.

    Args:
        model: gives the rewards and, unless `parameters` is given, each run's θ.
        contexts: "shared" for one context a round, or "per-action" for one for each action.
        pool: where contexts come from. An array (P, d) is drawn from uniformly. A count makes
            such an array for each run, uniform in [-1, 1]^d. By default shared contexts are
            fresh draws from that cube, and per-action ones come from a pool of 100.
        parameters: fixed θ, (K, d), or several catalogues (M, K, d) that the runs take in turn.
    """

    model: Model
    pool: Any
    parameters: Any
    contexts: str = eqx.field(static=True)
    pool_size: int | None = eqx.field(static=True)

    def __init__(
        self, model: Model, contexts: str = "shared", pool: Any = None, parameters: Any = None
    ) -> None:
        instance(model, "model", Model)
        if not isinstance(contexts, str):
            raise InputError("contexts is 'shared' or 'per-action'; give their values as pool=.")
        self.model, self.contexts = model, one_of(contexts, "contexts", CONTEXTS)
        shape = len(model.actions), model.prior.dim

        if pool is None:
            self.pool, self.pool_size = None, None if contexts == "shared" else POOL
        elif np.isscalar(pool):
            self.pool, self.pool_size = None, whole_number(pool, "pool")
        else:
            self.pool = real_array(pool, "pool")
            self.pool_size = len(self.pool)
            if self.pool.shape[1:] != shape[1:] or not self.pool_size:
                raise InputError(f"pool must have shape (P, {shape[1]}), not {self.pool.shape}.")

        self.parameters = None
        if parameters is not None:
            given = real_array(parameters, "parameters")
            if given.shape[-2:] != shape or given.ndim > 3 or not given.size:
                raise InputError(f"parameters must end in the shape {shape}, not {given.shape}.")
            self.parameters = given.reshape(-1, *shape)


def draw_instance(environment: Environment, key: Array, run: Array, rounds: int) -> Instance:
    """Draw a problem, and work out its scores ahead so that a round need not."""
    model, (latent, own, placing) = environment.model, jax.random.split(key, 3)
    if environment.parameters is None:
        centre = draw_latents(model.prior, latent, 1)[1][0]
        theta = draw_parameters(model.prior, own, centre, len(model.actions))
    else:
        theta = environment.parameters[run % len(environment.parameters)]
        centre = theta.mean(0)

    pool = environment.pool
    if pool is None:
        shape = environment.pool_size or rounds, model.prior.dim
        pool = jax.random.uniform(placing, shape, minval=-1.0, maxval=1.0)
    if environment.contexts == "per-action":
        return Instance(centre, theta, pool, pool @ theta.T)
    batch = max(1, min(len(pool), 2**20 // len(theta)))
    return Instance(
        centre, theta, pool, jax.lax.map(lambda x: (theta @ x).max(), pool, batch_size=batch)
    )


def draw_context(
    environment: Environment, problem: Instance, key: Array, round_: Array
) -> tuple[Any, Array]:
    """One round's context, (d,) or `Pooled`, and the best score that it allows."""
    if environment.pool_size is None:
        return problem.pool[round_], problem.scores[round_]
    shape = () if environment.contexts == "shared" else problem.theta.shape[:1]
    # The bias of this remainder is P / 2³², and it takes half the random bits of randint.
    picks = jnp.int32(jax.random.bits(key, shape, jnp.uint32) % environment.pool_size)
    if environment.contexts == "shared":
        return problem.pool[picks], problem.scores[picks]
    scores = problem.scores.at[picks, jnp.arange(len(picks))].get(**UNCHECKED)
    return Pooled(problem.pool, picks), scores.max()
