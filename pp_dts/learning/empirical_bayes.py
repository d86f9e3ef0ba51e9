"""A two-level prior learned from a log: one centre, and the scales that the actions show.

This is a mixed model. The centre holds its fixed effects, and Σ_1 its random ones.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference.chain.moments import match
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards.gaussian import gaussian_sites
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning import dispersion, notes, standard, units, wild
from pp_dts.learning.dispersion import Dispersions
from pp_dts.learning.held import Held
from pp_dts.learning.mode import posterior_mode
from pp_dts.learning.restricted import Whitening, restricted
from pp_dts.learning.search import Effort, Found
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Bool, Float
from pp_dts.model.history import History, Observations, take
from pp_dts.model.inputs import instance, one_of
from pp_dts.model.model import Model, dispersions_of
from pp_dts.model.observing import as_given, as_history
from pp_dts.model.prior import DiffusionPrior, action_root
from pp_dts.model.rates import per_round, split_in_turn, split_rates, takes_rates
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian, is_unbounded, noise_sd
from pp_dts.model.tracing import float64
from pp_dts.progress import ticker
from pp_dts.report.tables import mixed_model
from pp_dts.tables.labels import distinct_labels
from pp_dts.tables.log import Log
from pp_dts.tables.schema import Schema

EFFORT = Effort(rounds=60, settled=1e-3, precision=1e-10)


@dataclass(frozen=True)
class EmpiricalBayes:
    """The result of `empirical_bayes`. Print it for a summary like that of lme4.

    Attributes:
        model: ready for `fit` or `Agent`. Σ_1 is `model.prior.covariances[0]`, and for Gaussian
            rewards σ is `model.reward.sigma`. Each action's dispersion is in `model.dispersions`.
        on_boundary: whether the best Σ_1 is singular, so that actions differ in fewer ways than
            they were allowed to. Only REML's can be.
        converged: whether the search found its peak.
        notes: what a user should know about this fit, in words.
        table: by feature, the shared effect's `estimate` and `estimate_se`, whether it `varies`,
            and its standard deviation between actions, `action_sd`.
    """

    model: Model
    on_boundary: bool
    converged: bool
    notes: tuple[str, ...]
    table: pd.DataFrame = field(default_factory=pd.DataFrame, compare=False)

    @property
    def prior(self) -> DiffusionPrior:
        """The learned prior."""
        return self.model.prior

    def __repr__(self) -> str:
        reward = self.model.reward
        noise = f" with sigma {noise_sd(reward):.6g}" if is_gaussian(reward) else ""
        title = f"{type(reward).__name__} rewards{noise}, {len(self.model.actions)} actions"
        return "\n\n".join([title, mixed_model(self.table, self.prior.covariances[0]), *self.notes])


class Fitted(NamedTuple):
    """The rows that a prior was learned from, and their posterior under it."""

    data: Observations  # as `observe` gives them
    rows: Rows  # their evidence
    centre: Normal


def empirical_bayes(
    history: History | Log,
    reward: RewardFamily | None = None,
    actions: Any = None,
    *,
    varying: Sequence[str | int] | None = None,
    estimate: str = "posterior",
) -> EmpiricalBayes:
    """Learn from a log how much actions differ, Σ_1, and the scales of the effects and the noise.

    Args:
        history: the log. A row of weight 3 counts as three. A `Log` gives the model its features.
        reward: its family, by default Gaussian. A Gaussian's own sigma is not used.
        actions: the model's actions. By default those of the item table, or else those of the
            log in order of appearance.
        varying: the features whose effects may differ between actions, by name or position. A
            categorical column's name covers its levels. By default all but the items'.
        estimate: "posterior" takes the mode under a weak prior, which is never zero. "reml" takes
            the maximum of the likelihood, as lme4 does, which on a small log often is. It learns
            only Σ_1 and σ.

    Among q varying features, Σ_1 has up to q (q + 1) / 2 numbers, and each needs about ten clicks.
    With fewer it rests mostly on its weak prior, and `notes` says so. Its correlations are 0 until
    there are over q tried actions and q² rewards. A slope that varies while the intercept does not,
    varies about its column's zero.

    Under "posterior", a row is left out with a warning if a number in its context is 20 times as
    far from its column's median as nearly all the others, or if its reward is unbounded and 1,000
    standard deviations from all the others. It takes 20 rows to tell, and an item's features are
    never wild. Dispersions stay exactly 1 unless the residuals clearly show otherwise. Those of
    counts or rates are never below 1, and single clicks have none. "reml" leaves out no row, and
    warns if counts or rates vary more than their family allows.
    """
    return learn(history, reward, actions, varying, estimate)[0]


@float64
def learn(
    history: History | Log, reward: RewardFamily | None, actions: Any, varying: Any, estimate: str
) -> tuple[EmpiricalBayes, Fitted]:
    """`empirical_bayes`, with what a diffusion needs to go on from it."""
    family = reward or Gaussian()
    instance(family, "reward", RewardFamily)
    one_of(estimate, "estimate", ["posterior", "reml"])
    schema = history.schema if isinstance(history, Log) else None
    history = per_round(history, family) if isinstance(history, Log) else history
    log = as_history(history)
    rounds = log.weights.clip(max=1 if is_gaussian(family) else np.inf).sum()
    dim = log.contexts.shape[1]
    if rounds <= dim or not dim:
        raise InputError(
            f"Learning a prior needs more rows than features; there are {rounds:g} and {dim}."
        )
    names = log.columns or range(dim)
    varies = varying_features(varying, names, schema)
    if actions is None:
        actions = schema.labels if schema and schema.labels else distinct_labels(log.actions)[1]
    blank = Model(DiffusionPrior([np.eye(dim)], [1.0, 1.0]), family, actions)
    data = as_given(blank, history).weighty()
    layout = schema or standard.plain_layout(dim)
    data, bounds, left_out = _tame(data, family, layout, names, estimate == "reml")
    tick = ticker()

    def say(state: str) -> None:
        tick(f"Learning the prior: {state}")

    say("reading the contexts")
    white = Whitening.of(data, varies)
    common = _residual_sd(data, white) ** 2 if is_gaussian(family) else 1.0
    first = Dispersions(np.full(len(blank.actions), common), common)
    moments = units.moments(data.contexts, data.weights)
    learned = standard.unlearned(layout, units.constant_of(data.contexts), moments, varies)
    learned = dataclasses.replace(learned, bounds=bounds)
    tally = Tally().plus(data.rewards, data.weights)
    if estimate == "reml":
        own, centre, found = restricted(family, data, white, first, say)
        unit = (tally.squares / tally.weight) ** 0.5 if is_gaussian(family) else 1.0
        learned = dataclasses.replace(learned, unit=unit or 1.0, weight=tally.weight)
        prior = standard.two_levels(own, centre, schema, learned)
        zero = (~own.any(0)).sum()
    else:
        held = Held.of(family, data)
        learned, found = posterior_mode(learned, family, held, first, None, tally, EFFORT, say)
        prior = standard.prior_of(learned, schema)
        zero = 0

    model = found.dispersions.model(prior, blank)
    said = [notes.BOUNDARY.format(zero, white.free)] * bool(zero)
    said += notes.of_design(model, split_rates(family, data), white.free, white.seen.sum())
    said += notes.of_dispersions(model)
    table, shape, grave, fitted = _summary(model, data, found, estimate == "reml")
    grave = left_out + grave
    for note in grave:
        warnings.warn(note, AccuracyWarning, stacklevel=4)
    table = table.set_axis(pd.Index(names, name="feature")).assign(varies=varies)
    table = table[["estimate", "estimate_se", "varies", "action_sd"]]
    said += shape + grave
    return EmpiricalBayes(model, bool(zero), found.converged, tuple(said), table), fitted


def _tame(
    data: Observations, family: RewardFamily, layout: Schema, names: Sequence[Any], keep_all: bool
) -> tuple[Observations, Float[Array, "2 d"], list[str]]:
    """The rows that have no wild value, the bounds of their contexts, and warnings of the rest."""
    bounds = wild.bounds_of(data.contexts, layout.own)
    if keep_all:
        return data, bounds, []
    values = wild.outside(bounds, data.contexts)
    data = take(data, ~values.any(1)) if values.any() else data
    lone = wild.lone(Tally(), data.rewards, data.weights)
    lone &= is_unbounded(family) and len(lone) > wild.FEWEST
    said = list(map(notes.LEFT_OUT.format, wild.in_words(names, values, data.rewards[lone])))
    return take(data, ~lone) if lone.any() else data, bounds, said


def _residual_sd(data: Observations, white: Whitening) -> float:
    """The rewards' sd about one least-squares fit, which is where the search for σ starts."""
    residuals = data.rewards - data.contexts @ white.pooled(data)
    sd = np.average(residuals**2, weights=data.weights) ** 0.5
    if sd <= (1e-12 * np.abs(data.rewards).max()):
        raise InputError(
            "The rewards are constant or exactly linear in the context: there is no noise to learn."
        )
    return sd


