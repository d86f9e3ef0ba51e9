"""A log as a sample of independent units, each with one row or many."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_dts.evaluation.intervals import Estimate, effective_size
from pp_dts.tables.log import Log


class Sample(NamedTuple):
    """A log's rewards, with the rounds that each row stands for and the unit that it belongs to.

    Units are numbered from 0, and are independent. Without any, each row is its own.

    Attributes:
        stickiness: the share of a unit's rounds that one draw of the logging policy decides. It is
            1 if a unit keeps its action, and about 1 / m if each of its m rounds is drawn anew.
    """

    rewards: np.ndarray
    rounds: np.ndarray
    units: np.ndarray
    stickiness: float

    @classmethod
    def of(cls, log: Log) -> "Sample":
        """The sample that a log is."""
        rounds = np.ones(len(log)) if log.weights is None else log.weights
        units = np.arange(len(log)) if log.units is None else pd.factorize(log.units)[0]
        return cls(log.rewards, rounds, units, _stickiness(log, rounds, units))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each unit's sum of `values` over its rounds."""
        return np.bincount(self.units, self.rounds * values)

    def effective_rounds(self, weights: np.ndarray) -> float:
        """How many independent rounds of equal weight the weighted rows are worth.

        It is Kish's effective size over the design effect, which is how many times the units raise
        the variance of the weighted mean reward.
        """
        mean = self.mean(self.rewards, weights, normalise=True).value
        errors = weights * (self.rewards - mean)
        by_row = np.sum((self.rounds * errors) ** 2)
        by_unit = np.sum(self.totals(errors) ** 2)
        design_effect = by_unit / by_row if by_unit > by_row else 1.0
        return float(effective_size(weights * self.rounds) / design_effect)

    def mean(
        self, values: np.ndarray, weights: np.ndarray | float = 1.0, normalise: bool = False
    ) -> Estimate:
        """The mean per round of `values`, with a cluster-robust standard error.

        The `weights` are inside the values already, unless the mean is to `normalise` by them. It
        is then NaN if no row has any.

        A unit that holds the share h of the mean pulls that towards itself, so its term is divided
        by √(1 - h), as in Bell and McCaffrey (2002). The degrees of freedom are Satterthwaite's,
        for units whose standard deviations go by their weights.
        """
        sizes = self.rounds * weights
        shares = sizes if normalise else self.rounds
        shares = shares / (shares.sum() or np.nan)
        value = shares @ values
        leverage = np.bincount(self.units, shares).clip(max=1 - 1e-12)
        terms = np.bincount(self.units, shares * (values - value)) / np.sqrt(1 - leverage)
        sizes = np.bincount(self.units, sizes) / (sizes.max() or 1.0)
        return Estimate(value, terms, max(effective_size(sizes**2) - 1, 1.0))


def _stickiness(log: Log, rounds: np.ndarray, units: np.ndarray) -> float:
    """Cohen's kappa for the actions of two rounds of a unit, with the propensity as chance."""
    assert log.propensities is not None
    codes, labels = pd.factorize(log.actions)
    cells = pd.factorize(units * len(labels) + codes)[0]
    sizes = np.bincount(units, rounds)[units]
    pairs = rounds @ sizes
    agreeing = rounds @ np.bincount(cells, rounds)[cells]
    by_chance = rounds @ (log.propensities * sizes)
    return max((agreeing - by_chance) / (pairs - by_chance), 0.0) if pairs > by_chance else 1.0
