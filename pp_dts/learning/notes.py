"""What a user should know about a learned prior, in words."""

import numpy as np

from pp_dts.inference import signs
from pp_dts.inference.doubts import MOST_UNEVEN
from pp_dts.inference.normal import Normal
from pp_dts.inference.scores import Scores
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import LIGHTEST, History, Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.prior import action_root
from pp_dts.model.rates import takes_rates
from pp_dts.model.rewards import is_gaussian

ROWS_A_NUMBER = 10  # of Σ_1; with fewer rows that tell, the log says little about it
MOST_DISPERSION = 1.5  # which makes intervals a fifth too narrow
BOUNDARY = (
    "The best Σ_1 lies on the boundary: its variance is zero in {} of {} directions. The log shows "
    "no difference between actions there, and an agent sees none until it relearns its prior."
)
UNCONVERGED = (
    "The search for Σ_1 did not converge, so do not trust this prior. One cause is a log that can "
    "be fitted perfectly."
)


def of_design(model: Model, data: Observations, varying: int, rank: int) -> list[str]:
    """What the rows cannot show, if the contexts have this `rank` and so many features vary."""
    counts = np.bincount(np.unique_inverse(data.actions).inverse_indices, data.weights)
    outcomes = np.bincount(np.unique_inverse(data.rewards).inverse_indices, data.weights)
    informative = outcomes.sum() - outcomes.max()  # not the commonest reward, such as clicks
    notes = {
        f"The contexts span only {rank} of {model.prior.dim} dimensions, so the prior in the "
        "others is not learned.": rank < model.prior.dim,
        "With one action, or one row for each, the log says little or nothing about Σ_1.": (
            len(counts) == 1 or counts.max() <= 1
        ),
        f"The log has {counts.sum():g} rows for {len(counts) * varying} varying effects, so it can "
        "hardly tell σ from Σ_1. Let fewer features vary.": (
            is_gaussian(model.reward) and varying > 1 and counts.sum() <= len(counts) * varying
        ),
        f"The log is thin for {varying} varying features, so it says little about Σ_1. Fewer may "
        "do as well, such as varying=['intercept'].": (
            varying > 1 and informative < ROWS_A_NUMBER * varying * (varying + 1) / 2
        ),
    }
    return [note for note, holds in notes.items() if holds]


def of_shape(model: Model, data: Observations, scores: Scores, centre: Normal) -> list[str]:
    """Whether EP's Gaussian is far from the posterior."""
    uneven = signs.unevenness(model.reward, data, scores, centre, action_root(model.prior))
    if not uneven > MOST_UNEVEN:
        return []
    return [
        "The posterior is far from Gaussian, as when a category has no clicks, so some standard "
        "errors are too small. Merge rare categories, or use fewer features."
    ]


def of_dispersion(model: Model, log: History, scores: Float[Array, "rows"]) -> list[str]:
    """Whether counts or rates vary more about their fitted `scores` than the family allows.

    This is Pearson's statistic over the number of observations, of which a rate is one.
    """
    if not takes_rates(model.reward):
        return []
    counted = log.weights >= LIGHTEST
    rewards = log.rewards[counted]
    weights = log.weights[counted]
    # A rate's second outcome comes after all the rows.
    likelihood = likelihood_of(model.reward)
    scores = scores[: len(rewards)]
    residuals = rewards - likelihood.mean(scores)
    variance = likelihood.derivatives(scores, 0)[1]
    copies = np.ones(len(rewards)) if (rewards % 1).any() else weights.clip(1)
    terms = weights / copies * residuals**2 / variance.clip(1e-100)
    ratio = np.average(terms, weights=copies)
    error = (np.average((terms - ratio) ** 2, weights=copies) / copies.sum()) ** 0.5
    if not (ratio > MOST_DISPERSION and ratio - 3 * error > 1):
        return []
    return [
        f"The rewards are overdispersed: they vary {ratio:.3g} times as much as {model.reward!r} "
        "allows, so an agent would be far too sure of which action is best. Use Gaussian rewards, "
        "or divide the weights by that number."
    ]
