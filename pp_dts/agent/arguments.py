"""What a caller passes to an agent, checked against its model."""

import dataclasses
import os
from typing import Any

import numpy as np

from pp_dts.agent.features import prior_over
from pp_dts.agent.memory import as_table
from pp_dts.agent.record import Record
from pp_dts.errors import InputError
from pp_dts.files.items import more_items
from pp_dts.learning.units import unscaled
from pp_dts.model.actions import Actions, Label, label_array, new_labels
from pp_dts.model.axes import Array, Bool, Float, Resized, Shaped
from pp_dts.model.contexts import Features, names_of
from pp_dts.model.groups import labels_of
from pp_dts.model.history import LIGHTEST, History, aligned, row_weights
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model, common_dispersion, under
from pp_dts.model.observing import as_given, as_history, check_rewards
from pp_dts.model.prior import action_root, with_schema
from pp_dts.model.rewards import noise_sd
from pp_dts.tables.frames import as_pandas, is_frame
from pp_dts.tables.log import Log
from pp_dts.tables.schema import Schema


class Arguments:
    """The checks of one model. Its parts are copied out, since a round would feel the lookups."""

    def __init__(self, record: Record) -> None:
        self.model = record.model
        self.columns = record.columns
        prior = self.model.prior
        self._family = self.model.reward
        self.actions = self.model.actions
        self.labels = self.model.actions.labels
        self._shape = _, dim = len(self.actions), prior.dim
        self._features = Features(dim, prior.schema, record.columns)
        self._root = action_root(prior) / noise_sd(self._family)
        self._own = prior.schema.own if prior.schema else dim  # features that are not an item's
        self.unscaled = (
            unscaled(prior.learned) if prior.learned and record.tally else np.zeros(0, int)
        )
        self.grows = bool(prior.schema and prior.schema.growing and not prior.schema.numeric)
        self.has_items = self._own < dim
        if prior.schema and self.has_items:
            self._items = prior.schema.item_rows(self.actions)
            self._joined = prior.schema.joined

    def admitting(self, context: Any) -> Schema | None:
        """The schema that `grows`, with the new categories in a context or a log, if it has any."""
        old = self.model.prior.schema
        assert old is not None
        schema = old.admitting(self._features.raw(context, "context"), "columns", "context")
        return None if schema is old else schema

    def context(self, context: Any) -> Float[Array, "*K d"]:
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

    def mask(self, eligible: Any) -> Bool[Array, "K"] | None:
        """K booleans that say which actions are eligible, or None for all."""
        if eligible is None:
            return None
        mask = np.zeros(self._shape[0], bool)
        mask[self.actions.positions(eligible, "eligible")] = True
        if not mask.any():
            raise InputError("eligible is empty, so there is no action to choose.")
        return mask

    def rounds(self, contexts: Any) -> Float[Array, "n *K _"]:
        """Many rounds' contexts, each for `with_items`: (n, own features) or (n, K, d)."""
        count, dim = self._shape
        if isinstance(contexts, list) and contexts and is_frame(contexts[0]):
            return np.array([self.context(frame) for frame in contexts])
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

    def with_items(self, own: Float[Array, "... _"]) -> Float[Array, "*K d"]:
        """A round's own features beside each item's, unless those are there or there are none."""
        return own if own.shape[-1] == self._shape[1] else self._joined(own, self._items)

    def outcomes(
        self, context: Any, action: Any, reward: Any, weight: Any
    ) -> tuple[Float[Array, "n d+3"], int]:
        """The rows of `update` that count, as from `as_table`, and how many rounds they were."""
        table = self._rows(context, action, reward, weight)
        unweighted = weight is None and reward is not None
        return table if unweighted else table[table[:, 2] >= LIGHTEST], len(table)

    def _rows(self, context: Any, action: Any, reward: Any, weight: Any) -> Float[Array, "n d+3"]:
        if action is None or reward is None:
            if not isinstance(context, History | Log) or action is not None or reward is not None:
                raise InputError(
                    "Give a context, an action and a reward, or a History or Log alone."
                )
            log = as_history(context, self.model, columns=self.columns)
            weights = log.weights * row_weights(weight, log.weights.shape, "weight")
            return self._table(log.contexts, log.actions, log.rewards, weights)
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
        table = np.array([[position, float(rewards), weights, *row.tolist()]])
        if not self._family.allows(table[:, 1])[0]:
            check_rewards(self._family, table[:, 1], table[:, 2], lambda _: "reward")
        return table

    def sharpness(self, outcomes: Float[Array, "n d+3"]) -> float:
        """The mean of weight · xᵀΣ_1x / σ² over `outcomes`."""
        loads = outcomes[:, 3:].dot(self._root)
        return np.vdot(loads, loads * outcomes[:, 2:3]) / max(len(outcomes), 1)

    def _batch(self, context: Any, action: Any, reward: Any, weight: Any) -> Float[Array, "n d+3"]:
        rewards = real_array(reward, "reward")
        labels = label_array(action, "actions")
        rows, is_table = self._features.read(context, "contexts")
        weights = row_weights(weight, rewards.shape, "weight")
        if not (rewards.shape == labels.shape == rows.shape[:1] and rows.ndim == 2):
            return self._table(rows, labels, rewards, weights)  # which says what is wrong
        positions = self.actions.positions(labels, "actions")
        rows = self._with_chosen(rows, positions) if is_table else rows
        if rows.shape[1] != self._shape[1] or not self._family.allows(rewards).all():
            return self._table(rows, labels, rewards, weights)  # as this may
        return np.column_stack([positions, rewards, weights, rows])

    def _table(self, *columns: Shaped[Array, "_ ..."]) -> Float[Array, "n d+3"]:
        """From the arguments of a `History` whose contexts are the model's features already."""
        history = History(*columns)
        history.columns = self._features.names or None
        return as_table(as_given(self.model, history))

    def _with_chosen(self, rows: Float[Array, "n _"], chosen: Any) -> Float[Array, "n d"]:
        """Rounds' own features beside their chosen items', unless those are there."""
        return rows if rows.shape[1] == self._shape[1] else self._joined(rows, self._items[chosen])


