"""A denoising diffusion model as a `DiffusionPrior`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pp_dts.errors import InputError
from pp_dts.learning.predictor_checks import check_predictor
from pp_dts.learning.schedule import respace
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.denoiser import Denoiser
from pp_dts.model.host import HostFunction
from pp_dts.model.inputs import one_of, real_array, whole_number
from pp_dts.model.predictor import CONVENTIONS, PRECISIONS, ImportedPredictor
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import float64, refuse_after_fork

Predictor: TypeAlias = Callable[[Float[Array, "d"], Int[Array, ""]], Float[Array, "d"]]


@float64
def prior_from_noise_predictor(
    predictor: Callable[[Any, Any], Any],
    betas: Any,
    dim: int,
    spread: Any,
    mean: Any = 0.0,
    scale: Any = 1.0,
    *,
    variance: str = "large",
    levels: Any = None,
    predicts: str = "noise",
    clip: Any = None,
    batched: bool = False,
) -> DiffusionPrior:
    """Turn your own DDPM into a prior whose centre is a draw from it.

    A predictor that is plainly of another convention or schedule is refused, as is a chain whose
    draws blow up.

    Args:
        predictor: a JAX-traceable function of x (d,) and an integer step from 0, the least noisy,
            to len(betas) - 1. It may be a float32 network.
        betas: the forward variances that it was trained with, in that order. They must end in
            nearly pure noise.
        dim: d.
        spread: Σ_1, how much the actions of one catalogue differ; a diffusion does not say.
        mean: the mean that the training data had before they were standardised, one or d numbers.
        scale: their standard deviation, likewise.
        variance: of a reverse step. "large" is β_t. "small" is β_t (1 - ᾱ_{t-1}) / (1 - ᾱ_t), the
            default of diffusers, where ᾱ_t is the product of 1 - β up to t.
        levels: L, how many steps to keep, evenly from step 0; or a list of those steps. By default
            all are kept. The predictor still gets its own step numbers.
        predicts: what the predictor returns: the "noise", the "clean" point or the "velocity".
        clip: bounds on the predicted clean point, in the predictor's units. A number c means
            (-c, c). In a pair (low, high), each is one or d numbers.
        batched: whether the predictor is instead a function of a NumPy batch (m, d) and an int,
            which JAX need not trace. Methods that need its gradient then refuse it.

    In the `DDPMScheduler` of diffusers, `predicts` is the `prediction_type` "epsilon", "sample" or
    "v_prediction". `variance` is "fixed_large" or its default, "fixed_small", and its default
    clipping is `clip=1`. `levels=50` is `set_timesteps(50)` with the default spacing, if 50 divides
    the steps; for any other, pass `scheduler.timesteps`. Learned variances, dynamic thresholding
    and a β of exactly 1 are not supported.

    The prior is the DDPM's sampler on the kept steps, whose last adds no noise. So it shares that
    sampler's bias: "small" makes it too narrow, and "large" widens what is narrow. The bias is
    plain at ten levels, and falls as they grow.

    A `batched` predictor gets float64, and is called from other threads, one call at a time. It
    must be deterministic, and must not call JAX. With one, "nuts" and "smc" raise an `InputError`,
    "reference" uses importance sampling alone, and `fit` and `Agent` warn where they would need the
    gradient.
    """
    schedule = respace(betas, levels, variance)
    ones = np.ones(whole_number(dim, "dim"))
    mean = real_array(mean, "mean")
    scale = real_array(scale, "scale")
    if not {mean.shape, scale.shape} <= {(), (dim,)} or (scale <= 0).any():
        raise InputError(f"mean and scale must be one or {dim} numbers, and scale above zero.")
    if not callable(predictor):
        raise InputError("predictor must be a function of a point and a step.")
    imported = ImportedPredictor(
        HostFunction(predictor) if batched else predictor,
        schedule.all_alpha_bars,
        None if clip is None else _bounds(clip, dim),
        one_of(predicts, "predicts", CONVENTIONS),
        "float64",
    )
    imported = _in_a_precision_that_runs(imported, dim)
    links = _denoisers(imported, schedule.steps, schedule.betas, mean * ones, scale * ones)
    check_predictor(imported, links, schedule)
    covariances = [each * np.diag(scale**2 * ones) for each in schedule.variances]
    try:
        return DiffusionPrior(links, [spread, *covariances])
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
    links = _denoisers(predictor, np.arange(len(betas)), betas, mean, scale)
    return DiffusionPrior(links, [spread, *(c * np.outer(scale, scale) for c in covariances)])


def _denoisers(
    predictor: Predictor,
    steps: Int[Array, "L"],
    betas: Float[Array, "L"],
    mean: Float[Array, "d"],
    scale: Float[Array, "d"],
) -> list[Denoiser]:
    bars = np.cumprod(1 - betas)
    return [
        Denoiser(predictor, np.int64(step), beta, bar, mean * (step < steps[-1]), mean, scale)
        for step, beta, bar in zip(steps, betas, bars, strict=True)
    ]


def _bounds(clip: Any, dim: int) -> Float[Array, "2 d"]:
    """The lowest and the highest clean point."""
    if np.iterable(clip):
        sides = [real_array(side, "clip") for side in clip]
    else:
        sides = [sign * real_array(clip, "clip") for sign in (-1, 1)]
    paired = len(sides) == 2 and {side.shape for side in sides} <= {(), (dim,)}
    if not paired or not (sides[0] < sides[1]).all():
        raise InputError(
            f"clip must be a number above zero, or a pair (low, high) of one or {dim} numbers "
            "each, with low below high."
        )
    return np.stack([np.broadcast_to(side, dim) for side in sides])


def _in_a_precision_that_runs(predictor: ImportedPredictor, dim: int) -> ImportedPredictor:
    """The predictor in float64, or else in float32, since some layers refuse to mix the two."""
    refuse_after_fork()
    points = np.random.default_rng(0).standard_normal((dim + 1, dim))  # m and d differ
    last = len(predictor.alpha_bars) - 1
    if isinstance(predictor.network, HostFunction):
        try:
            predictor.network.on_batch(points, last)
        except Exception as error:
            raise InputError(
                f"predictor(x, step) failed on a float64 array of shape {points.shape} at step "
                f"{last}, the last of betas. With batched=True it must return an array of that "
                f"shape at every step. {type(error).__name__}: {error}"
            ) from error
        return predictor

    failures = []
    for precision in PRECISIONS:
        candidate = dataclasses.replace(predictor, precision=precision)
        try:
            candidate.outputs(points, last)
        except Exception as error:
            failures.append(error)
        else:
            return candidate
    raise InputError(
        f"predictor(x, step) failed on a vector of shape ({dim},). It must be written with "
        "jax.numpy, tables included, and be traceable. For a function of a NumPy batch, pass "
        f"batched=True. {type(failures[0]).__name__}: {failures[0]}"
    ) from failures[0]
