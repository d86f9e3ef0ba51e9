"""`train_diffusion`: from a log, or from estimates of action parameters, to a prior.

whiten     by one Gaussian: that of the estimates, or that of `empirical_bayes`
split      the actions, for training, for validation and for a test
mix        fit a mixture of Gaussians to the actions' evidence
denoise    learn what the mixture's own denoiser misses, from draws of each action's θ
judge      the diffusion, the mixture and one Gaussian on the test
    refit      the mixture and each level's covariance, on all the actions

Rozet et al. (2024) run the whole of EM with the diffusion. Here the mixture does that work, since
its step has a closed form. Under clicks and counts it is fitted to EP's Gaussian evidence, while
the draws and every score use the true likelihood.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import Progress

from pp_dts.errors import InputError
from pp_dts.learning import estimates as given_estimates
from pp_dts.learning import leads, pool
from pp_dts.learning.deconvolution import fit_mixtures
from pp_dts.learning.denoising import Diffusion, fit_departure
from pp_dts.learning.empirical_bayes import learn
from pp_dts.learning.pool import Kernels, Pool
from pp_dts.learning.splitting import split
from pp_dts.learning.standard import two_levels
from pp_dts.learning.stopping import best_stop
from pp_dts.learning.whitening import Whitened
from pp_dts.model.axes import Array, Float, Resized
from pp_dts.model.denoiser import Departure
from pp_dts.model.history import History
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.links import Affine
from pp_dts.model.mixture import Mixture
from pp_dts.model.model import Model
from pp_dts.model.observing import as_history
from pp_dts.model.prior import (
    SHARED_DRAWS,
    DiffusionPrior,
    action_root,
    replaced,
    shared_draws,
    with_schema,
)
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import as_seed, float64
from pp_dts.tables.labels import distinct_labels
from pp_dts.tables.log import Log
from pp_dts.tables.schema import Schema

NOISE = 0.02, 10.0  # the ratio of noise to signal at the first level and at the last
LEVELS = 40  # between those; half as many where Σ_1 replaces the least noisy
FEWEST_ACTIONS = 50  # of a log, of which five are then left for the test
POINTS = 2**14  # at least: draws of the past actions' θ that the network is trained on
MIXING = "Fitting a mixture"
Stages = Callable[[str, int, int], None]


@dataclass(frozen=True, repr=False)
class TrainedDiffusion:
    """The result of `train_diffusion`. Print it to see whether the diffusion was worth it.

    What follows `losses` is for a prior of single actions, and is otherwise None or empty.

    Attributes:
        prior: the `DiffusionPrior`.
        losses: the network's `training` and `held_out` loss by `step`. Step 0 is the mixture that
            it starts from, and the prior has the network whose held-out loss is least.
        likelihoods: the mean `log_likelihood` of an action that training did not see, under the
            "diffusion", a "Gaussian" and a "mixture" of Gaussians. For a log it is that of the
            action's rewards. The diffusion's `lead` over each has a `standard_error`.
        notes: what those figures mean, and what else a user should know, in words.
        gaussian: a Gaussian prior from the same data, for where the diffusion has no lead. For a
            log it is that of `empirical_bayes`, with the centre where the log puts it.
        mixture: the `Mixture`, which `policies.mixture` can play.
        model: for a log, the `Model` of its actions. For Gaussian rewards its `reward` has the σ
            that was learned.
    """

    prior: DiffusionPrior
    losses: pd.DataFrame
    likelihoods: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    gaussian: Resized[DiffusionPrior] | None = None
    mixture: Mixture | None = None
    model: Model | None = None

    def __repr__(self) -> str:
        if self.likelihoods is None:
            loss = self.losses["held_out"]
            return (
                f"The held-out loss is {loss.min():.4f}, against {loss[0]:.4f} for the mixture of "
                "Gaussians that training started from."
            )
        table = self.likelihoods.to_string(float_format="{:.3f}".format, na_rep="")
        title = "Held-out log likelihood of an action, and the diffusion's lead:"
        return "\n".join([title, table, *self.notes])


class Settings(NamedTuple):
    """The checked arguments of `train_diffusion` that every way in has."""

    levels: int | None
    steps: int
    width: int
    seed: int
    show: Stages

    def showing(self, stage: str) -> Callable[[int, int], None]:
        """`show`, for one stage."""
        return functools.partial(self.show, stage)


@float64
def train_diffusion(
    estimates: Any,
    spread: Any = None,
    levels: int | None = None,
    steps: int = 20_000,
    width: int = 64,
    seed: int = 0,
    progress: bool | Stages = True,
    *,
    reward: RewardFamily | None = None,
    varying: Any = None,
) -> TrainedDiffusion:
    """Learn a prior from a log, or from estimates of θ. The prior keeps their columns' names.

    Args:
        estimates: a `Log` or `History` of 50 actions or more, or one pool (N, d) of past actions'
            θ. The prior is then that of a single action, and a `Model` gives each action its own
            draw from it. Or many past catalogues, as a list of (K_j, d) arrays: the chain learns
            their means, Σ_1 is the covariance within them, and a model's actions share one draw.
        spread: Σ_1, if you know it. The chain then learns where a catalogue's centre lies, and the
            rows of a pool count as centres. Give 0 if all actions share one parameter.
        levels: L. By default 40, or 20 for single actions, where Σ_1 replaces the least noisy.
        steps: of Adam, at most.
        width: of the network's three layers.
        seed: for the split, the weights and the noise.
        progress: whether to show a bar in a terminal and print the result, or a function of
            (stage, done, total).
        reward: a log's family, by default Gaussian. A Gaussian's own sigma is not used.
        varying: a log's features whose effects may differ between actions, as in
            `empirical_bayes`.

    The effects of item features, and of any that `varying` leaves out, stay as the log estimated
    them. An estimate that has a wild value is left out, with a warning. The diffusion's likelihood
    is an average over a finite number of its draws, so its lead errs low, and more so among many
    features.
    """
    levels = None if levels is None else whole_number(levels, "levels", 2)
    steps = whole_number(steps, "steps")
    width = whole_number(width, "width")
    seed = as_seed(seed)
    is_log = isinstance(estimates, History | Log)
    if is_log and spread is not None:
        raise InputError("spread is for estimates. From a log, Σ_1 is learned.")
    if not is_log and not (reward is None and varying is None):
        raise InputError(
            "reward and varying are for a History or a Log, but this is a table of estimates. "
            "read_log makes a Log of a file or a DataFrame."
        )
    with _showing(progress) as show:
        settings = Settings(levels, steps, width, seed, show)
        if is_log:
            trained = _from_log(estimates, reward, varying, settings)
        else:
            trained = _from_estimates(estimates, spread, settings)
    if progress is True and trained.notes:
        print(trained)
    return trained


def _from_log(
    log: History | Log, reward: RewardFamily | None, varying: Any, settings: Settings
) -> TrainedDiffusion:
    """The effects that all actions share stay as uncertain as the log leaves them."""
    history = as_history(log)
    count = len(distinct_labels(history.actions[history.weights > 0])[1])
    if count < FEWEST_ACTIONS:
        raise InputError(
            f"The log has rows of {count} actions, and a diffusion needs {FEWEST_ACTIONS} or more: "
            "it learns how actions differ, and each is one example however many rows it has. "
            "Use empirical_bayes, or `pp-dts train` without --diffusion."
        )
    _check_draws(history.contexts.shape[1], settings)
    settings.show("Fitting one Gaussian", 0, 1)
    learned, (data, rows, centre) = learn(log, reward, None, varying, "posterior")
    white = Whitened.of(centre.mean, action_root(learned.prior))
    past = pool.of_log(learned.model, data, rows, white)
    trained = _of_actions(past, white, centre.root @ centre.root.T, settings, True)

    scales = learned.prior.learned
    assert scales is not None
    schema = learned.prior.schema or given_estimates.schema(history.columns)
    prior = replaced(trained.prior, schema=schema, learned=scales)
    gaussian = two_levels(learned.prior.roots[0], centre, schema, scales)
    family = learned.model.reward
    model = Model(prior, family, learned.model.actions, dispersions=learned.model.dispersion)
    notes = trained.notes + learned.notes
    return dataclasses.replace(trained, prior=prior, notes=notes, gaussian=gaussian, model=model)


def _from_estimates(estimates: Any, spread: Any, settings: Settings) -> TrainedDiffusion:
    points, spread, schema = given_estimates.checked(estimates, spread)
    white = Whitened.of_points(points, "estimates")
    past = pool.of_estimates(points, white)
    if spread is not None:
        return _of_centres(past, white, spread, schema, settings)

    _check_draws(points.shape[1], settings)
    trained = _of_actions(past, white, 0.0, settings, False)
    link = Affine(np.eye(len(white.mean)), white.mean)
    gaussian = DiffusionPrior([link], [white.basis @ white.basis.T, 0.0])
    prior = with_schema(trained.prior, schema)
    return dataclasses.replace(trained, prior=prior, gaussian=with_schema(gaussian, schema))


def _of_centres(
    past: Resized[Pool],
    white: Whitened,
    spread: Float[Array, "d d"],
    schema: Schema | None,
    settings: Settings,
) -> TrainedDiffusion:
    """A prior whose chain goes on until the noise is gone. Nothing is judged."""
    training, validation, test, _ = split(past, settings.seed)
    training += test
    report = settings.showing(MIXING)
    best = fit_mixtures(training, validation, settings.seed, report, only_quick=True).best
    noises = np.geomspace(*NOISE, settings.levels or LEVELS)
    used, held = _draws(best.mixture, [training, validation], settings.seed)
    departure, losses = _departure(best.mixture, used, held, noises, settings)
    every = np.vstack([used, held])
    fitted = Diffusion.of(best.with_all(past), departure, every, noises, settings.seed)
    return TrainedDiffusion(with_schema(fitted.as_prior(spread, white), schema), losses)


def _of_actions(
    past: Resized[Pool],
    white: Whitened,
    shared: Float[Array, "d d"] | float,
    settings: Settings,
    from_log: bool,
) -> TrainedDiffusion:
    """A prior of single actions, and its test. `shared` is the covariance of their common mean."""
    seed = settings.seed
    parts = split(past, seed)
    report = settings.showing(MIXING)
    gaussian, quick, best = fit_mixtures(parts.training, parts.validation, seed, report)
    settings.show("Choosing Σ_1", 0, 1)
    stop = best_stop(best.mixture, parts.validation, seed)
    noises = np.geomspace(stop, NOISE[1], settings.levels or LEVELS // 2)
    used, held, tested = _draws(best.mixture, [parts.training, parts.validation, parts.test], seed)
    departure, losses = _departure(quick.mixture, used, held, noises, settings)

    settings.show("Judging", 0, 1)
    judged = Diffusion.of(quick.mixture, departure, used, noises, seed)
    centres = white.coordinates(shared_draws(judged.as_prior(0.0, white))[1])
    rivals = {
        "diffusion": Kernels.around(centres, judged.left_open(0)),
        "Gaussian": Kernels.of(gaussian.mixture),
        "mixture": Kernels.of(best.mixture),
    }
    table = leads.leads(rivals, parts, seed)
    notes = tuple(leads.verdicts(table, parts, from_log))

    every = np.vstack([used, held, tested])
    fitted = Diffusion.of(quick.with_all(past), departure, every, noises, seed)
    prior = fitted.as_prior(white.covariance(fitted.left_open(0)) + shared, white)
    mixture = white.mixture(best.with_all(past))
    mixture = mixture._replace(covariances=mixture.covariances + shared)
    return TrainedDiffusion(replaced(prior, groups="each"), losses, table, notes, mixture=mixture)


def _draws(mixture: Mixture, parts: list[Pool], seed: int) -> list[Float[Array, "_ d"]]:
    """For each part, equally many posterior draws of each action's θ under the `mixture`."""
    rng = np.random.default_rng([seed, 3])
    prior = Kernels.of(mixture)
    each = math.ceil(POINTS / len(parts[0]))
    return [np.vstack([action.draws(prior, each, rng) for action in part]) for part in parts]


def _departure(
    mixture: Mixture,
    used: Float[Array, "used d"],
    held: Float[Array, "held d"],
    noises: Float[Array, "L"],
    settings: Settings,
) -> tuple[Departure, pd.DataFrame]:
    _, steps, width, seed, _ = settings
    report = settings.showing("Training")
    return fit_departure(mixture, used, held, noises, steps, width, seed, report)


def _check_draws(dim: int, settings: Settings) -> None:
    floats = SHARED_DRAWS * (settings.levels or LEVELS // 2) * dim
    check_memory(floats, "The prior's draws", "Use fewer levels or features")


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
