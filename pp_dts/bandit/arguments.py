"""What a caller passes to an agent, checked against its model."""

from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.inference.online.record import as_table
from pp_dts.model.actions import Actions
from pp_dts.model.history import History, row_weights
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model, check_rewards, every_row
from pp_dts.model.tracing import padded


def situation(model: Model, context: Any, eligible: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The context, (d,) or (K, d) in the model's order, and a mask like the ledger's scores."""
    index = context.index if isinstance(context, pd.DataFrame) else None
    actions, context = model.actions, real_array(context, "context")
    shape = len(actions), model.prior.dim
    if context.shape not in (shape[1:], shape):
        raise InputError(
            f"context must have shape {shape[1:]}, or {shape} for one row an action, "
            f"not {context.shape}."
        )
    if index is not None and _names_actions(index, actions):
        context = context[actions.ordering(index, "context's index")]
    if eligible is None:
        return context, None
    mask = np.zeros(padded(len(actions)) if context.ndim == 1 else len(actions), bool)
    mask[actions.positions(eligible, "eligible")] = True
    if not mask.any():
        raise InputError("eligible is empty, so there is no action to choose.")
    return context, mask


def _names_actions(index: pd.Index, actions: Actions) -> bool:
    """A range may only count the rows. It names them if it is not the default, and could."""
    if not isinstance(index, pd.RangeIndex):
        return True
    return not index.equals(pd.RangeIndex(len(index))) and set(index) == set(actions)


def outcomes(model: Model, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
    """One observation, (d + 3,), or a batch, (n, d + 3), in the layout of `as_table`."""
    rewards, dim = real_array(reward, "reward"), model.prior.dim
    weights = row_weights(weight, rewards.shape, "weight")
    if rewards.ndim:
        return as_table(every_row(model, History(context, action, rewards, weights)))
    row = real_array(context, "context")
    if row.shape != (dim,):
        raise InputError(
            f"context must be the chosen action's own row, of shape ({dim},), not {row.shape}."
        )
    position = model.actions.position(action, "action")
    check_rewards(model.reward, rewards[None], lambda _: "reward")
    return np.concatenate([(position, float(rewards), float(weights)), row])
