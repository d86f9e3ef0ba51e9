"""Whether a user's predictor is what they said, judged with no data but its chain's own draws.

The limits are wide, since an honest network is imperfect. A schedule that is only somewhat wrong
gives a consistent diffusion of other data, which nothing here can tell from the right one.
"""

from collections.abc import Sequence

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.learning.schedule import Schedule
from pp_dts.model.axes import Array, Float
from pp_dts.model.compiling import compiled
from pp_dts.model.denoiser import Denoiser
from pp_dts.model.predictor import ImportedPredictor
from pp_dts.model.tracing import Skeleton, is_traced, split_arrays

DRAWS = 1024
NEAR = 0.25  # a share that should be near 0 is near 1, or the reverse, if it comes this close
MOST_GROWTH = 2.0  # of a level's size, over that of the chain's draws with the level's noise
MOST_EXCESS = 0.25  # of the squared error in the noise, whose variance is 1, over a Gaussian's
NOISY = 0.5  # the greatest ᾱ that is judged; finer steps are hard to learn, and coarse to respace
FAINT = 0.01  # below this ᾱ, a level that strays can still come back
SCORED = 16  # steps, at most, at which the error is measured

MAGNIFIED = (
    "a step with β near 1 magnifies the network's errors: give clip=, as its own sampler may "
    "have, or the whole schedule with levels="
)
MISMATCHED = (
    "its steps are not those of betas: give the whole schedule that it was trained with, "
    "least noisy first, and let it take whole steps from 0"
)


