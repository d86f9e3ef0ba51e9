"""A learning agent's features, as columns gain levels or first vary.

A level that has not come is 0 in every row, and has the prior of any other. So a wide column has
spare features in advance, and admitting a level only names one, with no refit. Callers never see
the spare ones.
"""

import dataclasses

import numpy as np
import pandas as pd

from pp_dts.agent.memory import Memory
from pp_dts.agent.record import Record
from pp_dts.inference.chain.moments import match
from pp_dts.learning import standard, units
from pp_dts.model.axes import Array, Float, Int, Resized
from pp_dts.model.model import Model, under
from pp_dts.model.prior import DiffusionPrior, replaced, with_schema
from pp_dts.tables.schema import Schema

WIDE = 32  # levels, below which a refit is quick
GROWTH = 4  # levels for each spare feature


def with_levels(record: Resized[Record], schema: Schema) -> Record:
    """The record under a `schema` that has admitted more levels, into spare features or not."""
    prior = record.model.prior
    assert prior.learned is not None
    if schema.places == prior.learned.layout.places:
        learned = dataclasses.replace(prior.learned, layout=schema)
        named = replaced(prior, schema=schema, learned=learned)
        return record._replace(model=under(record.model, named))
    for at, column in enumerate(schema.columns):
        count = len(column.levels or ())
        if count >= WIDE and schema.places[at] != prior.learned.layout.places[at]:
            schema = schema.with_spares(
                at, max(column.spare, min(count // GROWTH, schema.room(at)))
            )
    return with_features(record, _over(record.model, schema))


def shown(model: Resized[Model]) -> Model:
    """The model without its spare features."""
    schema = model.prior.schema
    if schema is None or schema.without_spares is schema:
        return model
    return _over(model, schema.without_spares)


def without_spares(record: Resized[Record]) -> Record:
    """The record over the features that callers see."""
    model = shown(record.model)
    return record if model is record.model else with_features(record, model)


def _over(model: Resized[Model], schema: Schema) -> Model:
    return under(model, prior_over(model.prior, schema))


def rescaled(record: Record, contexts: Float[Array, "n d"], places: Int[Array, "_"]) -> Record:
    """The record with an effect for each column at `places` that first varies in `contexts`."""
    model = record.model
    learned = record.model.prior.learned
    assert learned is not None
    found = np.abs(units.deviations(learned, contexts, places))
    if not found.any():
        return record
    prior = standard.prior_of(units.rescaled(learned, places, found.max(0)), model.prior.schema)
    return record.under(under(model, prior))


def prior_over(prior: DiffusionPrior, schema: Schema | None) -> Resized[DiffusionPrior]:
    """The prior with this schema, in which a category may have other levels."""
    if schema is None or prior.schema is None or schema.features == prior.schema.features:
        return with_schema(prior, schema)
    assert prior.learned is not None
    return standard.prior_of(standard.over(prior.learned, schema), schema)


def with_features(record: Resized[Record], model: Model) -> Record:
    """The record over the features of `model`. Any that come or go are zero in every row."""
    places = pd.Index(record.model.features).get_indexer(pd.Index(model.features))
    dim = record.model.prior.dim

    def wide(table: Float[Array, "n _"]) -> Float[Array, "n _"]:
        return np.hstack([np.where(places < 0, 0.0, table[:, places]), table[:, dim:]])

    def change(memory: Resized[Memory]) -> Memory:
        fixed = memory.fixed._replace(values=wide(memory.fixed.values))
        kept, aside, recent = (
            data._replace(contexts=wide(data.contexts))
            for data in (memory.kept, memory.archive.aside, memory.unsettled)
        )
        archive = memory.archive._replace(aside=aside)
        wider = memory._replace(fixed=fixed, kept=kept, archive=archive, draws=None, recent=None)
        return wider.holding(recent)

    memories = {group: change(memory) for group, memory in record.memories.items()}
    return record._replace(model=model, matched=match(model.prior), memories=memories)