def _summary(
    model: Model, given: Observations, found: Found, undispersed: bool
) -> tuple[pd.DataFrame, list[str], list[str], Fitted]:
    """The table of effects, notes on it, the notes that are warnings too, and what it rests on."""
    family = model.reward
    root = action_root(model.prior)
    start = match(model.prior).centre
    held = Held.of(family, given)
    weights = given.weights / dispersions_of(model, given.actions)
    data = split_in_turn(family, given._replace(weights=weights))[0]
    rows = Rows.of(data, found.sites or gaussian_sites(data.rewards, weights, noise_sd(family)))
    asked = slice(0 if is_gaussian(family) else None)
    scores, pooled = posterior_scores(rows, root, data.contexts[asked], data.actions[asked])
    centre = start.given(pooled)
    table = {"estimate": centre.mean, "estimate_se": np.linalg.norm(centre.root, axis=1)}
    shape = [] if is_gaussian(family) else notes.of_shape(model, data, scores, centre)
    grave = [notes.UNCONVERGED] * (not found.converged)
    if undispersed and takes_rates(family):
        posterior = rows, root, start
        shown = dispersion.estimate(family, held, found.dispersions, posterior)
        grave += notes.of_overdispersion(shown)
    table["action_sd"] = np.linalg.norm(root, axis=1)
    return pd.DataFrame(table), shape, grave, Fitted(data, rows, centre)


def varying_features(varying: Any, names: Sequence[Any], schema: Schema | None) -> Bool[Array, "d"]:
    """A mask over the features."""
    places = np.arange(len(names))
    own = schema.own if schema else len(names)
    if varying is None:
        return places < own
    if isinstance(varying, str) or not np.iterable(varying):
        raise InputError(f"varying must be a list of features, such as [{varying!r}].")
    known: dict[Any, list[int]] = {i: [i] for i in range(len(names))}
    known |= {name: [i] for i, name in enumerate(names)}
    known |= schema.features_of if schema else {}
    for name in varying:
        if isinstance(name, bool | np.bool_) or name not in known:
            raise InputError(f"varying names {name!r}, but the features are {list(names)}.")
        if max(known[name], default=0) >= own:
            raise InputError(
                f"varying names {name!r}, which is fixed for each item, so its effect cannot be "
                "told from the item's own. Let 'intercept' vary instead."
            )
    return np.isin(places, [place for name in varying for place in known[name]])
