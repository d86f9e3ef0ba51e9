"""A record of several groups as one record for each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pp_dts.inference.online.record import Record, Settled
from pp_dts.model.axes import Array, Int
from pp_dts.model.by_group import part_of, seed_of
from pp_dts.model.groups import rows_by
from pp_dts.model.history import take


def blank_part(record: Record, group: int) -> Record:
    """The record of a group before it has any data."""
    model = part_of(record.model, group)
    seed = seed_of(record.seed, group)
    nothing = Settled.none(model.prior.dim)
    return Record(model, record.method, record.matched, seed, None, nothing, explore=record.explore)


def parts_of(record: Record) -> Iterator[tuple[int, Record, Int[Array, "_"]]]:
    """Each group that has data, its record, and where its rows are among the kept and recent."""
    groups = record.model.grouping
    fixed, kept, sites, *_ = record.settled
    # A removed action has a negative position, which counts from the end of these.
    number = dict(zip(groups.labels.tolist(), range(len(groups.labels)), strict=True))
    of_removed = np.array([number.get(label, 0) for label in record.removed[::-1]], int)
    of_action = np.append(groups.of_action, of_removed)
    places = np.append(groups.places, np.arange(-len(record.removed), 0))

    tables: list[Any] = [fixed, kept, record.unsettled]
    rows = [dict(rows_by(of_action[table.actions])) for table in tables]
    fixed, kept, recent = (table._replace(actions=places[table.actions]) for table in tables)
    for group in sorted(set().union(*rows)):
        in_fixed, in_kept, in_recent = (each.get(group, np.zeros(0, int)) for each in rows)
        rounds = len(in_fixed) + len(in_kept)
        own = Settled(take(fixed, in_fixed), take(kept, in_kept), take(sites, in_kept), rounds, {})
        part = blank_part(record, group)._replace(rounds=rounds + len(in_recent))
        at = np.append(in_kept, len(kept.actions) + in_recent)
        yield group, part.holding(own, take(recent, in_recent)), at
