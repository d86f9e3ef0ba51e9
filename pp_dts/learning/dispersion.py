"""How noisy each action's rewards are, from their residuals.

An action's dispersion φ is the variance of its rewards over the one that the family gives them, as
in a quasi-likelihood (Wedderburn, 1974). Its rows' weights are divided by φ. Here the variance of
Gaussian rewards is taken as 1, so that their φ is a variance and the common one is σ².

Pearson's statistic gives each action a φ of its own, which is drawn to the common one by its
credibility (Bühlmann and Straub, 1970):

    φ = common + Z · (own - common),    Z = n ω² / (n ω² + κ - 1)

for n degrees of freedom, a relative variance ω² between the actions' true φ, and residuals of
kurtosis κ. So where rewards come in rare bursts, an action that has had none yet is not taken to be
quiet. The common φ is the geometric mean of the results, which one very noisy action cannot lift.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning.held import Held
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations, take
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import Gaussian, Poisson, RewardFamily, is_gaussian

CLEAR = 2.0  # standard errors, within which the family is believed, and the actions are alike
MOST_VARIED = 0.5  # ω², so that a few rewards never outweigh the common φ
FEWEST = 4.0  # degrees of freedom, from which any is estimated
LEAST_COMMON = 0.01  # φ over the pooled one, however many actions have had no noise
NEAR = 0.01  # a relative change of every φ at which they have settled


class Dispersions(NamedTuple):
    """The actions' φ, the common one of any others, and the kurtosis of the residuals."""

    own: Float[Array, "actions"]  # then those of any removed actions, whose numbers are negative
    common: float = 1.0
    kurtosis: float = 3.0

    @property
    def alike(self) -> bool:
        """Whether every action has the common one."""
        return bool((self.own == self.common).all())

    def all(self, common: float) -> "Dispersions":
        """With this one for every action."""
        return self._replace(own=np.full(len(self.own), common), common=common)

    def is_near(self, other: "Dispersions") -> bool:
        """Whether the two hardly differ."""
        return np.allclose(self.own, other.own, rtol=NEAR, atol=0)

    def applied(self, held: Held) -> tuple[Observations, Rows]:
        """The observations and the folded evidence, with their weights divided by these."""
        data = held.data._replace(weights=held.data.weights / self.own[held.data.actions])
        return data, held.fixed.raised(1 / self.own[held.fixed.actions])

    def model(self, prior: DiffusionPrior, like: Model) -> Model:
        """The model that has these and a `prior`, with the actions and the family of another."""
        own = self.own[: len(like.actions)]
        if not is_gaussian(like.reward):
            return Model(prior, like.reward, like.actions, like.groups, own)
        noise = Gaussian(self.common**0.5)
        return Model(prior, noise, like.actions, like.groups, own / self.common)


def can_disperse(family: RewardFamily, has_rates: bool) -> bool:
    """Whether such rewards can vary more than their mean implies. Single clicks cannot."""
    return has_rates or is_gaussian(family) or type(family) is Poisson


def pearson(
    family: RewardFamily, data: Observations, score: Float[Array, "n"]
) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
    """Each row's term of Pearson's statistic, and the variance that the family gives its reward."""
    likelihood = likelihood_of(family)
    curvature = np.maximum(likelihood.derivatives(score, 0 * score)[1], 1e-300)
    variance = 1 / curvature if is_gaussian(family) else curvature.clip(1e-50)
    return data.weights * (data.rewards - likelihood.mean(score)) ** 2 / variance, variance


