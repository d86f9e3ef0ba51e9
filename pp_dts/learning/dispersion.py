"""How noisy each action's rewards are, from their residuals.

An action's dispersion φ is the variance of its rewards over the one that the family gives them, as
in a quasi-likelihood (Wedderburn, 1974). Its rows' weights are divided by φ. Here the variance of
Gaussian rewards is taken as 1, so that their φ is a variance and the common one is σ².

Pearson's statistic gives each action a φ of its own, which is drawn to the common one by its
credibility (Bühlmann and Straub, 1970):

    φ = common + Z · (own - common),    Z = n ω² / (n ω² + κ - 1)

for n degrees of freedom, a relative variance ω² between the actions' true φ, and residuals of
kurtosis κ. So where rewards come in rare bursts, an action that has had none yet is not taken to be
quiet.
"""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning.held import Held
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import Observations, take
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model, common_dispersion
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rates import takes_rates
from pp_dts.model.rewards import Bernoulli, Gaussian, RewardFamily, is_gaussian, noise_sd

CLEAR = 2.0  # standard errors, within which the family is believed, and the actions are alike
MOST_VARIED = 0.5  # ω², so that a few rewards never outweigh the common φ
NEAR = 0.01  # a relative change of every φ at which they have settled


class Dispersions(NamedTuple):
    """The actions' φ, the common one of any others, and the kurtosis of the residuals."""

    own: Float[Array, "K"]
    common: float = 1.0
    kurtosis: float = 3.0

    @classmethod
    def held_by(cls, model: Model) -> "Dispersions":
        """Those of a model, with its σ² in them."""
        variance = float(noise_sd(model.reward) ** 2)
        return cls(variance * model.dispersions, variance * common_dispersion(model))

    def model(self, prior: DiffusionPrior, like: Model) -> Model:
        """The model that has these and a `prior`, with the actions and the family of another."""
        if not is_gaussian(like.reward):
            return Model(prior, like.reward, like.actions, like.groups, self.own)
        noise = Gaussian(self.common**0.5)
        return Model(prior, noise, like.actions, like.groups, self.own / self.common)

    @property
    def alike(self) -> bool:
        """Whether every action has the common one."""
        return bool((self.own == self.common).all())

    def of(self, actions: Int[Array, "n"]) -> Float[Array, "n"]:
        """Those of some actions. A removed one has a negative number."""
        return np.where(actions < 0, self.common, self.own[actions.clip(0)])

    def all(self, common: float) -> "Dispersions":
        """With this one for every action."""
        return self._replace(own=np.full(len(self.own), common), common=common)

    def is_near(self, other: "Dispersions") -> bool:
        """Whether the two hardly differ."""
        return np.allclose(self.own, other.own, rtol=NEAR, atol=0)

    def applied(self, held: Held) -> Held:
        """What is held, with its weights divided by these."""
        return held.weighted(lambda actions: 1 / self.of(actions))


def can_disperse(family: RewardFamily, rewards: Float[Array, "n"]) -> bool:
    """Whether such rewards can vary more than their mean implies. Single clicks cannot."""
    if type(family) is Bernoulli:
        return bool((rewards % 1).any())
    return is_gaussian(family) or takes_rates(family)


def copies_in(
    family: RewardFamily, data: Observations, dispersions: Float[Array, "n"]
) -> Float[Array, "n"]:
    """How many observations each row is: one among rates, and otherwise its undivided weight."""
    has_rates = takes_rates(family) and (data.rewards % 1).any()
    return np.ones(len(data.rewards)) if has_rates else data.weights * dispersions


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
    kurtosis: float,
    posterior: tuple[Rows, Float[Array, "d r"], Normal],
) -> Dispersions:
    """The dispersions that the residuals show. `held` has been divided by the `old` ones.

    `kurtosis` is that of any folded rewards. The `posterior` is given by all the evidence, the root
    of Σ_1 and the centre's prior.
    """
    data, fixed, totals = held
    # Whole rewards before any rate may be the outcomes of rates, as an agent of format 3 held them.
    first = int((data.rewards % 1 > 0).argmax()) if takes_rates(family) else 0
    data = take(data, slice(first, None)) if data.rewards[:first].any() else data
    copies = copies_in(family, data, old.of(data.actions))
    squares, leverages, variances = _residuals(family, data, posterior)
    columns = [(data.actions, squares, copies - leverages)]
    folded = totals.weights * old.of(totals.actions) * is_gaussian(family)
    if is_gaussian(family):  # whose folded rows are as good as observations
        ones = np.ones(len(fixed.actions))
        rows = Observations(fixed.values[:, :-2], fixed.actions, fixed.values[:, -2], ones)
        misfits, fitted, _ = _residuals(family, rows, posterior)
        columns += [(fixed.actions, misfits, -fitted), (totals.actions, totals.within, folded)]

    fourths = (squares**2 / copies).sum() + kurtosis * folded.sum()
    seconds = squares.sum() + folded.sum()
    actions, sums, freedom = map(np.concatenate, zip(*columns, strict=True))
    live = actions >= 0
    sums = np.bincount(actions[live], sums[live], len(old.own)) * old.own
    freedom = np.bincount(actions[live], freedom[live], len(old.own))
    if not (seconds > 0 and sums.sum() > 0 and freedom.sum() >= 1):
        return old
    kurtosis = max(fourths / seconds * (copies.sum() + folded.sum()) / seconds, 3.0)
    found = _by_credibility(sums, freedom, float(kurtosis))
    if is_gaussian(family):
        return found

    # Pearson's term for a count of mean μ has the variance 2 + 1 / μ.
    mean_count = (data.weights * old.of(data.actions)) @ variances / copies.sum()
    error = ((2 + 1 / mean_count) / freedom.sum()) ** 0.5
    if found.alike and found.common < 1 + CLEAR * error:
        return found.all(1.0)
    return found._replace(own=found.own.clip(1), common=max(found.common, 1.0))


def _residuals(
    family: RewardFamily, data: Observations, posterior: tuple[Rows, Float[Array, "d r"], Normal]
) -> tuple[Float[Array, "n"], Float[Array, "n"], Float[Array, "n"]]:
    """Each row's term of Pearson's statistic, its leverage, and the family's variance there."""
    rows, root, prior = posterior
    scores, evidence = posterior_scores(rows, root, data.contexts, data.actions)
    score, score_variance = scores.moments(prior.given(evidence))
    squares, variance = pearson(family, data, score)
    return squares, data.weights * variance * score_variance, variance


def _by_credibility(
    sums: Float[Array, "K"], freedom: Float[Array, "K"], kurtosis: float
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
    common = float(np.average(own, weights=credibility))
    found = found.all(common or pooled)
    found.own[known] += credibility * (own - found.common)
    return found
