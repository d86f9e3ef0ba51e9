"""A round as one compiled call, which takes in the last update and then chooses.

An update is a compiled call in any case, and dispatch is half its cost.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.agent.scores import NOT_FINITE
from pp_dts.errors import InputError
from pp_dts.experiments.thompson import Thompson
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.online.record import from_table
from pp_dts.model.compiling import FULLY, Bound
from pp_dts.model.tracing import as_key


class Fused:
    """The rounds of one learner under one seed. Each `turn` has its own draws."""

    def __init__(self, learner: Learner, seed: int) -> None:
        key = np.random.SeedSequence([seed, 5]).generate_state(2)
        fixed = Thompson(learner, None, 0, ""), key
        self._round = Bound(_round, fixed, tuning=FULLY, donate_argnums=1)

    def __call__(
        self, belief: Belief, turn: int, last: np.ndarray, context: np.ndarray
    ) -> tuple[Belief, int]:
        """Take in `last`, a table of at most one row, and choose. `belief` is used up."""
        # The update and a shared context ride in one array, since each transfer costs.
        row, shared = last[0] if len(last) else np.zeros(last.shape[1]), context.ndim == 1
        packet = np.concatenate([(turn % 2**32, len(last)), row, context if shared else row[3:]])
        belief, chosen = self._round(belief, packet, None if shared else context)
        if (position := np.asarray(chosen).item()) < 0:  # what the arg max gives for NaN
            raise InputError(NOT_FINITE)
        return belief, position


def _round(fixed: tuple[Thompson, Any], belief: Belief, packet: Any, contexts: Any) -> Any:
    (policy, key), (turn, waiting) = fixed, jnp.uint32(packet[:2])
    row, shared = jnp.split(packet[2:], [policy.learner.prior.dim + 3])
    belief = jax.lax.fori_loop(
        0, jnp.int32(waiting), lambda _, old: policy.learner.learn(old, *from_table(row))[0], belief
    )
    context, key = shared if contexts is None else contexts, jax.random.fold_in(as_key(key), turn)
    return belief, policy.select(belief, key, context)
