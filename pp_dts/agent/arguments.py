"""What a caller passes to an agent, checked against its model."""

import os
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.frames import as_pandas, is_frame
from pp_dts.files.items import more_items
from pp_dts.files.logs import Log
from pp_dts.inference.online.record import Record, as_table
from pp_dts.model.actions import Label, label_array, new_labels
from pp_dts.model.contexts import Features, names_of
from pp_dts.model.history import History, aligned, row_weights
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model, as_history, check_rewards, every_row
from pp_dts.model.prior import with_schema
from pp_dts.model.rewards import noise_sd


class Arguments:
    """The checks of one model. Its parts are copied out, since a round would feel the lookups."""

    def __init__(self, record: Record) -> None:
        self.model, self.columns = record.model, record.columns
        prior, self._family = self.model.prior, self.model.reward
        self.actions, self.labels = self.model.actions, self.model.actions.labels
        self._shape = count, dim = len(self.actions), prior.dim
        self._features = Features(dim, prior.schema, record.columns)
        self._reach = np.sqrt(np.diag(prior.covariances[0])) / noise_sd(self._family)
        self._own = prior.schema.own if prior.schema else dim  # features that are not an item's
        self._items = np.zeros((count, 0))
        if prior.schema and self._own < dim:
            self._items = prior.schema.item_rows(self.actions)

    def context(self, context: Any) -> np.ndarray:
        """One round's context, (d,) or (K, d) in the model's order."""
        count, dim = self._shape
        if type(context) is not np.ndarray and is_frame(context):
            context = as_pandas(context, "context")
            if len(context) == count > 1:
                context = self._features.by_action(context, self.actions, "context")
        given, is_table = self._features.read(context, "context")
        if is_table and len(given) not in (1, count):
            raise InputError(
                f"context must have one row, or one for each of the {count} actions, not "
                f"{len(given)}. For many rounds, use select_many."
            )
        if not is_table and given.shape not in ((dim,), (count, dim)):
            raise InputError(
                f"context must have shape {(dim,)}, or {(count, dim)} for one row an action, "
                f"not {given.shape}."
            )
        if is_table and len(given) == 1:
            given = given[0]
        if given.ndim == 1 and self._own < dim:  # a logged row has its own item's features only
            given = given[: self._own]
        return self.with_items(given)

    def mask(self, eligible: Any) -> np.ndarray | None:
        """K booleans that say which actions are eligible, or None for all."""
        if eligible is None:
            return None
        mask = np.zeros(self._shape[0], bool)
        mask[self.actions.positions(eligible, "eligible")] = True
        if not mask.any():
            raise InputError("eligible is empty, so there is no action to choose.")
        return mask

    def rounds(self, contexts: Any) -> np.ndarray:
        """Many rounds' contexts, each for `with_items`: (n, own features) or (n, K, d)."""
        count, dim = self._shape
        if isinstance(contexts, list) and contexts and is_frame(contexts[0]):
            contexts = [self.context(frame) for frame in contexts]
        if isinstance(contexts, Log):
            given = self._features.of_log(contexts)
            is_table = given is not contexts.contexts
        else:
            given, is_table = self._features.read(contexts, "contexts")
        if given.shape == (0,):
            return given.reshape(0, self._own)
        if not is_table and given.shape[1:] not in ((dim,), (count, dim)):
            raise InputError(
                f"contexts must have shape (n, {dim}) or (n, {count}, {dim}), not {given.shape}."
            )
        return given if given.ndim == 3 else given[:, : self._own]

    def with_items(self, own: np.ndarray) -> np.ndarray:
        """A round's own features beside each item's, unless those are there or there are none."""
        if own.shape[-1] == self._shape[1]:
            return own
        return np.hstack([np.broadcast_to(own, (self._shape[0], own.shape[-1])), self._items])

    def unpacked(self, log: Any, action: Any, reward: Any, weight: Any) -> tuple[Any, ...]:
        """A `History` or `Log` as the arguments of `outcomes`. `weight` multiplies its own."""
        if not isinstance(log, History | Log) or action is not None or reward is not None:
            raise InputError("Give a context, an action and a reward, or a History or Log alone.")
        log = as_history(log, self.model, columns=self.columns)
        first = log.columns and not self._features.names  # then `named_by` takes its names
        contexts = pd.DataFrame(log.contexts, columns=log.columns) if first else log.contexts
        weights = log.weights * row_weights(weight, log.weights.shape, "weight")
        return contexts, log.actions, log.rewards, weights

    def outcomes(self, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
        """One observation, (d + 3,), or a batch, (n, d + 3), in the layout of `as_table`."""
        rewards = real_array(reward, "reward")
        if rewards.ndim:
            return self._batch(*aligned(context, action, reward, weight))
        weights = 1.0 if weight is None else float(row_weights(weight, (), "weight"))
        row, is_table = self._features.read(context, "context")
        position = self.actions.position(action, "action")
        if is_table and len(row) == 1:
            row = self._with_chosen(row, [position])[0]
        if row.shape != self._shape[1:]:
            raise InputError(
                f"context must be the chosen action's own row, of shape {self._shape[1:]}, "
                f"not {row.shape}."
            )
        if not self._family.allows(rewards[None])[0]:
            check_rewards(self._family, rewards[None], lambda _: "reward")
        return np.concatenate([(position, float(rewards), weights), row])

    def sharpness(self, outcomes: np.ndarray) -> float:
        """A bound on weight · xᵀΣ_1x / σ², for the sharpest of `outcomes`."""
        each = np.abs(outcomes.T[3:].T).dot(self._reach) ** 2 * outcomes.T[2]
        return each.max(initial=0.0) if each.ndim else each

    def _batch(self, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
        rewards, labels = real_array(reward, "reward"), label_array(action, "actions")
        rows, is_table = self._features.read(context, "contexts")
        if is_table and len(rows) == len(labels):
            rows = self._with_chosen(rows, self.actions.positions(labels, "actions"))
        history = History(rows, labels, rewards, row_weights(weight, rewards.shape, "weight"))
        return as_table(every_row(self.model, history))

    def _with_chosen(self, rows: np.ndarray, chosen: Any) -> np.ndarray:
        """Rounds' own features beside their chosen items', unless those are there."""
        return rows if rows.shape[1] == self._shape[1] else np.hstack([rows, self._items[chosen]])


def named_by(record: Record, context: Any) -> Record:
    """The record, with the names of the first labelled contexts that it learns from."""
    if type(context) is np.ndarray or record.columns is not None or record.model.prior.schema:
        return record
    return record._replace(columns=names) if (names := names_of(context)) else record


def with_actions(model: Model, kept: list[Label], new: Any = ()) -> Model:
    """The model over `kept`, and then the `new` labels or the rows of an item table."""
    schema = model.prior.schema
    if schema and schema.item_columns and (is_frame(new) or isinstance(new, str | os.PathLike)):
        schema, new = more_items(schema, new, kept)
    labels = [*kept, *new_labels(new, kept, from_log=bool(schema))]
    prior = with_schema(model.prior, schema and schema.covering(labels))
    return Model(prior, model.reward, len(labels) if labels == list(range(len(labels))) else labels)
