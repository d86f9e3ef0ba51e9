"""How far an action's new rewards contradict a learned prior, as a χ² of one degree of freedom.

They can do so in two ways, and the worse counts. The action may differ from the centre by more
than Σ_1 allows, or a reward may lie further from the action's mean than its noise allows.
"""

import numpy as np

from pp_dts.inference.online.belief import LedgerBelief
from pp_dts.inference.scores import Scores, posterior_scores, squares
from pp_dts.inference.solution import Solution
from pp_dts.learning.dispersion import can_disperse, variance_at
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.prior import action_root
from pp_dts.model.rewards import is_gaussian


def of_belief(model: Model, belief: LedgerBelief, data: Observations) -> float:
    """For a few rows that a belief has just taken in."""
    each = map(belief.ledger.predict, data.actions, data.contexts)
    lines, variances = map(np.array, zip(*each, strict=True))
    scores = Scores(lines[:, :-1], -lines[:, -1], variances)
    return _worst(model, data, belief.ledger.root, scores, belief.centre.moments.mean)


def of_solution(solution: Solution, data: Observations) -> float:
    """For any number of rows that a refit has just taken in."""
    root = action_root(solution.model.prior)
    scores = posterior_scores(solution.summed.rows, root, data.contexts, data.actions)[0]
    return _worst(solution.model, data, root, scores, solution.gaussian_centre.mean)


def _worst(
    model: Model,
    data: Observations,
    root: Float[Array, "d r"],
    scores: Scores,
    centre: Float[Array, "d"],
) -> float:
    """Given the posterior of the rows' `scores`, and the root of Σ_1."""
    family = model.reward
    score = scores.slope @ centre + scores.intercept
    # The posterior mean of an action's own effect has the variance that the data have explained.
    effect = np.abs(score - data.contexts @ centre)
    prior_variance = squares(data.contexts @ root)
    expected = np.maximum(prior_variance - scores.variance, 1e-12 * prior_variance)
    if not is_gaussian(family):  # Bernstein's term, so that one rare click is no contradiction
        expected += prior_variance * effect
    worst = (effect**2 / np.where(expected > 0, expected, np.inf)).max()
    if not can_disperse(family, data.rewards):
        return worst

    mean = likelihood_of(family).mean(score)
    # With the variance half way to the reward, a residual is close to the deviance.
    variance = variance_at(family, (mean + data.rewards) / 2)
    return max(worst, (data.weights * (data.rewards - mean) ** 2 / variance).max())
