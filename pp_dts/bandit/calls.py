"""A policy's functions compiled for single calls from Python, where dispatch is half the cost."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.bandit.thompson import Thompson
from pp_dts.errors import InputError
from pp_dts.inference.method import Method
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.online.record import from_table
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.model.tracing import key_from, to_numpy


def rides_along(method: Method) -> bool:
    """Whether `select` also takes an update. Other methods must look at what an update did."""
    return method.rewards == "exact" and method.chain != "particles"


class Calls:
    """The choices of one learner under one seed. Each `turn` has its own draws."""

    def __init__(self, learner: Learner, seed: int) -> None:
        arrays, structure = jax.tree.flatten(Thompson(learner, None, 0, ""))
        self._select, self._rank, self._repeat = _compile(structure)
        self._arrays, self._seed = jax.device_put(arrays), seed
        self._key = jax.random.key_data(key_from(seed, 6))  # as plain data it is quicker to pass

    def select(
        self, belief: Belief, turn: int, last: np.ndarray, context: np.ndarray, mask: Any
    ) -> tuple[Belief, int]:
        """Take in `last`, a table of at most one row, and choose. `belief` is used up."""
        row, shared = last[0] if len(last) else np.zeros(last.shape[1]), context.ndim == 1
        packet = np.concatenate([(turn % 2**32, len(last)), row, context if shared else row[3:]])
        contexts = None if shared else context
        belief, position = self._select(belief, self._arrays, self._key, packet, contexts, mask)
        return belief, _finite(np.asarray(position).item())

    def rank(self, belief: Belief, turn: int, context: np.ndarray, mask: Any) -> np.ndarray:
        """The positions by their scores under one draw, best first."""
        drawn = self._rank(belief, self._arrays, self._key, turn % 2**32, context, mask)
        scores, ties = to_numpy(drawn)
        _finite(-np.isnan(scores).sum())
        return np.lexsort((ties, -scores))

    def shares(
        self, belief: Belief, draws: int, context: np.ndarray, mask: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each action's share of `draws` choices, and its standard error."""
        count, book = int(belief.ledger.actions), belief.ledger
        keys = jax.random.split(key_from(self._seed, 7), draws)
        chosen = np.asarray(self._repeat(belief, self._arrays, keys, context, mask))
        _finite(chosen.min())

        # Under one context the untried actions are alike, so they pool their draws.
        allowed = np.ones(count, bool) if mask is None else mask[:count]
        alike = allowed & (np.array(book.slots)[:count] >= int(book.tried)) & (context.ndim == 1)
        share = np.bincount(chosen, minlength=count) / draws
        share[alike], size = share[alike].sum(), np.where(alike, alike.sum(), 1)
        return share / size, np.sqrt(np.maximum(share * (1 - share), 0.0) / draws) / size


@functools.lru_cache(maxsize=64)
def _compile(structure: Any) -> tuple[Callable[..., Any], ...]:
    """Compile for every policy of one pytree structure, which then need not be flattened again."""

    def policy(arrays: list[Array]) -> Thompson:
        return jax.tree.unflatten(structure, arrays)

    def turn(seed: Array, number: Array) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="philox4x32"), number)

    def select(belief: Any, arrays: Any, seed: Any, packet: Any, contexts: Any, mask: Any) -> Any:
        # The last update and a shared context ride in one array, since each transfer costs.
        learner, (number, waiting) = policy(arrays).learner, jnp.uint32(packet[:2])
        row, shared = jnp.split(packet[2:], [learner.prior.dim + 3])
        if rides_along(learner.method):
            last = from_table(row)
            belief = jax.lax.fori_loop(
                0, jnp.int32(waiting), lambda _, belief: learner.learn(belief, *last)[0], belief
            )
        context = shared if contexts is None else contexts
        return belief, policy(arrays).select(belief, turn(seed, number), context, mask)

    def rank(belief: Any, arrays: Any, seed: Any, number: Any, context: Any, mask: Any) -> Any:
        draw, tie = jax.random.split(turn(seed, number))
        scores = policy(arrays).scores(belief, draw, context, mask)
        return scores, jax.random.uniform(tie, scores.shape)

    def repeat(belief: Any, arrays: Any, keys: Any, context: Any, mask: Any) -> Array:
        return jax.lax.map(lambda key: policy(arrays).select(belief, key, context, mask), keys)

    return jax.jit(select, donate_argnums=0), jax.jit(rank), jax.jit(repeat)


def _finite(position: int) -> int:
    if position < 0:  # what the arg max gives for NaN
        raise InputError(f"The scores are not finite: {OVERFLOW}")
    return position
