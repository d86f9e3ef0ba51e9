"""A policy's functions compiled for single calls from Python, where dispatch is half the cost."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.bandit.thompson import Thompson
from pp_dts.inference.method import Method
from pp_dts.inference.online import Belief
from pp_dts.model.history import Observations
from pp_dts.model.tracing import key_from


class Calls(NamedTuple):
    """Each takes the belief first, and then the policy's arrays."""

    select: Callable[..., tuple[Belief, Array]]
    rank: Callable[..., tuple[Array, Array]]
    repeat: Callable[..., Array]


def rides_along(method: Method) -> bool:
    """Whether `select` also takes an update. Others cost more to compile again than to call."""
    return method.rewards == "exact" and method.chain != "particles"


@functools.lru_cache(maxsize=64)
def compile_calls(structure: Any) -> Calls:
    """Compile for every policy of one pytree structure, which then need not be flattened again."""

    def policy(arrays: list[Array]) -> Thompson:
        return jax.tree.unflatten(structure, arrays)

    def turn(seed: Array, number: Array) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="philox4x32"), number)

    def select(belief: Any, arrays: Any, seed: Any, packet: Any, contexts: Any, mask: Any) -> Any:
        # The last update and a shared context ride in one array, since each transfer costs.
        number, waiting, action = jnp.uint32(packet[:3])
        row, shared = jnp.split(packet[4:], 2)
        last = Observations(row[None], jnp.int32(action)[None], packet[3:4])
        if rides_along(policy(arrays).learner.method):
            belief = policy(arrays).learner.replay(belief, last, jnp.int32(waiting))
        context = shared if contexts is None else contexts
        return belief, policy(arrays).select(belief, turn(seed, number), context, mask)

    def rank(belief: Any, arrays: Any, seed: Any, number: Any, context: Any, mask: Any) -> Any:
        draw, tie = jax.random.split(turn(seed, number))
        scores = policy(arrays).scores(belief, draw, context, mask)
        return scores, jax.random.uniform(tie, scores.shape)

    def repeat(belief: Any, arrays: Any, keys: Any, context: Any, mask: Any) -> Array:
        return jax.lax.map(lambda key: policy(arrays).select(belief, key, context, mask), keys)

    return Calls(jax.jit(select, donate_argnums=0), jax.jit(rank), jax.jit(repeat))


def pack(turn: int, waiting: list[np.ndarray], context: np.ndarray) -> tuple[Any, Any]:
    """The `packet` and `contexts` of `select`. At most one (action, reward, *row) is waiting."""
    dim, shared = context.shape[-1], context.ndim == 1
    last = waiting[0] if waiting else np.zeros(dim + 2)
    packet = np.concatenate([(turn % 2**32, len(waiting)), last, context if shared else last[2:]])
    return packet, None if shared else context


def seed_data(seed: int) -> Array:
    """The key of an agent's choices, as a plain array, which is quicker to pass."""
    return jax.random.key_data(key_from(seed, 6))
