"""A denoising diffusion model as a `DiffusionPrior`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.denoiser import Denoiser
from pp_dts.model.inputs import one_of, real_array, whole_number
from pp_dts.model.prior import DiffusionPrior

MOST_SIGNAL = 0.25  # of a clean point's size, √ᾱ, that may be left at the last step
Predictor: TypeAlias = Callable[[Float[Array, "d"], Int[Array, ""]], Float[Array, "d"]]


def prior_from_noise_predictor(
    predictor: Predictor,
    betas: Any,
    dim: int,
    spread: Any,
    mean: Any = 0.0,
    scale: Any = 1.0,
    *,
    variance: str = "large",
) -> DiffusionPrior:
    """Turn your own DDPM into a prior whose centre is a draw from it.

    The predictor is of the noise, not of the clean point or the velocity, and nothing is clipped.
    In diffusers that is prediction_type="epsilon" and clip_sample=False.

    Args:
        predictor: a JAX-traceable `(x, step) -> noise`, with x (d,) and an integer step from 0,
            the least noisy, to L - 1.
        betas: the forward variances (L,), in that order. They must end in nearly pure noise.
        dim: d.
        spread: Σ_1, how much the actions of one catalogue differ; a diffusion does not say.
        mean: the mean that the training data had before they were standardised, one or d numbers.
        scale: their standard deviation, likewise.
        variance: of a reverse step. "large" is β_t. "small" is β_t (1 - ᾱ_{t-1}) / (1 - ᾱ_t), the
            default of diffusers, where ᾱ_t is the product of 1 - β up to t.
    """
    betas = real_array(betas, "betas")
    ones = np.ones(whole_number(dim, "dim"))
    mean = real_array(mean, "mean")
    scale = real_array(scale, "scale")
    if betas.ndim != 1 or not len(betas) or not ((betas > 0) & (betas < 1)).all():
        raise InputError("betas must be a list of numbers between 0 and 1, one for each step.")
    if not {mean.shape, scale.shape} <= {(), (dim,)} or (scale <= 0).any():
        raise InputError(f"mean and scale must be one or {dim} numbers, and scale above zero.")
    if not callable(predictor):
        raise InputError("predictor must be a function of a point and a step.")
    noises = -np.expm1(np.log1p(-betas).cumsum())
    steps = betas[1:]
    signal = (1 - noises[-1]) ** 0.5
    if signal > MOST_SIGNAL:
        raise InputError(
            f"These {len(betas)} betas leave {signal:.0%} of a point in its noisiest copy, but the "
            "chain starts from pure noise, so the prior would not be what the predictor learned. "
            "Give the whole schedule that it was trained with. To use fewer levels, take some of "
            "its ᾱ = cumprod(1 - betas), the last included, give 1 - ᾱ[t] / ᾱ[t - 1] as betas, and "
            "let the predictor turn each new step into its own."
        )
    if one_of(variance, "variance", ("large", "small")) == "small":
        steps = steps * noises[:-1] / noises[1:]
    covariances = [step * np.eye(dim) for step in (*steps, 1.0)]
    try:
        return assemble(predictor, betas, covariances, spread, mean * ones, scale * ones)
    except InputError as error:
        if not str(error).startswith("links["):
            raise
        raise InputError(f"predictor(x, step) does not make a usable link: {error}") from error


def assemble(
    predictor: Predictor,
    betas: Float[Array, "L"],
    covariances: Sequence[Float[Array, "d d"]],
    spread: Any,
    mean: Float[Array, "d"],
    scale: Float[Array, "d"],
) -> DiffusionPrior:
    """The prior, given Σ_2 .. Σ_{L+1} in standardised units. The last step adds no noise."""
    bars = np.cumprod(1 - betas)
    top = len(betas) - 1
    links = [
        Denoiser(predictor, np.int64(step), beta, bar, mean * (step < top), mean, scale)
        for step, (beta, bar) in enumerate(zip(betas, bars, strict=True))
    ]
    return DiffusionPrior(links, [spread, *(c * np.outer(scale, scale) for c in covariances)])
