"""A diffusion's forward variances, and the shorter chain that keeps some of their steps."""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.inputs import one_of, real_array, whole_number

MOST_SIGNAL = 0.25  # of a clean point's size, √ᾱ, that may be left at the last step


class Schedule(NamedTuple):
    """The steps that are kept, least noisy first. Each has the ᾱ that it had among all of them."""

    all_alpha_bars: Float[Array, "steps"]
    steps: Int[Array, "L"]
    betas: Float[Array, "L"]  # from the kept step before
    variances: Float[Array, "L"]  # of each kept step's input about its mean; 1 at the top

    @property
    def alpha_bars(self) -> Float[Array, "L"]:
        """ᾱ at the kept steps."""
        return self.all_alpha_bars[self.steps]


def respace(betas: Any, levels: Any, variance: str) -> Schedule:
    """Check the arguments of `prior_from_noise_predictor` that have these names."""
    betas = real_array(betas, "betas")
    if betas.ndim != 1 or not len(betas) or not ((betas > 0) & (betas < 1)).all():
        raise InputError("betas must be a list of numbers between 0 and 1, one for each step.")
    steps = _kept_steps(levels, len(betas))
    logs = np.log1p(-betas).cumsum()  # of ᾱ
    signals = np.exp(logs / 2)
    if signals[-1] > MOST_SIGNAL:
        raise InputError(
            f"These {len(betas)} betas leave {signals[-1]:.0%} of a point in its noisiest copy, "
            "but the chain starts from pure noise, so the prior would not be what the predictor "
            "learned. Give the whole schedule that it was trained with, and levels= to use fewer."
        )
    if signals[steps[-1]] > MOST_SIGNAL:
        raise InputError(
            f"levels ends at step {steps[-1]}, which leaves {signals[steps[-1]]:.0%} of a point, "
            "but the chain starts from pure noise. Ask for more levels, or list their steps, up "
            f"to {np.argmax(signals <= MOST_SIGNAL)} or beyond."
        )
    kept = -np.expm1(np.diff(logs[steps], prepend=0.0))
    variances = kept[1:]
    if one_of(variance, "variance", ("large", "small")) == "small":
        noises = -np.expm1(logs[steps])
        variances = variances * noises[:-1] / noises[1:]
    return Schedule(np.exp(logs), steps, kept, np.append(variances, 1.0))


def _kept_steps(levels: Any, count: int) -> Int[Array, "L"]:
    """A number of levels is spread evenly from step 0, and so stops short of the last step.

    That step of a cosine schedule has so little signal that a stride from it would multiply the
    errors of a noise predictor by hundreds.
    """
    levels = count if levels is None else levels
    if not np.iterable(levels):
        if whole_number(levels, "levels") > count:
            raise InputError(f"levels must be at most {count}, the number of betas, not {levels}.")
        return np.arange(levels) * count // levels
    steps = real_array(levels, "levels")
    known = steps.ndim == 1 and np.isin(steps, np.arange(count)).all()
    if not known or not 0 < len(steps) == len(np.unique(steps)):
        raise InputError(f"levels must be a number, or list different steps from 0 to {count - 1}.")
    return np.sort(steps).astype(np.int64)
