"""A policy's functions compiled for single calls from Python, where dispatch is half the cost."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.bandit.choice import score_moments
from pp_dts.bandit.thompson import Thompson
from pp_dts.errors import InputError
from pp_dts.inference.method import Method
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.online.record import from_table
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.model.tracing import key_from, to_numpy

CENTRES = 4096


def rides_along(method: Method) -> bool:
    """Whether `select` also takes an update. Other methods must look at what an update did."""
    return method.rewards == "exact" and method.chain != "particles"


class Calls:
    """The choices of one learner under one seed. Each `turn` has its own draws."""

    def __init__(self, learner: Learner, seed: int) -> None:
        arrays, structure = jax.tree.flatten(Thompson(learner, None, 0, ""))
        self._select, self._rank, self._centres, self._scores = _compile(structure)
        self._arrays = jax.device_put(arrays)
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

    def centres(self, belief: Belief, seed: int) -> np.ndarray:
        """`CENTRES` draws of the centre."""
        return np.asarray(self._centres(belief, self._arrays, key_from(seed, 7)))

    def scores(self, belief: Belief, context: np.ndarray) -> np.ndarray:
        """Rows (a, b, s): given the centre c, an action's score is N(a·c + b, s²)."""
        return np.asarray(self._scores(belief.ledger, self._arrays, context))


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
        drawn = policy(arrays).scores(belief, draw, context, mask)
        return drawn, jax.random.uniform(tie, drawn.shape)

    def centres(belief: Any, arrays: Any, key: Any) -> Array:
        return policy(arrays).learner.draw_centres(belief, key, CENTRES)

    def scores(ledger: Any, arrays: Any, context: Any) -> Array:
        def moments(centre: Array) -> tuple[Array, Any]:
            mean, sd = score_moments(policy(arrays).learner.prior, ledger, centre, context)
            return mean, (mean, sd)

        lean, rest = jax.jacfwd(moments, has_aux=True)(jnp.zeros(context.shape[-1]))
        return jnp.column_stack([lean, *rest])

    return jax.jit(select, donate_argnums=0), *map(jax.jit, (rank, centres, scores))


def _finite(position: int) -> int:
    if position < 0:  # what the arg max gives for NaN
        raise InputError(f"The scores are not finite: {OVERFLOW}")
    return position
