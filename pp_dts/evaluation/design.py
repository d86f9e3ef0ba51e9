"""What the logged propensities show of the logging policy.

A log holds the propensity of the chosen action alone, so in general it cannot rule out that some
other action had none, nor that the policy followed the rewards. But probabilities sum to 1, and in
the common designs the logged ones account for all of it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pp_dts.evaluation.offers import Offers
from pp_dts.evaluation.sample import Sample
from pp_dts.evaluation.tables import Table
from pp_dts.tables.log import Log

ROUNDING = 0.015  # of a propensity, as a share of it: 0.33 stands for a third
MANY_RARE = 10  # actions that one unit alone shows, which speak for those that chance left out


class Design(NamedTuple):
    """A logging policy, as far as the log shows it.

    Attributes:
        name: "uniform", "fixed", "epsilon-greedy" or "unknown".
        least: the least propensity that each of the policy's actions can have had in some rows. It
            is 0 where the log is known to be blind, and otherwise NaN under an unknown design.
    """

    name: str
    least: Table

    @classmethod
    def of(
        cls, log: Log, sample: Sample, logged: np.ndarray, contexts: np.ndarray, offers: Offers
    ) -> "Design":
        """The first design that fits every row. `logged` are the policy's positions, or -1."""
        assert log.propensities is not None
        propensities = log.propensities
        logged = np.where(sample.rounds > 0, logged, -1)  # a row with no round shows nothing
        epsilon = (propensities * offers.counts).min()
        floor = epsilon / offers.counts
        # Half a share of slack allows for rounding, but not for an action that is never chosen.
        has_room = epsilon < 1 + floor.min() / 2
        explored = np.isclose(propensities, floor, rtol=ROUNDING, atol=0)
        greedy = np.abs(propensities - (1 - epsilon + floor)) < np.minimum(floor / 2, ROUNDING)
        showing = _units_showing(sample, logged, len(offers.labels))
        # A floor is a chance to be logged, and says nothing of what an action that never was earns.
        # But where chance leaves out many of a large catalogue, the rest are a fair sample of it.
        covered = (showing > 0) | (np.count_nonzero(showing == 1) >= MANY_RARE)

        def at_floor(rows: np.ndarray) -> np.ndarray:
            return floor[rows, None] * offers.mask(rows) * covered

        def unknown(rows: np.ndarray) -> np.ndarray:
            return np.tile(np.where(showing > 0, np.nan, 0.0), (len(rows), 1))

        if has_room and explored.all():
            return cls("uniform", at_floor)
        for columns in (offers.codes[:, None], np.column_stack([offers.codes, contexts])):
            table = _tabulated(log, logged, len(offers.labels), columns)
            if table:
                return cls("fixed", table)
        if has_room and (explored | (greedy & (propensities > 0.5))).all():
            return cls("epsilon-greedy", at_floor)
        return cls("unknown", unknown)

    @property
    def known(self) -> bool:
        """Whether the propensities show every choice to which the log is blind."""
        return self.name != "unknown"

    @property
    def adaptive(self) -> bool:
        """Whether the logging policy may have changed with the rewards that it saw."""
        return self.name not in ("uniform", "fixed")


def _units_showing(sample: Sample, logged: np.ndarray, count: int) -> np.ndarray:
    """For each of the policy's `count` actions, the number of units in which it is logged."""
    pairs = pd.unique((sample.units * count + logged)[logged >= 0])
    return np.bincount(pairs % count, minlength=count)


def _tabulated(log: Log, logged: np.ndarray, count: int, columns: np.ndarray) -> Table | None:
    """The logging policy as a table, if it is one fixed distribution wherever `columns` agree.

    It is if each action keeps one propensity in each such stratum, and those sum to 1. An action
    that a stratum never shows gets 0 there.
    """
    strata = pd.DataFrame(columns).groupby(list(range(columns.shape[1])), sort=False).ngroup()
    strata = strata.to_numpy()
    codes, labels = pd.factorize(log.actions)
    _, first, cells = np.unique(strata * len(labels) + codes, True, True)
    assert log.propensities is not None
    propensities = log.propensities[first]
    sums = np.bincount(strata[first], propensities)
    steady = np.allclose(log.propensities, propensities[cells], rtol=1e-3, atol=0)
    if not steady or sums.max() > 1 + ROUNDING or sums[strata].mean() < 1 - ROUNDING:
        return None
    shown = np.flatnonzero(logged >= 0)
    own = shown[np.unique(cells[shown], return_index=True)[1]]
    entries = log.propensities[own], (strata[own], logged[own])
    table = sparse.csr_array(entries, shape=(len(sums), count))
    return lambda rows: table[strata[rows]].toarray()