def estimate(
    family: RewardFamily,
    held: Held,
    old: Dispersions,
    posterior: tuple[Rows, Float[Array, "d r"], Normal],
) -> Dispersions:
    """The dispersions that the residuals show, under the `posterior` that the `old` ones gave.

    That is given by all the evidence, the root of Σ_1 and the centre's prior.
    """
    if not can_disperse(family, held.has_rates):
        return Dispersions(np.ones(len(old.own)))
    totals = held.totals
    data = take(held.data, held.counts > 0)
    counts = held.counts[held.counts > 0]
    squares, leverages, variances = _residuals(family, data, old, posterior)
    parts = [(data.actions, squares, counts - leverages)]
    parts.append((totals.actions, totals.squares, totals.counts))
    if is_gaussian(family):  # whose folded rows are as good as observations
        actions, values = held.fixed
        rows = Observations(values[:, :-2], actions, values[:, -2], np.ones(len(actions)))
        misfits, fitted, _ = _residuals(family, rows, old, posterior)
        parts.append((actions, misfits, -fitted))
    actions, each_sum, each_freedom = map(np.concatenate, zip(*parts, strict=True))
    sums = np.bincount(actions % len(old.own), each_sum, len(old.own))
    freedom = np.bincount(actions % len(old.own), each_freedom, len(old.own))
    if not (sums.sum() > 0 and freedom.sum() >= FEWEST):
        return old

    kurtosis = _kurtosis(squares / old.own[data.actions], counts, held)
    found = _by_credibility(sums, freedom, kurtosis)
    if is_gaussian(family):
        return found
    # Pearson's term for a count of mean μ has the variance 2 + 1 / μ.
    error = np.sqrt((2 + counts.sum() / (data.weights @ variances or 1.0)) / freedom.sum())
    if found.alike and found.common < 1 + CLEAR * error:
        return found.all(1.0)
    return found._replace(own=found.own.clip(1), common=max(found.common, 1.0))


def _residuals(
    family: RewardFamily,
    data: Observations,
    old: Dispersions,
    posterior: tuple[Rows, Float[Array, "d r"], Normal],
) -> tuple[Float[Array, "n"], Float[Array, "n"], Float[Array, "n"]]:
    """Each row's term of Pearson's statistic, its leverage, and the family's variance there."""
    rows, root, prior = posterior
    scores, evidence = posterior_scores(rows, root, data.contexts, data.actions)
    score, score_variance = scores.moments(prior.given(evidence))
    squares, variance = pearson(family, data, score)
    return squares, data.weights / old.own[data.actions] * variance * score_variance, variance


def _kurtosis(squares: Float[Array, "n"], counts: Float[Array, "n"], held: Held) -> float:
    """E e⁴ / (E e²)², and at least a Gaussian's, where each row is `counts` of e with this sum.

    The folded residuals are taken to have E e² = 1, and the kurtosis that they last had.
    """
    folded = held.totals.counts.sum()
    total = counts.sum() + folded
    second = (squares.sum() + folded) / total
    fourth = ((squares**2 / counts).sum() + held.kurtosis * folded) / total
    return max(float(fourth / second / second), 3.0) if second else 3.0


def _by_credibility(
    sums: Float[Array, "actions"], freedom: Float[Array, "actions"], kurtosis: float
) -> Dispersions:
    """From each action's sum of squares and degrees of freedom."""
    pooled = float(sums.sum() / freedom.sum())
    found = Dispersions(np.full(len(sums), pooled), pooled, kurtosis)
    known = freedom > 0.5
    if known.sum() < 2:
        return found
    counts = freedom[known]
    own = sums[known] / counts
    # If the actions were alike, this would be (κ - 1) times a χ².
    scatter = counts @ (own / pooled - 1) ** 2
    others = len(own) - 1
    if scatter <= (kurtosis - 1) * (others + CLEAR * (2 * others) ** 0.5):
        return found
    between = (scatter - (kurtosis - 1) * others) / (counts.sum() - counts @ counts / counts.sum())
    credibility = counts / (counts + (kurtosis - 1) / min(between, MOST_VARIED))

    def excess(log_common: float) -> float:
        return np.log(1 - credibility + credibility * own / np.exp(log_common)).sum()

    common = LEAST_COMMON * pooled
    if excess(np.log(common)) > 0:
        common = float(np.exp(optimize.brentq(excess, np.log(common), np.log(2 * own.max()))))
    found = found.all(common)
    found.own[known] += credibility * (own - found.common)
    return found