def check_predictor(
    predictor: ImportedPredictor, links: Sequence[Denoiser], schedule: Schedule
) -> None:
    """Refuse a predictor of another convention or schedule, or one whose `links` blow up."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((DRAWS, len(links[0].mean)))
    if is_traced(predictor.outputs(noise, 0)):  # inside a user's own model there are no values
        return
    with np.errstate(over="ignore", invalid="ignore"):  # what is not finite is refused
        _check_last_steps(predictor, noise)
        _check_noisiest(predictor, noise, schedule.steps[-1])
        draws, sizes = _run_chain(links, schedule, rng)
        _check_growth(draws, sizes, schedule)
        _check_least_noisy(predictor, draws, noise)
        _check_errors(predictor, draws, noise, schedule)


def _check_last_steps(predictor: ImportedPredictor, noise: Float[Array, "m d"]) -> None:
    """JAX reads the last row of a table for any step beyond it, and raises no error."""
    last = len(predictor.alpha_bars) - 1
    late = 3 * last // 4
    at_first, at_late, at_last = (predictor.outputs(noise, step) for step in (0, late, last))
    if np.array_equal(at_late, at_last) and not np.array_equal(at_first, at_last):
        raise InputError(
            f"The predictor gives the same values at steps {late} and {last}, so it seems to know "
            f"fewer steps than the {last + 1} of betas. Give the schedule that it was trained with."
        )


def _check_noisiest(predictor: ImportedPredictor, noise: Float[Array, "m d"], step: int) -> None:
    """In pure noise the noise is the point itself. The clean point and the velocity ignore it."""
    outputs = np.asarray(predictor.outputs(noise, step))
    slope = np.mean((outputs - outputs.mean(0)) * noise)
    found = f"At its noisiest step, {step}, the predictor returns {slope:.2f} times its input"
    if predictor.predicts == "noise" and slope < NEAR:
        raise InputError(
            f"{found}, where the noise is nearly all of it. If it predicts something else, pass "
            f"predicts='clean' or predicts='velocity'. Otherwise {MISMATCHED}."
        )
    if predictor.predicts != "noise" and slope > 1 - NEAR:
        raise InputError(
            f"{found}, which predicts={predictor.predicts!r} does not allow. If it predicts the "
            f"noise, pass predicts='noise'. Otherwise {MISMATCHED}."
        )


def _check_least_noisy(
    predictor: ImportedPredictor, draws: Float[Array, "m d"], noise: Float[Array, "m d"]
) -> None:
    """With little noise the clean point is the point itself.

    For data of just the right width so is the velocity, but not at three steps in a row.
    """
    changes = []
    for step, alpha_bar in enumerate(predictor.alpha_bars[:3]):
        points = _noised(draws, noise, alpha_bar)
        change = np.asarray(predictor.outputs(points, step)) - points
        changes.append(np.sqrt(np.mean(change**2) / points.var(0).mean()))
    if predictor.predicts == "clean" and changes[0] > 1 - NEAR:
        raise InputError(
            "At step 0 the predictor returns something far from its input, which is nearly the "
            "clean point there. If it predicts the velocity, pass predicts='velocity'. "
            f"Otherwise {MISMATCHED}."
        )
    if predictor.predicts == "velocity" and max(changes) < NEAR:
        raise InputError(
            "At its least noisy steps the predictor returns nearly its input, so it predicts the "
            "clean point and not the velocity. Pass predicts='clean'."
        )


def _check_growth(draws: Float[Array, "m d"], sizes: Float[Array, "L"], schedule: Schedule) -> None:
    """Going down, each level should be of the size that noise gives the draws going up."""
    alpha_bars = schedule.alpha_bars
    expected = np.sqrt(alpha_bars * np.mean(draws**2) + 1 - alpha_bars)
    grown = (sizes > MOST_GROWTH * expected) & (alpha_bars > FAINT) & (alpha_bars <= NOISY)
    if not np.isfinite(expected).all():
        found = "They reach NaN or infinity"
    elif grown.any():
        level = np.flatnonzero(grown)[-1]
        found = f"At step {schedule.steps[level]}, mostly noise, their size is {sizes[level]:.3g}"
    else:
        return
    raise InputError(f"The chain's draws blow up. {found}. Either {MAGNIFIED}. Or {MISMATCHED}.")


def _check_errors(
    predictor: ImportedPredictor,
    draws: Float[Array, "m d"],
    noise: Float[Array, "m d"],
    schedule: Schedule,
) -> None:
    """A predictor should find the noise in its own draws about as well as a Gaussian fit does."""
    steps = schedule.steps[schedule.alpha_bars <= NOISY]
    for step in steps[:: -(1 + len(steps) // SCORED)]:
        alpha_bar = predictor.alpha_bars[step]
        points = _noised(draws, noise, alpha_bar)
        own = predictor.as_noise(np.asarray(predictor.outputs(points, step)), points, alpha_bar)
        gaussian = np.sqrt(1 - alpha_bar) * (points - points.mean(0)) / points.var(0)
        error = np.mean((own - noise) ** 2)
        baseline = np.mean((gaussian - noise) ** 2)
        if not error <= baseline + MOST_EXCESS:
            raise InputError(
                f"The predictor does not fit its chain's own draws, whose sd is "
                f"{draws.std(0).max():.3g}: at step {step} its squared error in their noise is "
                f"{error:.3g}, and a Gaussian's is {baseline:.2f}. If that sd is far too large, "
                f"they blow up, likely because {MAGNIFIED}. Otherwise there are too few levels, "
                f"or {MISMATCHED}."
            )


def _noised(
    clean: Float[Array, "m d"], noise: Float[Array, "m d"], alpha_bar: float
) -> Float[Array, "m d"]:
    return np.sqrt(alpha_bar) * clean + np.sqrt(1 - alpha_bar) * noise


def _run_chain(
    links: Sequence[Denoiser], schedule: Schedule, rng: np.random.Generator
) -> tuple[Float[Array, "m d"], Float[Array, "L"]]:
    """Standardised draws, and each level's root mean square. Only one level is held at a time."""
    points = np.zeros((DRAWS, len(links[0].mean)))
    sizes = np.empty(len(links))
    for level in reversed(range(len(links))):
        points = points + np.sqrt(schedule.variances[level]) * rng.standard_normal(points.shape)
        sizes[level] = np.sqrt(np.mean(points**2))
        points = np.asarray(_reverse_means(*split_arrays(links[level]), points))
    return points, sizes


def _each_reverse_mean(
    arrays: list[Array], skeleton: Skeleton, points: Float[Array, "m d"]
) -> Float[Array, "m d"]:
    return jax.vmap(skeleton.fill(arrays).standardised)(points)


_reverse_means = compiled(_each_reverse_mean, static_argnums=1)