def named_by(record: Record, context: Any) -> Record:
    """The record, with the names of the first labelled contexts that it learns from."""
    if record.columns is not None or record.model.prior.schema:
        return record
    names = as_history(context).columns if isinstance(context, History | Log) else names_of(context)
    return record._replace(columns=names) if names else record


def counting(record: Record, log: Any) -> Record:
    """The record, which reads later logs as counts if this is a `Log` of those."""
    model = record.model
    schema = record.model.prior.schema
    if not (isinstance(log, Log) and log.schema and log.schema.counts and schema) or schema.counts:
        return record
    prior = with_schema(model.prior, dataclasses.replace(schema, counts=True))
    return record._replace(model=under(model, prior))


def with_actions(
    model: Model, kept: list[Label], new: Any = (), groups: Any = None
) -> Resized[Model]:
    """The model over `kept`, and then the `new` labels or the rows of an item table.

    `groups` are those of the new actions.
    """
    schema = model.prior.schema
    if schema and schema.item_columns and (is_frame(new) or isinstance(new, str | os.PathLike)):
        schema, new = more_items(schema, new, kept)
    labels = [*kept, *new_labels(new, kept, from_log=bool(schema))]
    new = labels[len(kept) :]
    present = set(new).intersection(kept)
    if present:
        raise InputError(f"{present.pop()!r} is an action already. To change it, remove it first.")
    prior = prior_over(model.prior, schema and schema.covering(labels))
    labelled = isinstance(model.groups, tuple)
    if new and labelled == (groups is None):
        raise InputError(
            "This model's groups are labelled, so give groups=[...], a label for each new action."
            if labelled
            else f"groups is for a model whose groups are labelled, and this has {model.groups!r}."
        )
    added = labels_of(groups, Actions(new)) if new and labelled else ()
    old = model.grouping.of(model.actions.positions(kept, "labels")) if labelled else model.groups
    dispersions = np.full(len(labels), common_dispersion(model))
    dispersions[: len(kept)] = (
        model.dispersion[model.actions.positions(kept, "labels")]
        if model.dispersion.ndim
        else model.dispersion
    )
    actions = len(labels) if labels == list(range(len(labels))) else labels
    return Model(prior, model.reward, actions, [*old, *added] if labelled else old, dispersions)
