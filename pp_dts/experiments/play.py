"""The rounds of one run. A key fixes the problem, the contexts and the noise, whoever plays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.errors import InputError
from pp_dts.experiments.environment import Environment, Instance, draw_context, draw_instance
from pp_dts.experiments.thompson import Thompson
from pp_dts.model.rewards import sample_reward


class Player(NamedTuple):
    """A policy's functions."""

    init: Callable[..., Any]
    select: Callable[..., Any]
    update: Callable[..., Any]
    reveal: Callable[..., Any] | None
    reads_pools: bool

    @classmethod
    def of(cls, policy: Any) -> "Player":
        """Take them from the policy."""
        reveal = getattr(policy, "reveal", None)
        return cls(policy.init, policy.select, policy.update, reveal, isinstance(policy, Thompson))


class Round(NamedTuple):
    """What came of one choice."""

    context: Array  # the chosen action's
    action: Array
    reward: Array
    regret: Array  # NaN if there is no such action


def begin(environment: Environment, key: Array, run: Any, rounds: int) -> tuple[Any, Array, Array]:
    """The run's `Instance`, a key for its policies' states, and one for its rounds."""
    drawing, starting, playing = jax.random.split(key, 3)
    return draw_instance(environment, drawing, run, rounds), starting, playing


def present(
    environment: Environment, problem: Instance, playing: Array, round_: Array
) -> tuple[Any, Array, Callable[[Array], Round]]:
    """A round's context, a key to choose with, and the function that answers a choice."""
    placing, choosing, noise = jax.random.split(jax.random.fold_in(playing, round_), 3)
    context, top = draw_context(environment, problem, placing, round_)
    family = environment.model.reward

    def answer(action: Array) -> Round:
        row = context if context.ndim == 1 else context.pool[context.picks[action]]
        score = row @ problem.theta[action]
        regret = jnp.maximum(family.mean(top) - family.mean(score), 0.0)
        regret = jnp.where((action >= 0) & (action < len(problem.theta)), regret, jnp.nan)
        return Round(row, action, sample_reward(family, noise, score), regret)

    return context, choosing, answer


@eqx.filter_jit
def play(
    environment: Environment, players: list[Player], key: Array, run: Any, rounds: int
) -> Array:
    """One run, as one scan: each round's regret, (rounds, players)."""
    problem, starting, playing = begin(environment, key, run, rounds)

    def start(player: Player) -> Any:
        state = player.init(starting, rounds)
        return state if player.reveal is None else player.reveal(state, problem.centre)

    def step(states: list[Any], round_: Array) -> tuple[list[Any], Array]:
        context, choosing, answer = present(environment, problem, playing, round_)
        following, regrets = [], []
        for player, state in zip(players, states, strict=True):
            shown = context if context.ndim == 1 or player.reads_pools else context.expand()
            chosen = player.select(state, choosing, shown)
            if chosen is None or isinstance(chosen, str):
                raise InputError(f"A policy's select must return a position, not {chosen!r}.")
            action = jnp.asarray(chosen)
            if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
                raise InputError(f"A policy's select must return one integer, not {action.aval}.")
            *seen, regret = answer(action)
            following.append(player.update(state, *seen))
            regrets.append(regret)
        return following, jnp.stack(regrets)

    return jax.lax.scan(step, list(map(start, players)), jnp.arange(rounds))[1]
