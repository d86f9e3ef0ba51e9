"""`train_diffusion`: from estimates of action parameters to a prior."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import Progress

from pp_dts.errors import InputError
from pp_dts.learning import pool
from pp_dts.learning.denoising import Diffusion, fit_diffusion
from pp_dts.model.axes import Array, Float
from pp_dts.model.contexts import in_order, names_of
from pp_dts.model.covariances import full_matrix, square_root
from pp_dts.model.inputs import check_memory, real_array, whole_number
from pp_dts.model.prior import SHARED_DRAWS, DiffusionPrior
from pp_dts.model.tracing import as_seed
from pp_dts.tables.frames import as_pandas, is_frame

NOISE = 0.02, 10.0  # the ratio of noise to signal at the first level and at the last
LEVELS = 40  # between those
Stages = Callable[[str, int, int], None]


@dataclass(frozen=True, repr=False)
class TrainedDiffusion:
    """The result of `train_diffusion`. Print it to see whether the diffusion was worth it.

    Attributes:
        prior: the `DiffusionPrior`.
        losses: the `training` and `held_out` loss by `step`. Step 0 is the fitted Gaussian, and the
            prior has the network whose held-out loss is least.
        likelihoods: for a prior of single actions, the mean `log_likelihood` of the held-out
            actions under the "diffusion", a "Gaussian" and a "mixture" of Gaussians. The
            diffusion's `lead` over each has a `standard_error`. For other priors it is None.
    """

    prior: DiffusionPrior
    losses: pd.DataFrame
    likelihoods: pd.DataFrame | None = None

    def __repr__(self) -> str:
        if self.likelihoods is None:
            loss = self.losses["held_out"]
            return (
                f"The held-out loss is {loss.min():.4f}, against {loss[0]:.4f} for a fitted "
                "Gaussian."
            )
        table = self.likelihoods.to_string(float_format="{:.2f}".format, na_rep="")
        return f"Held-out log likelihood of an action, and the diffusion's lead:\n{table}"


def train_diffusion(
    estimates: Any,
    spread: Any = None,
    levels: int | None = None,
    steps: int = 20_000,
    width: int = 64,
    seed: int = 0,
    progress: bool | Stages = True,
) -> TrainedDiffusion:
    """Learn a prior from estimates of θ. Frames are matched by their column names.

    Args:
        estimates: one pool (N, d) of past actions. The prior is then that of a single action, with
            Σ_1 chosen by held-out likelihood, and a `Model` gives each action its own draw from it.
            Or many past catalogues, as a list of (K_j, d) arrays: the chain learns their means, Σ_1
            is the covariance within them, and a model's actions share one draw.
        spread: Σ_1, if you know it. The chain then learns where a catalogue's centre lies, and the
            rows of a pool count as centres. Give 0 if all actions share one parameter.
        levels: L. By default 40, or 20 for single actions, where Σ_1 replaces the least noisy.
        steps: of Adam, in all.
        width: of the network's three layers.
        seed: for the split, the weights and the noise.
        progress: whether to show a bar in a terminal and print the result, or a function of
            (stage, done, total).
    """
    levels = None if levels is None else whole_number(levels, "levels", 2)
    steps = whole_number(steps, "steps")
    width = whole_number(width, "width")
    seed = as_seed(seed)
    listed = isinstance(estimates, list | tuple) and len(estimates)
    names = names_of(estimates[0] if listed else estimates)
    if names:
        estimates, spread = _matched(estimates, spread, names)
    points, within = _centres(estimates, spread is None)
    spread = within if spread is None else real_array(spread, "spread")
    if spread is not None:
        square_root(full_matrix(spread, points.shape[1], "spread"), "spread")
    else:
        floats = SHARED_DRAWS * max(levels or 0, LEVELS) * points.shape[1]
        check_memory(floats, "The prior's draws", "Use fewer levels or features")
    mean, scale = pool.units_of(points, "estimates")
    held, used = pool.split((points - mean) / scale, seed)

    with _showing(progress) as show:

        def train(stage: str, least_noise: float, levels: int, steps: int) -> Diffusion:
            noises = np.geomspace(least_noise, NOISE[1], levels)
            return fit_diffusion(
                used, held, noises, steps, width, seed, lambda done: show(stage, done, steps)
            )

        if spread is not None:
            fitted = train("Training", NOISE[0], levels or LEVELS, steps)
            return TrainedDiffusion(fitted.as_prior(spread, mean, scale), fitted.losses)
        # Levels finer than the data can fill make the one network overfit, and so stop early.
        trial = train("Choosing Σ_1", NOISE[0], LEVELS, max(steps // 3, 1))
        least_noise = pool.best_noise(trial, held)
        fitted = train("Training", least_noise, levels or LEVELS // 2, steps - steps // 3)
    prior = pool.prior_of_actions(fitted, mean, scale)
    likelihoods = pool.likelihoods(prior, mean + scale * used, mean + scale * held, seed)
    trained = TrainedDiffusion(prior, fitted.losses, likelihoods)
    if progress is True:
        print(trained)
    return trained


@contextlib.contextmanager
def _showing(progress: bool | Stages) -> Iterator[Stages]:
    if callable(progress):
        yield progress
        return
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (progress and console.is_terminal)
    ) as bar:
        task = bar.add_task("")
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )


def _matched(estimates: Any, spread: Any, names: list[str]) -> tuple[Any, Any]:
    """Each catalogue, and a spread that has labels, with their columns in the order of `names`."""
    if isinstance(estimates, list | tuple):
        estimates = [in_order(part, names, f"estimates[{j}]") for j, part in enumerate(estimates)]
    if is_frame(spread) and (own := names_of(spread)) and len(own) == len(spread):
        spread = as_pandas(spread, "spread")
        rows = spread.index if spread.index.inferred_type == "string" else own
        spread = pd.DataFrame(in_order(spread, names, "spread").T, columns=rows)
    return estimates, None if spread is None else in_order(spread, names, "spread")


def _centres(
    estimates: Any, needs_spread: bool
) -> tuple[Float[Array, "n d"], Float[Array, "d d"] | None]:
    """The points that the chain learns, and the covariance within catalogues if they are those."""
    listed = isinstance(estimates, list | tuple) and len(estimates)
    listed = listed and real_array(estimates[0], "estimates[0]").ndim == 2
    given = estimates if listed else real_array(estimates, "estimates")
    pooled = not listed and given.ndim != 3
    parts = [real_array(c, f"estimates[{j}]") for j, c in enumerate([given] if pooled else given)]
    for j, part in enumerate(parts):
        if part.ndim != 2 or not part.size or part.shape[1] != parts[0].shape[1]:
            name = "estimates" if pooled else f"estimates[{j}]"
            raise InputError(
                f"{name} must have a row for each action and d columns, not {part.shape}."
            )
    points = parts[0] if pooled else np.array([part.mean(0) for part in parts])
    if len(points) < pool.FEWEST:
        unit = "rows" if pooled else "catalogues"
        raise InputError(f"Training needs at least {pool.FEWEST} {unit}, not {len(points)}.")
    if pooled:
        return points, None
    deviations = np.vstack([part - part.mean(0) for part in parts])
    if needs_spread and len(deviations) == len(parts):
        raise InputError("Catalogues of one action each do not show Σ_1; give it as spread=.")
    return points, deviations.T @ deviations / max(len(deviations) - len(parts), 1)
