"""What a caller passes to an agent, checked against its model."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.items import more_items
from pp_dts.files.logs import Log
from pp_dts.files.schema import as_text
from pp_dts.inference.online.record import Record, as_table
from pp_dts.model.actions import Label, label_array
from pp_dts.model.history import History, aligned, column_names, row_weights
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model, as_history, check_rewards, every_row
from pp_dts.model.prior import with_schema
from pp_dts.model.rewards import noise_sd

NAMED = Mapping | pd.Series | pd.DataFrame


class Arguments:
    """The checks of one model. Its parts are copied out, since a round would feel the lookups."""

    def __init__(self, record: Record) -> None:
        self.model = model = record.model
        self.actions, self._family, self._schema = model.actions, model.reward, model.prior.schema
        self.labels = model.actions.labels
        self.columns, self._shape = record.columns, (len(model.actions), model.prior.dim)
        self._reach = np.sqrt(np.diag(model.prior.covariances[0])) / noise_sd(model.reward)
        self._items = np.zeros((len(self.actions), 0))
        if self._schema and self._schema.item_columns:
            self._items = self._schema.item_rows(self.actions)

    def context(self, context: Any) -> np.ndarray:
        """One round's, (d,) or (K, d) in the model's order."""
        (given, raw), (count, dim) = self._numbers(context), self._shape
        if raw and len(given) not in (1, count):
            raise InputError(
                f"context must have one row, or one for each of the {count} actions, not "
                f"{len(given)}. For many rounds, use select_many."
            )
        if not raw and given.shape not in ((dim,), (count, dim)):
            raise InputError(
                f"context must have shape {(dim,)}, or {(count, dim)} for one row an action, "
                f"not {given.shape}."
            )
        if raw and len(given) == 1:
            given = given[0]
        elif isinstance(context, pd.DataFrame) and (labels := self._labels(context)) is not None:
            keyed = "context (one round's; for many, use select_many)"
            name = "context's index" if labels is context.index else keyed
            given = given[self.actions.ordering(labels, name)]
        if given.ndim == 1 and self._items.size:  # a logged row has its own item's features only
            given = given[: dim - self._items.shape[1]]
        return self.with_items(given)

    def mask(self, eligible: Any) -> np.ndarray | None:
        """K booleans, or None for all."""
        if eligible is None:
            return None
        mask = np.zeros(self._shape[0], bool)
        mask[self.actions.positions(eligible, "eligible")] = True
        if not mask.any():
            raise InputError("eligible is empty, so there is no action to choose.")
        return mask

    def rounds(self, contexts: Any) -> np.ndarray:
        """Many rounds' contexts, each for `with_items`: (n, own features) or (n, K, d)."""
        if isinstance(contexts, Log):
            if self._schema and contexts.schema:
                return self._schema.encode(contexts.schema.decode(contexts.contexts))
            contexts = contexts.contexts
        (given, raw), (count, dim) = self._numbers(contexts, "contexts"), self._shape
        own = dim - self._items.shape[1]
        if given.shape == (0,):
            return given.reshape(0, own)
        if not raw and given.shape[1:] not in ((dim,), (count, dim)):
            raise InputError(
                f"contexts must have shape (n, {dim}) or (n, {count}, {dim}), not {given.shape}."
            )
        return given if given.ndim == 3 else given[:, :own]

    def with_items(self, own: np.ndarray) -> np.ndarray:
        """A round's own features beside each item's, unless those are there or there are none."""
        if own.shape[-1] == self._shape[1]:
            return own
        return np.hstack([np.broadcast_to(own, (self._shape[0], own.shape[-1])), self._items])

    def unpacked(self, log: Any, action: Any, reward: Any, weight: Any) -> tuple[Any, ...]:
        """A `History` or `Log` as the arguments of `outcomes`. `weight` multiplies its own."""
        if not isinstance(log, History | Log) or action is not None or reward is not None:
            raise InputError("Give a context, an action and a reward, or a History or Log alone.")
        log = as_history(log, self.model)
        named = log.columns and not self._schema
        contexts = pd.DataFrame(log.contexts, columns=log.columns) if named else log.contexts
        weights = log.weights * row_weights(weight, log.weights.shape, "weight")
        return contexts, log.actions, log.rewards, weights

    def outcomes(self, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
        """One observation, (d + 3,), or a batch, (n, d + 3), in the layout of `as_table`."""
        rewards = real_array(reward, "reward")
        if rewards.ndim:
            return self._batch(*aligned(context, action, reward, weight))
        weights = 1.0 if weight is None else float(row_weights(weight, (), "weight"))
        (row, raw), position = self._numbers(context), self.actions.position(action, "action")
        row = np.append(row, self._items[position]) if raw and len(row) == 1 else row
        if row.shape != self._shape[1:]:
            raise InputError(
                f"context must be the chosen action's own row, of shape {self._shape[1:]}, "
                f"not {row.shape}."
            )
        if not self._family.allows(rewards[None])[0]:
            check_rewards(self._family, rewards[None], lambda _: "reward")
        return np.concatenate([(position, float(rewards), weights), row])

    def sharpness(self, outcomes: np.ndarray) -> float:
        """A bound on weight · xᵀΣ_1x / σ², for the sharpest of these."""
        each = np.abs(outcomes.T[3:].T).dot(self._reach) ** 2 * outcomes.T[2]
        return each.max(initial=0.0) if each.ndim else each

    def _batch(self, context: Any, action: Any, reward: Any, weight: Any) -> np.ndarray:
        rewards, labels = real_array(reward, "reward"), label_array(action, "actions")
        rows, raw = self._numbers(context, "contexts")
        if raw and len(rows) == len(labels):
            rows = np.hstack([rows, self._items[self.actions.positions(labels, "actions")]])
        history = History(rows, labels, rewards, row_weights(weight, rewards.shape, "weight"))
        return as_table(every_row(self.model, history))

    def _numbers(self, context: Any, name: str = "context") -> tuple[np.ndarray, bool]:
        """The array, and whether it is (n, own features) from raw columns."""
        if isinstance(context, list) and context and isinstance(context[0], Mapping):
            context = pd.DataFrame(context)
        if type(context) is np.ndarray:
            return real_array(context, name, copy=False), False
        if self._schema and isinstance(context, tuple) and hasattr(context, "_asdict"):
            context = context._asdict()  # as from `itertuples`
        if isinstance(context, History | Log):
            raise InputError(f"{name} is a whole log. To learn from one, call update(log).")
        if not isinstance(context, NAMED):
            return real_array(context, name, copy=False), False

        schema, keys = self._schema, list(context.keys())
        names = schema.features if schema else self.columns or ()
        if len(keys) == len(names) and set(keys) == set(names):
            listed = isinstance(context, Mapping)
            ordered = np.transpose([context[k] for k in names]) if listed else context[list(names)]
            return real_array(ordered, name), False
        if schema is None and isinstance(context, Mapping):
            raise InputError(
                f"{name} is a dict, but the model has no such named features. Learn it from a Log, "
                "or give a list of numbers."
            )
        if schema is None:
            return real_array(context, name), False
        lacking = {column.name for column in schema.columns} - set(map(str, keys))
        unnamed = not any(isinstance(key, str) for key in keys)
        if (lacking or unnamed) and len(keys) == len(names) and not isinstance(context, Mapping):
            numbers = real_array(context, f"{name}, which lacks the columns {sorted(lacking)},")
            if not unnamed:
                message = f"{name} lacks {sorted(lacking)}, so it is taken in order as {names}."
                warnings.warn(message, AccuracyWarning, stacklevel=5)
            return numbers, False
        return real_array(schema.encode(context), name), True

    def _labels(self, frame: pd.DataFrame) -> Any:
        """The actions of its rows. A range only counts them if it is the default, or names none."""
        if self._schema and self._schema.key in frame.columns:
            return self.actions.from_file(frame[self._schema.key].to_numpy())
        index = frame.index
        if not isinstance(index, pd.RangeIndex):
            return index
        named = not index.equals(pd.RangeIndex(len(index))) and set(index) == set(self.actions)
        return index if named else None


def named_by(record: Record, context: Any) -> Record:
    """The record, with the names of the first labelled contexts that it learns from."""
    if record.columns is not None or (names := column_names(context)) is None:
        return record
    return record if record.model.prior.schema else record._replace(columns=names)


def with_actions(model: Model, kept: list[Label], new: Any = ()) -> Model:
    """The model over `kept`, and then the `new` labels or the rows of an item table."""
    schema = model.prior.schema
    if schema and schema.item_columns and isinstance(new, pd.DataFrame | str | os.PathLike):
        schema, new = more_items(schema, new, kept)
    added = label_array(new, "labels").tolist()
    if schema and all(isinstance(label, str) for label in kept):  # as its log's file gave them
        added = list(map(as_text, added))
    elif added and (twins := (set(map(as_text, kept)) & set(map(as_text, set(added) - set(kept))))):
        message = f"The label {min(twins)} is now two actions: one as a number and one as text."
        warnings.warn(message, AccuracyWarning, stacklevel=4)
    labels = [*kept, *added]
    prior = with_schema(model.prior, schema and schema.covering(labels))
    return Model(prior, model.reward, len(labels) if labels == list(range(len(labels))) else labels)
