"""How far an action's own rewards contradict a prior, as a χ² of one degree of freedom.

They can do so in two ways. The action may differ from the centre by more than Σ_1 allows, or its
rewards may vary more than its dispersion allows. Both measures heed the rewards' kurtosis, so that
one rare click or one large sale is no contradiction.
"""

import numpy as np

from pp_dts.inference.scores import Scores, squares
from pp_dts.learning.dispersion import pearson
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rewards import RewardFamily, is_gaussian


def of_effects(
    family: RewardFamily,
    contexts: Float[Array, "n d"],
    scores: Scores,
    centre: Float[Array, "d"],
    root: Float[Array, "d r"],
    tails: Float[Array, "n"],
) -> Float[Array, "n"]:
    """For each context, given the posterior of its score, the centre's mean and the root of Σ_1.

    `tails` is the rewards' excess kurtosis, over the dispersion of the context's action.
    """
    score = scores.slope @ centre + scores.intercept
    effect = np.abs(score - contexts @ centre)
    # The posterior mean of an action's own effect has the variance that the data have explained.
    prior_variance = squares(contexts @ root)
    expected = np.maximum(prior_variance - scores.variance, 1e-12 * prior_variance)
    # As in Bernstein's inequality, allow for the pull of the largest single reward.
    curvature = likelihood_of(family).derivatives(score, 0 * score)[1]
    pull = (not is_gaussian(family)) + np.sqrt(tails * curvature)
    expected += pull * prior_variance * effect
    return effect**2 / np.where(expected > 0, expected, np.inf)


def of_noise(
    family: RewardFamily,
    data: Observations,
    counts: Float[Array, "n"],
    score: Float[Array, "n"],
    kurtosis: float,
) -> float:
    """For the worst action: twice the log likelihood ratio of its rows' own variance.

    Their weights have been divided by their dispersions. Each is `counts` observations, and `score`
    is its posterior mean.
    """
    slots = np.unique_inverse(data.actions).inverse_indices
    sums = np.bincount(slots, pearson(family, data, score)[0] * (counts > 0))
    sizes = np.bincount(slots, counts)
    ratios = (sums / sizes.clip(1e-300)).clip(1)
    return float((sizes * (ratios - 1 - np.log(ratios))).max() * 2 / (kurtosis - 1))
