"""A policy's mean reward from logged rounds, and its gain over the logging policy's.

A row's weight is the policy's probability of the logged action over the logging policy's. Every
estimator is a guess at the reward, corrected by its weighted errors: "ips" guesses 0, "snips"
guesses its own value, and "dr" asks a model. Where the log is blind no error corrects the guess,
so the bounds put the least and the most reward in its place.
"""

import numpy as np

from pp_dts.evaluation.intervals import Bounded, Estimate
from pp_dts.evaluation.overlap import UNSEEN, Overlap
from pp_dts.evaluation.sample import Sample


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
        errors, share = self._absent(logged.value, stickiness=1.0)
        self.values = {"logged": Bounded(logged, logged, logged, share * errors)}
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
        errors, share = self._absent(guess, self.sample.stickiness)
        own_share = overlap.missed(share)
        # However the actions are drawn, a unit that is absent is so for both policies.
        missed = _widest(own_share * errors, self.values["logged"].missed)
        self.values[name] = Bounded(estimate, worst, best, missed)

        # A missed round counts w - 1 times in a gain: for the policy if w is large, or against it.
        heavy = own_share * (1 - 1 / max(overlap.heaviest, 1.0)) * errors
        light = share * min(overlap.weights.min() - 1, 0.0) * errors
        gain, worst, best = (each.plus(self._logged, -1) for each in (estimate, worst, best))
        self.gains[name] = Bounded(gain, worst, best, _widest(heavy, light))

    def _absent(
        self, guess: np.ndarray | float, stickiness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The furthest that a reward lies below its guess and above it, and a share for each.

        That is the share of the log's rounds that could have had such an error, and be absent by
        chance. It is UNSEEN rounds, or enough of them to err as much as UNSEEN of the most extreme
        unit if that is more, since heavy users come and go whole. Only the share `stickiness` of
        a unit goes to one action together.
        """
        sample = self.sample
        counted = sample.rounds > 0
        below = above = (sample.rewards - guess) * counted
        if np.ptp(sample.rewards[counted]) == 0:  # as when there is no click at all
            below, above = np.outer(self.limits - np.mean(guess), counted)
        errors = np.array([below.min(initial=0), above.max(initial=0)])
        totals = np.array([sample.totals(below).min(), sample.totals(above).max()])
        rounds = stickiness * totals / np.where(errors == 0, np.inf, errors)
        one_round = min(sample.rounds[counted].mean(), 1.0)  # a row is a round at least
        share = UNSEEN * rounds.clip(one_round) / sample.rounds.sum()
        return errors, share.clip(max=1.0)


def _widest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The least and the most of two pairs of shifts."""
    return np.array([min(*first, *second), max(*first, *second)])
