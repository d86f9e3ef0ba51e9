"""Policies played against each other on common problems, for the Bayes regret (2)."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from pp_dts.bandit import policies as library
from pp_dts.bandit.environment import Environment, draw_context, draw_instance
from pp_dts.errors import InputError
from pp_dts.inference.method import RULES, Method
from pp_dts.model.inputs import check_memory, instance, one_of, whole_number
from pp_dts.model.rewards import sample_reward
from pp_dts.model.tracing import float64, key_from
from pp_dts.report import tables


@dataclass(frozen=True)
class Simulation:
    """`regret` maps each policy's name to its cumulative regret, (runs, rounds)."""

    regret: dict[str, np.ndarray]

    @property
    def table(self) -> pd.DataFrame:
        """Each policy's mean final `regret` and its `standard_error`."""
        return tables.final_regret(self.regret)

    def difference(self, first: str, second: str) -> tuple[float, float]:
        """The first policy's final regret less the second's, and its paired standard error."""
        for name in (first, second):
            one_of(name, "a policy's name", list(self.regret))
        mean, error = tables.mean_and_error(self.regret[first][:, -1] - self.regret[second][:, -1])
        return float(mean), float(error)

    def plot(self, ax: Any = None) -> Any:
        """Mean regret by round, with bands of one standard error. Returns the Figure."""
        from pp_dts.report.figures import regret_curves

        return regret_curves(self.regret, ax)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)


class _Player(NamedTuple):
    init: Callable[..., Any]
    select: Callable[..., Any]
    update: Callable[..., Any]
    reveal: Callable[..., Any] | None
    reads_pools: bool


def simulate(
    environment: Environment,
    policies: Sequence[Any] | Mapping[str, Any],
    rounds: int = 5000,
    runs: int = 50,
    seed: int = 0,
) -> Simulation:
    """Play every policy on the same `runs` problems, with the same contexts and noise.

    Args:
        environment: an `Environment`.
        policies: a list, or a mapping from names. Each is a policy, a method of dTS such as
            "auto" or "paper", or the name of a baseline in `policies`, such as "lints". Those
            given by name believe the environment's model.
        rounds: n.
        runs: how many problems to draw.
        seed: fixes the problems and all the policies' draws.
    """
    instance(environment, "environment", Environment)
    rounds, runs = whole_number(rounds, "rounds"), whole_number(runs, "runs")
    named = _named(environment, policies)
    actions, dim = len(environment.model.actions), environment.model.prior.dim
    scored = environment.pool_size or 0 if environment.contexts == "per-action" else 0
    check_memory(actions * max(dim, scored), "One problem", "Use fewer actions or a smaller pool")
    check_memory(rounds * max(runs * len(named), dim), "The results", "Play fewer rounds or runs")

    players = [
        _Player(
            p.init, p.select, p.update, getattr(p, "reveal", None), isinstance(p, library.Thompson)
        )
        for p in named.values()
    ]

    @float64
    def one(run: int) -> np.ndarray:
        key = jax.random.fold_in(key_from(seed, 5), run)
        return np.asarray(_play(environment, players, key, np.int64(run), rounds))

    results = [one(0)]  # compiles, so that the threads do not each do it
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        regret = np.stack([*results, *threads.map(one, range(1, runs))]).cumsum(axis=1)
    for index, name in enumerate(named):
        if not np.isfinite(regret[:, -1, index]).all():
            raise InputError(
                f"The regret of {name!r} is not finite: it chose a position outside 0 .. "
                f"{actions - 1}, or its scores or the environment's mean reward overflowed."
            )
    return Simulation({name: regret[:, :, index] for index, name in enumerate(named)})


@eqx.filter_jit
def _play(
    environment: Environment, players: list[_Player], key: Array, run: Any, rounds: int
) -> Array:
    """One run, as one scan: each round's regret, (rounds, players)."""
    drawing, starting, playing = jax.random.split(key, 3)
    problem, family = draw_instance(environment, drawing, run, rounds), environment.model.reward

    def start(player: _Player) -> Any:
        state = player.init(starting, rounds)
        return state if player.reveal is None else player.reveal(state, problem.centre)

    def step(states: list[Any], round_: Array) -> tuple[list[Any], Array]:
        placing, choosing, noise = jax.random.split(jax.random.fold_in(playing, round_), 3)
        context, top = draw_context(environment, problem, placing, round_)
        following, regrets = [], []
        for player, state in zip(players, states, strict=True):
            shown = context if context.ndim == 1 or player.reads_pools else context.expand()
            chosen = player.select(state, choosing, shown)
            if chosen is None or isinstance(chosen, str):
                raise InputError(f"A policy's select must return a position, not {chosen!r}.")
            action = jnp.asarray(chosen)
            if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
                raise InputError(f"A policy's select must return one integer, not {action.aval}.")
            row = context if context.ndim == 1 else context.pool[context.picks[action]]
            score = row @ problem.theta[action]
            following.append(player.update(state, row, action, sample_reward(family, noise, score)))
            regret = jnp.maximum(family.mean(top) - family.mean(score), 0.0)
            regrets.append(
                jnp.where((action >= 0) & (action < len(problem.theta)), regret, jnp.nan)
            )
        return following, jnp.stack(regrets)

    return jax.lax.scan(step, list(map(start, players)), jnp.arange(rounds))[1]


def _named(environment: Environment, policies: Any) -> dict[str, Any]:
    model = environment.model

    def build(policy: Any) -> Any:
        if isinstance(policy, str) and policy not in RULES:
            return getattr(library, one_of(policy, "a policy", [*RULES, *library.BASELINES]))(model)
        if isinstance(policy, str | Method):
            return library.dts(model, policy)
        if isinstance(policy, type):
            raise InputError(f"A policy is an object, not a class: pass {policy.__name__}().")
        if not all(callable(getattr(policy, part, None)) for part in ("init", "select", "update")):
            raise InputError(f"A policy needs init, select and update, which {policy!r:.60} lacks.")
        if isinstance(policy, library.Thompson):
            own = policy.learner.prior.dim, policy.actions
            given = model.prior.dim, len(model.actions)
            if own != given:
                raise InputError(
                    f"{policy.name} has (d, K) = {own}, but the environment has {given}."
                )
        return policy

    if not isinstance(policies, Mapping | list | tuple) or not policies:
        raise InputError("policies must be a list or a mapping with at least one policy.")
    if isinstance(policies, Mapping):
        return {str(name): build(policy) for name, policy in policies.items()}
    named = {getattr(p, "name", type(p).__name__): p for p in map(build, policies)}
    if len(named) < len(policies):
        raise InputError("Two policies have one name; pass a mapping that gives each its own.")
    return named
