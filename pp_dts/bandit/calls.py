"""A policy's functions compiled for single calls from Python, where dispatch is half the cost."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.bandit.thompson import Thompson
from pp_dts.inference.online import Belief
from pp_dts.model.tracing import key_from


class Calls(NamedTuple):
    """Each takes the policy's arrays, the seed as data, and then the belief."""

    select: Callable[..., Array]
    update: Callable[..., Belief]
    rank: Callable[..., Array]
    count: Callable[..., Array]


@functools.lru_cache(maxsize=64)
def compile_calls(structure: Any) -> Calls:
    """Compile for every policy of one pytree structure, which then need not be flattened again."""

    def policy(arrays: list[Array]) -> Thompson:
        return jax.tree.unflatten(structure, arrays)

    def turn(seed: Array, number: Array) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="philox4x32"), number)

    def select(arrays: Any, seed: Any, belief: Any, number: Any, context: Any, mask: Any) -> Any:
        return policy(arrays).select(belief, turn(seed, number), context, mask)

    def update(arrays: Any, belief: Belief, row: Array) -> Belief:
        return policy(arrays).update(belief, row[2:], jnp.int32(row[0]), row[1])

    def rank(arrays: Any, seed: Any, belief: Any, number: Any, context: Any, mask: Any) -> Any:
        draw, tie = jax.random.split(turn(seed, number))
        scores = policy(arrays).scores(belief, draw, context, mask)
        return scores, jax.random.uniform(tie, scores.shape)

    def count(arrays: Any, belief: Any, keys: Any, context: Any, mask: Any) -> Array:
        return jax.lax.map(lambda key: policy(arrays).select(belief, key, context, mask), keys)

    return Calls(jax.jit(select), jax.jit(update, donate_argnums=1), jax.jit(rank), jax.jit(count))


def seed_data(seed: int) -> Array:
    """The key of an agent's choices, as a plain array, which is quicker to pass."""
    return jax.random.key_data(key_from(seed, 6))
