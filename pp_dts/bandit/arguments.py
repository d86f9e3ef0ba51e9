"""What a caller passes to an agent, checked against its model."""

from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.inference.online.record import as_table
from pp_dts.model.history import History, row_weights
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model, check_rewards, every_row
from pp_dts.model.rewards import noise_sd
from pp_dts.model.tracing import padded


class Arguments:
    """The checks of one model. Its parts are copied out, since a round would feel the lookups."""

    def __init__(self, model: Model) -> None:
        self.model, self.actions, self._family = model, model.actions, model.reward
        self._shape = len(model.actions), model.prior.dim
        self._reach = np.sqrt(np.diag(model.prior.covariances[0])) / noise_sd(model.reward)

    def situation(self, context: Any, eligible: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The context, (d,) or (K, d) in the model's order, and a mask like the scores."""
        index = context.index if isinstance(context, pd.DataFrame) else None
        context, shape = real_array(context, "context"), self._shape
        if context.shape not in (shape[1:], shape):
            raise InputError(
                f"context must have shape {shape[1:]}, or {shape} for one row an action, "
                f"not {context.shape}."
            )
        if index is not None and self._names_actions(index):
            context = context[self.actions.ordering(index, "context's index")]
        if eligible is None:
            return context, None
        mask = np.zeros(padded(shape[0]) if context.ndim == 1 else shape[0], bool)
        mask[self.actions.positions(eligible, "eligible")] = True
        if not mask.any():
            raise InputError("eligible is empty, so there is no action to choose.")
        return context, mask

    def outcomes(self, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
        """One observation, (d + 3,), or a batch, (n, d + 3), in the layout of `as_table`."""
        rewards = real_array(reward, "reward")
        weights = 1.0 if weight is None else row_weights(weight, rewards.shape, "weight")
        if rewards.ndim:
            return as_table(every_row(self.model, History(context, action, rewards, weights)))
        row = real_array(context, "context")
        if row.shape != self._shape[1:]:
            raise InputError(
                f"context must be the chosen action's own row, of shape {self._shape[1:]}, "
                f"not {row.shape}."
            )
        position = self.actions.position(action, "action")
        if not self._family.allows(rewards[None])[0]:
            check_rewards(self._family, rewards[None], lambda _: "reward")
        return np.concatenate([(position, float(rewards), float(weights)), row])

    def sharpness(self, outcomes: np.ndarray) -> float:
        """A bound on weight · xᵀΣ_1x / σ², for the sharpest of these."""
        each = np.abs(outcomes.T[3:].T).dot(self._reach) ** 2 * outcomes.T[2]
        return each.max(initial=0.0) if each.ndim else each

    def _names_actions(self, index: pd.Index) -> bool:
        """A range may only count the rows. It names them if it is not the default, and could."""
        if not isinstance(index, pd.RangeIndex):
            return True
        return not index.equals(pd.RangeIndex(len(index))) and set(index) == set(self.actions)
