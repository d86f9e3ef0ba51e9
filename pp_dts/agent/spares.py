"""Spare features, which let a wide categorical column gain a level without a refit.

A level that has not come is 0 in every row, and has the prior of any other. So its feature can be
there in advance, and admitting the level only names it. Callers never see the spare ones.
"""

import dataclasses

from pp_dts.agent import relearning
from pp_dts.agent.record import Record
from pp_dts.model.axes import Resized
from pp_dts.model.model import Model, under
from pp_dts.model.prior import replaced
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
    return relearning.with_features(record, _over(record.model, schema))


def shown(model: Resized[Model]) -> Model:
    """The model without its spare features."""
    schema = model.prior.schema
    if schema is None or schema.without_spares is schema:
        return model
    return _over(model, schema.without_spares)


def without_spares(record: Resized[Record]) -> Record:
    """The record over the features that callers see."""
    model = shown(record.model)
    return record if model is record.model else relearning.with_features(record, model)


def _over(model: Resized[Model], schema: Schema) -> Model:
    return under(model, relearning.prior_over(model.prior, schema))
