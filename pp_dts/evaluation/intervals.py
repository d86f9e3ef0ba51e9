"""An estimate's sampling error, and the 95% interval that also allows for what a log lacks."""

from typing import NamedTuple

import numpy as np
from scipy import special

# An interval is to miss in at most 5% of logs. Its approximations can add about a point to the
# nominal rate, so that is 4%, half in each tail.
QUANTILE = 0.98
Z = float(special.ndtri(QUANTILE))
# A logging policy that follows the rewards decides for how long each action is sampled, as optional
# stopping does. Robbins's (1970) normal mixture boundary holds at every stopping time. It lies at
# √((1 + 1/v) log((1 + v) / 0.05²)) standard errors at the variance v, and this is its least value.
Z_ADAPTIVE = 3.04


class Estimate(NamedTuple):
    """A value, whose error is to first order the sum of independent `terms`, one for each unit.

    Attributes:
        freedom: the degrees of freedom of the standard error.
        variance: any variance beside that of the terms.
    """

    value: float
    terms: np.ndarray
    freedom: float
    variance: float = 0.0

    def plus(self, other: "Estimate", times: float = 1.0) -> "Estimate":
        """The sum with a multiple of another estimate from the same units, paired by unit."""
        return Estimate(
            self.value + times * other.value,
            self.terms + times * other.terms,
            min(self.freedom, other.freedom),
            self.variance + times**2 * other.variance,
        )

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.terms @ self.terms + self.variance))

    @property
    def margins(self) -> np.ndarray:
        """From the value to each end of its 95% interval, so the first is negative.

        Rare rewards and large weights skew the terms, so that a low estimate comes with a low
        standard error, and a symmetric interval falls short. Hall's (1992) cubic transformation
        corrects for that. The result is stretched from the normal quantile to Student's.

        Unlike Hall's, this interval never pulls an end in. A few large terms that fall on one side
        by chance make both the estimate and its skewness, and the end that would come in is then
        the one that faces the truth.
        """
        error = self.error
        standard = self.terms / (error or 1.0)
        skew = standard**2 @ standard
        normal = np.array([Z, -Z]) - skew / 6
        root = np.cbrt(1 + skew * normal)
        hall = 3 * normal / (root**2 + root + 1)
        student = special.stdtrit(self.freedom, QUANTILE)
        return error * np.maximum(np.abs(hall), Z) * [-1, 1] * student / Z


class Bounded(NamedTuple):
    """An estimate, with what the rounds that the log lacks could do to it.

    Attributes:
        worst: the estimate if the policy earns the least reward wherever the log is blind.
        best: the same with the most. The two are Manski's (1990) bounds.
        missed: how far down and up it could be moved by rounds or units that are rare enough to
            be absent by chance. A standard error knows nothing of those.
    """

    estimate: Estimate
    worst: Estimate
    best: Estimate
    missed: np.ndarray

    def interval(self, adaptive: bool) -> np.ndarray:
        """The 95% interval: from the lowest end of the three estimates' to the highest."""
        ends = []
        for each, stretch in (
            (self.estimate, Z_ADAPTIVE / Z if adaptive else 1.0),
            (self.worst, 1.0),
            (self.best, 1.0),
        ):
            down, up = stretch * each.margins
            ends.append(each.value + np.array([min(down, self.missed[0]), max(up, self.missed[1])]))
        plain, worst, best = ends
        return np.array([min(plain[0], worst[0]), max(plain[1], best[1])])


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective size: how many rows, or units, of equal weight `weights` are worth."""
    if not weights.any():
        return 0.0
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / (weights @ weights))
