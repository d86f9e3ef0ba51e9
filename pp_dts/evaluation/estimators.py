"""A policy's mean reward from logged rounds, and its gain over the logging policy's.

A row's weight is the policy's probability of the logged action over the logging policy's. Every
estimator is a guess at the reward, corrected by its weighted errors: "ips" guesses 0, "snips"
guesses its own value, and "dr" asks a model. Where the log is blind no error corrects the guess,
so the bounds put the least and the most reward in its place.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_dts.evaluation.intervals import Bounded, Estimate, effective_size
from pp_dts.evaluation.overlap import UNSEEN, Overlap
from pp_dts.tables.log import Log


class Sample(NamedTuple):
    """A log's rewards, with the rounds that each row stands for and the unit that it belongs to.

    Units are numbered from 0, and are independent. Without any, each row is its own.
    """

    rewards: np.ndarray
    rounds: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, log: Log) -> "Sample":
        """The sample that a log is."""
        rounds = np.ones(len(log)) if log.weights is None else log.weights
        units = np.arange(len(log)) if log.units is None else pd.factorize(log.units)[0]
        return cls(log.rewards, rounds, units)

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


class Comparison:
    """Estimates of policies' values from one sample, each beside the logging policy's.

    Args:
        sample: the log's.
        limits: the least and the most mean reward of any action in any context.

    Attributes:
        values: by the estimator's name, with "logged" first.
        gains: each other value less the logged one.
    """

    def __init__(self, sample: Sample, limits: np.ndarray) -> None:
        self.sample = sample
        self.limits = limits
        self._logged = logged = sample.mean(sample.rewards)
        self._unseen = UNSEEN / max(sample.rounds.sum(), np.count_nonzero(sample.rounds))
        missed = self._unseen * self._errors(logged.value)
        self.values = {"logged": Bounded(logged, logged, logged, missed)}
        self.gains: dict[str, Bounded] = {}

    def add_ips(self, overlap: Overlap) -> None:
        """Inverse propensity scoring."""
        estimate = self.sample.mean(overlap.weights * self.sample.rewards, overlap.weights)
        self._add("ips", estimate, overlap, 0.0, 0.0)

    def add_snips(self, overlap: Overlap, name: str = "snips", variance: float = 0.0) -> None:
        """The self-normalised form, with any `variance` that the rows do not show."""
        estimate = self.sample.mean(self.sample.rewards, overlap.weights, normalise=True)
        guess = estimate.value
        self._add(name, estimate._replace(variance=variance), overlap, guess, guess * overlap.blind)

    def add_dr(
        self, overlap: Overlap, predicted: np.ndarray, expected: np.ndarray, if_blind: np.ndarray
    ) -> None:
        """The doubly robust estimate.

        A model's reward is `predicted` for the logged action, and `expected` under the policy. The
        part `if_blind` of that comes from choices to which the log is blind.
        """
        values = expected + overlap.weights * (self.sample.rewards - predicted)
        self._add("dr", self.sample.mean(values, overlap.weights), overlap, predicted, if_blind)

    def _add(
        self,
        name: str,
        estimate: Estimate,
        overlap: Overlap,
        guess: np.ndarray | float,
        if_blind: np.ndarray | float,
    ) -> None:
        """Bound an estimate that corrects a `guess`, and has `if_blind` of it uncorrected."""
        worst, best = (
            estimate.plus(self.sample.mean(limit * overlap.blind - if_blind))
            for limit in self.limits
        )
        errors = self._errors(guess)
        self.values[name] = Bounded(estimate, worst, best, overlap.missed * errors)

        # A missed round counts w - 1 times in a gain: for the policy if w is large, or against it.
        heavy = overlap.missed * (1 - 1 / max(overlap.heaviest, 1.0)) * errors
        light = self._unseen * min(overlap.weights.min() - 1, 0.0) * errors
        missed = np.array([min(*heavy, *light), max(*heavy, *light)])
        gain, worst, best = (each.plus(self._logged, -1) for each in (estimate, worst, best))
        self.gains[name] = Bounded(gain, worst, best, missed)

    def _errors(self, guess: np.ndarray | float) -> np.ndarray:
        """The furthest that a reward lies below its guess, and above it."""
        counted = self.sample.rounds > 0
        errors = (self.sample.rewards - guess)[counted]
        if np.ptp(self.sample.rewards[counted]) == 0:  # as when there is no click at all
            errors = self.limits - np.mean(guess)
        return np.array([min(errors.min(), 0.0), max(errors.max(), 0.0)])
