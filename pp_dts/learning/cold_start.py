"""A model from no rewards at all: the weak prior alone, scaled by some example contexts."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.files.columns import check_kinds, names_in
from pp_dts.files.items import describe_examples, describe_items, key_of
from pp_dts.learning import standard, units, wild
from pp_dts.learning.empirical_bayes import varying_features
from pp_dts.model.contexts import Features
from pp_dts.model.inputs import instance
from pp_dts.model.model import Model
from pp_dts.model.rewards import RewardFamily, noise_sd
from pp_dts.tables.frames import as_pandas, is_frame
from pp_dts.tables.schema import Schema


def starting_model(
    actions: Any,
    reward: RewardFamily,
    contexts: Any,
    categorical: Any,
    varying: Any,
    interactions: Any,
) -> Model:
    """The model of `Agent.start`, which has these arguments."""
    instance(reward, "reward", RewardFamily)
    kinds = names_in(categorical, "categorical")
    schema = Schema(True, (), growing=True)
    examples = np.ones((1, 1))
    if not (contexts is None or (isinstance(contexts, Mapping) and not contexts)):
        schema, examples = describe_examples(_as_table(contexts), kinds)
    if is_frame(actions) or isinstance(actions, str | os.PathLike):
        schema = dataclasses.replace(schema, key=key_of(actions))
        schema = describe_items(schema, actions, None, kinds, None)
        actions = schema.labels
    schema = schema.interacting(interactions)
    check_kinds(kinds, schema)

    bounds = wild.bounds_of(examples, schema.own)
    examples = examples[~wild.outside(bounds, examples).any(1)]
    tables = [examples, *[schema.items] * bool(schema.item_columns)]
    moments = np.hstack([*map(units.moments, tables), np.zeros((3, len(schema.factors)))])
    varies = varying_features(varying, schema.features, schema)
    learned = standard.unlearned(schema, np.eye(len(varies))[0], moments, varies)
    learned = dataclasses.replace(learned, unit=float(noise_sd(reward)))
    learned.bounds[:, : schema.own] = bounds
    return Model(standard.prior_of(learned, schema), reward, actions)


def _as_table(contexts: Any) -> Any:
    """A file or a frame. An array's columns are named by their positions."""
    table = Features(0, None).tabulated(contexts, "contexts")
    if isinstance(table, pd.DataFrame | str | os.PathLike):
        return table
    try:
        if isinstance(table, pd.Series) and table.index.inferred_type == "string":
            table = dict(table)
        if isinstance(table, Mapping):
            table = [table] if _is_one_round(table) else {k: _column(v) for k, v in table.items()}
        elif np.array(table, object).ndim != 2:
            raise ValueError(f"it has the shape {np.array(table, object).shape}.")
        return pd.DataFrame(table).infer_objects()
    except (TypeError, ValueError) as error:
        raise InputError(
            f"contexts must be a frame or an array, with a row for each example: {error}"
        ) from None


def _is_one_round(values: Mapping[Any, Any]) -> bool:
    """Whether a dict holds a single value, and beside that only others and lists of numbers."""
    lists = [np.array(x, object) for x in values.values() if pd.api.types.is_list_like(x)]
    numeric = "integer", "floating", "mixed-integer-float"
    embeddings = [x.ndim == 1 and pd.api.types.infer_dtype(x) in numeric for x in lists]
    return len(lists) < len(values) and all(embeddings)


def _column(values: Any) -> Any:
    """A dict's column as pandas takes it. A matrix is an embedding, with a row for each example."""
    return list(values) if getattr(values, "ndim", 1) == 2 else as_pandas(values, "contexts")
