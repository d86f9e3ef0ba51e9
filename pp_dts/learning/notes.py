"""What a user should know about a learned prior, in words."""

import numpy as np

from pp_dts.inference import signs
from pp_dts.inference.doubts import MOST_UNEVEN
from pp_dts.inference.normal import Normal
from pp_dts.inference.scores import Scores
from pp_dts.learning.dispersion import Dispersions
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import action_root
from pp_dts.model.rewards import is_gaussian

ROWS_A_NUMBER = 10  # of Σ_1; with fewer rows that tell, the log says little about it
MOST_DISPERSION = 1.5  # which makes intervals a fifth too narrow
BOUNDARY = (
    "The best Σ_1 lies on the boundary: its variance is zero in {} of {} directions. The log shows "
    "no difference between actions there, and an agent sees none until it relearns its prior."
)
LEFT_OUT = "{} The prior is learned without such rows. Mend any mistake, since `fit` uses them."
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


def of_dispersions(model: Model) -> list[str]:
    """What a model says of its rewards' noise, beyond what their family does."""
    dispersions = model.dispersions
    if (dispersions == 1).all():
        return []
    low = dispersions.min()
    high = dispersions.max()
    times = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
    return [
        f"The actions' rewards vary {times} times as much as the family says, and count for that "
        "much less, so you need do nothing. model.dispersions has each action's number."
    ]


def of_overdispersion(dispersions: Dispersions) -> list[str]:
    """Whether counts or rates vary far more than a model with no dispersion allows."""
    if not dispersions.common > MOST_DISPERSION:
        return []
    return [
        f"The rewards vary {dispersions.common:.3g} times as much as their family allows, which "
        "estimate='reml' ignores, so its intervals are too narrow. The default estimate learns it."
    ]
