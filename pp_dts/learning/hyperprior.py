"""What is assumed of the scales before the data, and the numbers that the search moves.

A log of five actions often has its highest likelihood at Σ_1 = 0, which says that the actions are
the same for ever. Its posterior never peaks there, in the logarithms of the standard deviations.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from pp_dts.model.axes import Array, Bool, Float, Int
from pp_dts.model.covariances import lower_root

# In units of the scores: the standard deviation of Gaussian rewards, or else log odds or log rates.
SHARED_INTERCEPT = 10.0  # its prior sd
SHARED = 2.5  # the prior median of the sd of all other shared effects together
INTERCEPT = 0.5  # that of the actions' sd in the intercept
SLOPES = 2.5  # and in all other varying effects together


class Scales(NamedTuple):
    """How far the effects spread, in standard coordinates. Derivatives have the same shapes."""

    root: Float[Array, "q q"]  # of Σ_1
    shared: Float[Array, "p"]  # each shared effect's prior sd, over its typical one


class NoPrior(NamedTuple):
    """Maximum likelihood. The search moves the entries of a root of Σ_1, of this `size`."""

    size: int
    shared: int  # how many shared effects there are, whose scales stay as they are
    largest: float = 20.0  # root, on its way to fitting some rewards perfectly

    def pack(self, scales: Scales) -> Float[Array, "P"]:
        """The numbers of some scales."""
        return scales.root.ravel()

    def unpack(self, numbers: Float[Array, "P"]) -> Scales:
        """The scales that `pack` made them from."""
        return Scales(numbers.reshape(self.size, self.size), np.ones(self.shared))

    def near(self, numbers: Float[Array, "P"]) -> Float[Array, "P"]:
        """Where to start. Zero is a stationary point, so that is a little way from it."""
        root = self.unpack(numbers).root
        more = 1e-3 / max(self.size, 1) * np.eye(self.size)
        return np.linalg.cholesky(root @ root.T + more).ravel()

    def penalty(self, numbers: Float[Array, "P"], slope: Scales) -> tuple[float, Float[Array, "P"]]:
        """-2 log prior, and the gradient of that plus a function which has this `slope`."""
        return 0.0, slope.root.ravel()

    def noise_penalty(self, log_sigma: float) -> tuple[float, float]:
        """-2 log prior of log σ, and its derivative."""
        return 0.0, 0.0


class Nested(NamedTuple):
    """Standard deviations over their typical ones, as products of standard half-Cauchy factors.

    A term, such as all the levels of one column, has a factor. So has a block of terms, such as all
    the items' columns. Many weak columns thus shrink each other, and a strong one still stands out.
    Among t terms some will look strong by chance, so their densities have the power √t.
    """

    factors: Float[Array, "coordinates factors"]  # 1 where a coordinate has it; the blocks first
    blocks: int
    powers: Float[Array, "factors"]

    @classmethod
    def of(cls, terms: Int[Array, "coordinates"], blocks: Int[Array, "coordinates"]) -> "Nested":
        """From the number of each coordinate's term and block. A negative number is none."""
        of_blocks, of_terms = (
            each[:, None] == np.unique(each[each >= 0]) for each in (blocks, terms)
        )
        members = of_blocks.T @ of_terms
        rivals = (members.sum(1) @ members).clip(1)
        powers = np.append(np.ones(len(members)), np.sqrt(rivals))
        return cls(np.hstack([of_blocks, of_terms]).astype(float), len(members), powers)

    def pack(self, sds: Float[Array, "coordinates"]) -> Float[Array, "factors"]:
        """The likeliest logs of the factors that give these."""
        of_blocks, of_terms = np.hsplit(self.factors, [self.blocks])
        logs = np.log(sds) @ of_terms / of_terms.sum(0)
        members = of_blocks.T @ of_terms > 0
        powers = self.powers[self.blocks :]
        commons = np.array([_common_log(logs[own], powers[own]) for own in members])
        return np.append(commons, logs - commons @ members)

    def unpack(self, numbers: Float[Array, "factors"]) -> Float[Array, "coordinates"]:
        """The standard deviations, from the logs of the factors."""
        return np.exp(self.factors @ numbers)


