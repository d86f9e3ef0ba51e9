"""What is assumed of Σ_1 and σ before the data, and the numbers that the search moves.

A log of five actions often has its highest likelihood at Σ_1 = 0, which says that the actions are
the same for ever. Its posterior never peaks there, in the logarithms of the standard deviations.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from pp_dts.model.axes import Array, Bool, Float
from pp_dts.model.covariances import lower_root

# In units of the scores: the standard deviation of Gaussian rewards, or else log odds or log rates.
SHARED_INTERCEPT = 10.0  # its prior sd
SHARED = 2.5  # and that of all other shared effects together
INTERCEPT = 0.5  # the prior median of the actions' sd in the intercept
SLOPES = 2.5  # and in all other varying effects together


class NoPrior(NamedTuple):
    """Maximum likelihood. The search moves the entries of a root of Σ_1, of this `size`."""

    size: int
    largest: float = 20.0  # root, on its way to fitting some rewards perfectly

    def pack(self, root: Float[Array, "q q"]) -> Float[Array, "P"]:
        """The numbers of a root."""
        return root.ravel()

    def unpack(self, numbers: Float[Array, "P"]) -> Float[Array, "q q"]:
        """The root that `pack` made them from."""
        return numbers.reshape(self.size, self.size)

    def near(self, root: Float[Array, "q q"]) -> Float[Array, "q q"]:
        """Where to start. Zero is a stationary point, so that is a little way from it."""
        return np.linalg.cholesky(root @ root.T + 1e-3 / max(self.size, 1) * np.eye(self.size))

    def penalty(
        self, numbers: Float[Array, "P"], slope: Float[Array, "q q"]
    ) -> tuple[float, Float[Array, "P"]]:
        """-2 log prior, and the gradient of that plus a function with this `slope` in the root."""
        return 0.0, slope.ravel()

    def noise_penalty(self, log_sigma: float) -> tuple[float, float]:
        """-2 log prior of log σ, and its derivative."""
        return 0.0, 0.0


class WeakPrior(NamedTuple):
    """Σ_1 = diag(τ) R diag(τ), in `size` standard coordinates. The methods are those of `NoPrior`.

        τ of the intercept ~ HalfCauchy(INTERCEPT)
        τ of each slope    ~ HalfCauchy(s),  with  s ~ HalfCauchy(SLOPES / √context_size)
        R                  ~ uniform over correlation matrices
        σ                  ~ HalfCauchy(1)

    So the slopes learn their scale from each other. A mode depends on its coordinates. This one is
    in log s and log σ, and under the measure dΣ / |Σ|^((size + 1) / 2), which no linear change of
    the features alters. The search moves log τ, and a unit triangle whose rows point as R's root's.
    """

    size: int
    intercept: bool  # whether the first coordinate is one
    context_size: float  # the mean square of a context in the slopes' coordinates
    largest: float = np.inf

    @property
    def typical(self) -> Float[Array, "q q"]:
        """The root at the prior's mode."""
        slopes = np.arange(self.size) >= self.intercept
        return np.diag(np.where(slopes, SLOPES / self.context_size**0.5, INTERCEPT))

    def pack(self, root: Float[Array, "q q"]) -> Float[Array, "P"]:
        triangle = lower_root(root)
        triangle = triangle / np.diag(triangle)[:, None]
        return np.append(np.log(np.linalg.norm(root, axis=1)), triangle[self._below])

    def unpack(self, numbers: Float[Array, "P"]) -> Float[Array, "q q"]:
        directions, _ = self._directions(numbers)
        return np.exp(numbers[: self.size, None]) * directions

    def near(self, root: Float[Array, "q q"]) -> Float[Array, "q q"]:
        return root

    def penalty(
        self, numbers: Float[Array, "P"], slope: Float[Array, "q q"]
    ) -> tuple[float, Float[Array, "P"]]:
        log_sds = numbers[: self.size]
        directions, lengths = self._directions(numbers)
        gaps = log_sds - np.log(np.diag(self.typical))
        slopes = np.arange(self.size) >= self.intercept
        # log s is at its best, so its own change adds nothing to the gradient.
        common = optimize.brentq(lambda s: np.tanh(gaps[slopes] - s).sum() - np.tanh(s), -99, 99)
        values, derivatives = _half_cauchy(np.append(gaps - common * slopes, common))

        scaled = np.exp(log_sds[:, None]) * slope
        by_sd = (scaled * directions).sum(1)
        # -log |R| is twice the sum of the logs of the lengths.
        by_row = (scaled + (2 * (self.size + 1) - by_sd[:, None]) * directions) / lengths
        value = values.sum() + 2 * (self.size + 1) * np.log(lengths).sum()
        return value, np.append(by_sd + derivatives[:-1], by_row[self._below])

    def noise_penalty(self, log_sigma: float) -> tuple[float, float]:
        value, derivative = _half_cauchy(np.asarray(log_sigma))
        return float(value), float(derivative)

    @property
    def _below(self) -> Bool[Array, "q q"]:
        return np.tri(self.size, k=-1, dtype=bool)

    def _directions(
        self, numbers: Float[Array, "P"]
    ) -> tuple[Float[Array, "q q"], Float[Array, "q 1"]]:
        """The root of R, and the lengths of the unit triangle's rows."""
        triangle = np.eye(self.size)
        triangle[self._below] = numbers[self.size :]
        lengths = np.linalg.norm(triangle, axis=1, keepdims=True)
        return triangle / lengths, lengths


Hyperprior = NoPrior | WeakPrior


def _half_cauchy(
    logs: Float[Array, "*shape"],
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """-2 log density of the log of a standard half-Cauchy variable, and its derivative."""
    return 2 * np.logaddexp(logs, -logs), 2 * np.tanh(logs)
