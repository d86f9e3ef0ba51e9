"""The world that policies play in: where parameters, contexts and rewards come from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from scipy import special

from pp_dts.agent.pooled import Pooled
from pp_dts.errors import InputError
from pp_dts.model.compiling import compiled
from pp_dts.model.contexts import Features, in_order
from pp_dts.model.inputs import instance, one_of, whole_number
from pp_dts.model.model import Model, with_dispersions
from pp_dts.model.prior import draw_latents
from pp_dts.model.rewards import Bernoulli, Gaussian, RewardFamily, sample_reward
from pp_dts.model.tracing import key_from
from pp_dts.tables.frames import as_pandas, is_frame

CONTEXTS = ("shared", "per-action")
POOL = 100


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
        self.model = with_dispersions(model, 1.0)  # since its rewards are the family's own
        self.contexts = one_of(contexts, "contexts", CONTEXTS)
        shape = len(model.actions), model.prior.dim
        features = Features(model.prior.dim, model.prior.schema)

        if pool is None:
            self.pool = None
            self.pool_size = None if contexts == "shared" else POOL
        elif np.isscalar(pool):
            self.pool = None
            self.pool_size = whole_number(pool, "pool")
        else:
            self.pool = np.array(features.read(pool, "pool")[0])
            self.pool_size = len(self.pool)
            if self.pool.shape[1:] != shape[1:] or not self.pool_size:
                raise InputError(f"pool must have shape (P, {shape[1]}), not {self.pool.shape}.")

        self.parameters = None
        if parameters is not None:
            parameters = as_pandas(parameters, "parameters")
            if is_frame(parameters) and len(parameters) == shape[0]:
                parameters = features.by_action(parameters, model.actions, "parameters")
            given = in_order(parameters, features.names, "parameters")
            if given.shape[-2:] != shape or given.ndim > 3 or not given.size:
                raise InputError(f"parameters must end in the shape {shape}, not {given.shape}.")
            self.parameters = given.reshape(-1, *shape)


class Round(NamedTuple):
    """What a round holds, whoever plays it."""

    context: np.ndarray | Pooled  # (d,), or one for each action
    best: float  # the highest score that it allows
    noise: float  # uniform, and what makes the reward random


class Run:
    """One problem of an environment. The `seed` and the run's `number` fix all that it draws.

    Attributes:
        theta: (K, d).
        centres: each action's centre, or one row for them all.
    """

    def __init__(self, environment: Environment, seed: int, number: int) -> None:
        self.environment = environment
        self._rng = np.random.default_rng([seed, 5, number])
        model = environment.model
        given = environment.parameters
        groups = model.grouping
        if given is None:
            key = key_from(int(self._rng.integers(2**63)))
            centres = np.array(_draw_centres(model.prior, key, len(groups.labels)))
            self.centres = centres[groups.of_action]
            noise = self._rng.standard_normal((len(model.actions), model.prior.dim))
            self.theta = self.centres + noise @ model.prior.roots[0].T
        else:
            self.theta = given[number % len(given)]
            self.centres = (
                pd.DataFrame(self.theta).groupby(groups.of_action).transform("mean").to_numpy()
            )

    def rounds(self) -> Iterator[Round]:
        """The rounds, without end."""
        world = self.environment
        rng = self._rng
        count, dim = self.theta.shape
        pool = world.pool
        if pool is None and world.pool_size:
            pool = rng.uniform(-1, 1, (world.pool_size, dim))
        while world.contexts == "shared":
            context = rng.uniform(-1, 1, dim) if pool is None else rng.choice(pool)
            yield Round(context, (self.theta @ context).max(), rng.random())
        scores = self.theta @ pool.T
        starts = len(pool) * np.arange(count)  # of each action's row, among all the scores
        while True:
            picks = (len(pool) * rng.random(count)).astype(int)
            yield Round(Pooled(pool, picks), scores.take(starts + picks).max(), rng.random())


def reward_at(family: RewardFamily, score: float, noise: float) -> float:
    """The reward that a round's `noise` gives at this score."""
    if type(family) is Gaussian:
        return score + family.sigma * special.ndtri(max(noise, 2.0**-54))
    if type(family) is Bernoulli:
        return float(noise < special.expit(score))
    return float(_draw_reward(family, int(noise * 2**53), score))


_draw_centres = compiled(lambda *given: draw_latents(*given)[1], static_argnums=2)
_draw_reward = compiled(
    lambda family, seed, score: sample_reward(family, jax.random.key(seed), score)
)