class WeakPrior(NamedTuple):
    """Σ_1 = diag(τ) R diag(τ), and the shared effects' sds. The methods are those of `NoPrior`.

        τ / typical   ~ the `Nested` factors `own`
        the shared    ~ the `Nested` factors `shared`
        R             ~ uniform over correlation matrices, or I unless it is `correlated`
        σ             ~ HalfCauchy(1)

    A mode depends on its coordinates. This one is in the logs of the factors and of σ, and for R
    under the measure dΣ / |Σ|^((q + 1) / 2), which no linear change of the features alters.
    The search moves those logs, and a unit triangle whose rows point as R's root's do.
    """

    typical: Float[Array, "q"]
    own: Nested
    shared: Nested
    correlated: bool
    largest: float = np.inf

    def pack(self, scales: Scales) -> Float[Array, "P"]:
        own = self.own.pack(np.linalg.norm(scales.root, axis=1) / self.typical)
        logs = np.append(own, self.shared.pack(scales.shared))
        if not self.correlated:
            return logs
        triangle = lower_root(scales.root)
        return np.append(logs, (triangle / np.diag(triangle)[:, None])[self._below])

    def unpack(self, numbers: Float[Array, "P"]) -> Scales:
        own, shared, entries = self._parts(numbers)
        sds = self.typical * self.own.unpack(own)
        root = sds[:, None] * self._directions(entries)[0] if self.correlated else np.diag(sds)
        return Scales(root, self.shared.unpack(shared))

    def near(self, numbers: Float[Array, "P"]) -> Float[Array, "P"]:
        return numbers

    def penalty(self, numbers: Float[Array, "P"], slope: Scales) -> tuple[float, Float[Array, "P"]]:
        own, _, entries = self._parts(numbers)
        powers = np.append(self.own.powers, self.shared.powers)
        values, derivatives = powers * np.array(_half_cauchy(numbers[: len(powers)]))
        root, shared = self.unpack(numbers)
        by_sd = np.vecdot(slope.root, root)  # in its log
        by_shared = slope.shared * shared
        gradient = np.append(by_sd @ self.own.factors, by_shared @ self.shared.factors)
        gradient += derivatives
        if not self.correlated:
            return values.sum(), gradient

        # -log |R| is twice the sum of the logs of the lengths.
        power = 2 * (len(root) + 1)
        directions, lengths = self._directions(entries)
        scaled = (self.typical * self.own.unpack(own))[:, None] * slope.root
        by_row = (scaled + (power - by_sd[:, None]) * directions) / lengths
        value = values.sum() + power * np.log(lengths).sum()
        return value, np.append(gradient, by_row[self._below])

    def noise_penalty(self, log_sigma: float) -> tuple[float, float]:
        value, derivative = _half_cauchy(np.asarray(log_sigma))
        return float(value), float(derivative)

    @property
    def _below(self) -> Bool[Array, "q q"]:
        return np.tri(len(self.typical), k=-1, dtype=bool)

    def _parts(self, numbers: Float[Array, "P"]) -> list[Float[Array, "_"]]:
        """The logs of the own factors and of the shared ones, and the triangle's entries."""
        first = self.own.factors.shape[1]
        second = first + self.shared.factors.shape[1]
        return [numbers[:first], numbers[first:second], numbers[second:]]

    def _directions(
        self, entries: Float[Array, "_"]
    ) -> tuple[Float[Array, "q q"], Float[Array, "q 1"]]:
        """The root of R, and the lengths of the unit triangle's rows."""
        triangle = np.eye(len(self.typical))
        triangle[self._below] = entries
        lengths = np.linalg.norm(triangle, axis=1, keepdims=True)
        return triangle / lengths, lengths


Hyperprior = NoPrior | WeakPrior


def _common_log(logs: Float[Array, "terms"], powers: Float[Array, "terms"]) -> float:
    """The likeliest log of a block's factor, given the logs of its terms' sds."""
    return optimize.brentq(lambda log: powers @ np.tanh(logs - log) - np.tanh(log), -99, 99)


def _half_cauchy(
    logs: Float[Array, "*shape"],
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """-2 log density of the log of a standard half-Cauchy variable, and its derivative."""
    return 2 * np.logaddexp(logs, -logs), 2 * np.tanh(logs)
