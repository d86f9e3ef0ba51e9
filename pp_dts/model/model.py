"""The whole of (1): a prior, a reward family and the actions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions, Label
from pp_dts.model.axes import Array, Float, Int, Resized
from pp_dts.model.contexts import Features
from pp_dts.model.groups import Groups
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import frozen, instance, real_array
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rates import per_round, split_rates, takes_rates
from pp_dts.model.rewards import (
    FAMILIES,
    RewardFamily,
    fixed_copy,
    is_gaussian,
    left_out,
    noise_sd,
)
from pp_dts.model.tracing import float64, is_traced, refuse_after_fork
from pp_dts.tables.log import Log

Data = History | Log | Observations | None
# Where a family's own log-likelihood is checked.
SCORES = np.linspace(-6, 6, 241)
REWARDS = np.array([-2.5, -1, 0, 0.3, 0.8, 1, 2, 3, 7, 20])


class Model(eqx.Module):
    """Model (1). Its arguments are its attributes, and cannot be changed afterwards.

    Args:
        prior: a `DiffusionPrior`.
        reward: a reward family.
        actions: a count K, for the labels 0 .. K-1, or a sequence of K labels.
        groups: which actions share a draw from the chain. "all" is (1) as printed, and "each" gives
            every action its own. Or give a label for each action, in a sequence or in a mapping
            from the actions, and those with equal labels share. The default is "all", but "each"
            for a prior that `train_diffusion` learned from one pool.
        dispersions: how many times the family's own variance each action's rewards have: one
            number, or K. The weights of an action's rows are divided by it. The default is 1, or
            the common one of the counts or rates that the prior was learned from.
    """

    prior: DiffusionPrior
    reward: RewardFamily
    actions: Actions = eqx.field(static=True)
    grouping: Groups = eqx.field(static=True)
    dispersion: Float[Array, "*actions"]  # one number if all actions have the same

    def __init__(
        self,
        prior: DiffusionPrior,
        reward: RewardFamily,
        actions: Any,
        groups: Any = None,
        dispersions: Any = None,
    ) -> None:
        instance(prior, "prior", DiffusionPrior)
        instance(reward, "reward", RewardFamily)
        if type(reward) not in FAMILIES.values():
            _check_family(reward)
        if isinstance(actions, set | frozenset):
            raise InputError("actions must have an order; pass sorted(actions), not a set.")
        self.prior = prior
        self.reward = fixed_copy(reward)
        self.actions = Actions(actions)
        if all(isinstance(each, pd.Series) for each in (actions, groups)):
            groups = (
                groups.to_numpy() if groups.index.equals(actions.index) else groups
            )  # one table's
        self.grouping = Groups(prior.groups if groups is None else groups, self.actions)
        dispersions = common_dispersion(self) if dispersions is None else dispersions
        self.dispersion = _checked_dispersions(dispersions, self.actions)

    @property
    def dispersions(self) -> Float[np.ndarray, "K"]:
        """Each action's dispersion, (K,)."""
        return np.broadcast_to(self.dispersion, len(self.actions))

    @property
    def groups(self) -> str | tuple[Label, ...]:
        """Each action's group label, or else "all" or "each"."""
        return self.grouping.given

    @property
    def features(self) -> tuple[str, ...] | None:
        """The names of the d coordinates, if the prior was learned from a `Log`."""
        return self.prior.features

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew, since its family must be fixed and its labels hashed here."""
        return Model, (self.prior, self.reward, self.actions, self.groups, self.dispersion)

    def __repr__(self) -> str:
        given = repr(self.groups) if isinstance(self.groups, str) else len(self.grouping.labels)
        groups = "" if self.groups == "all" else f", groups={given}"
        return f"Model({self.prior!r}, {self.reward!r}, actions={len(self.actions)}{groups})"


def under(model: Resized[Model], prior: DiffusionPrior) -> Model:
    """The same actions and groups under another prior."""
    return Model(prior, model.reward, model.actions, model.groups, model.dispersion)


def with_dispersions(model: Model, dispersions: Any) -> Model:
    """The same model with other dispersions. With 1, it is (1) as the paper has it."""
    return Model(model.prior, model.reward, model.actions, model.groups, dispersions)


def common_dispersion(model: Model) -> float:
    """That of an action of which nothing is known. For Gaussian rewards, σ says it all."""
    learned = model.prior.learned
    return learned.dispersion if learned and takes_rates(model.reward) else 1.0


def dispersions_of(model: Model, positions: Int[Array, "n"]) -> Float[Array, "*#n"]:
    """Those of some actions, or one number for them all. A removed action has the common one."""
    if not model.dispersion.ndim:
        return model.dispersion
    return np.where(positions < 0, common_dispersion(model), model.dispersion[positions.clip(0)])


def _checked_dispersions(given: Any, actions: Actions) -> Float[Array, "*actions"]:
    if isinstance(given, pd.Series) and len(given) == len(actions):
        given = given.iloc[actions.ordering(given.index, "the index of dispersions")]
    values = real_array(given, "dispersions")
    if values.shape not in ((), (len(actions),)) or not (values > 0).all():
        raise InputError(f"dispersions must be one positive number, or {len(actions)} of them.")
    return frozen(np.array(values.flat[0]) if np.ptp(values) == 0 else values)


def only(model: Model, positions: Int[Array, "K"]) -> Model:
    """The model of these actions alone, which are then numbered from 0."""
    groups = model.grouping.of(positions)
    dispersions = dispersions_of(model, positions)
    return Model(model.prior, model.reward, len(positions), groups, dispersions)


def one_group(model: Model, actions: int, dispersion: Any = 1.0) -> Model:
    """The model of one group of so many actions."""
    part = object.__new__(Model)  # whose family needs no second check
    vars(part).update(vars(model), **_members(actions), dispersion=np.asarray(dispersion))
    return part


@functools.lru_cache
def _members(count: int) -> dict[str, Any]:
    actions = Actions(count)
    return {"actions": actions, "grouping": Groups("all", actions)}


@float64
def _check_family(family: RewardFamily) -> None:
    """Refuse a user's family that JAX could not compile, or that has two likelihoods."""
    refuse_after_fork()
    try:
        jax.eval_shape(RewardFamily.log_likelihood, family, np.zeros(2), np.zeros(2))
    except Exception as error:
        raise InputError(
            f"{type(family).__name__}.distribution must be written with jax.numpy and return a "
            f"NumPyro distribution. {type(error).__name__}: {error}"
        ) from error
    if type(family).log_likelihood is RewardFamily.log_likelihood or is_traced(family):
        return
    with jax.ensure_compile_time_eval():
        scores, rewards = np.meshgrid(SCORES, REWARDS[family.allows(REWARDS)])
        whole = np.asarray(RewardFamily.log_likelihood(family, scores, rewards))
        omitted = whole - np.asarray(family.log_likelihood(scores, rewards))
    # Far out, the distribution may be the less precise of the two.
    plausible = whole > whole.max(axis=1, keepdims=True) - 10
    for row, reward in zip(np.ma.array(omitted, mask=~plausible), rewards[:, 0], strict=True):
        if row.count() and not row.ptp() < 1e-4:
            raise InputError(
                f"{type(family).__name__}.log_likelihood is not that of its distribution: for the "
                f"reward {reward:g}, their difference varies by {row.ptp():.3g} with the score. "
                "Correct one of them, or delete log_likelihood."
            )


def as_history(
    value: Any,
    model: Model | None = None,
    name: str = "history",
    columns: Sequence[str] | None = None,
) -> History:
    """A `History` or `Log` as a `History`, in the model's coordinates if both name them.

    `columns` names the coordinates of a model that has no features of its own.
    """
    if not isinstance(value, History | Log):
        raise InputError(
            f"{name} must be a History object or a Log, not a {type(value).__name__}. "
            "read_log makes a Log of a file or a DataFrame."
        )
    if model and isinstance(value, Log):
        value = per_round(value, model.reward, model.prior.schema)
    contexts = value.contexts
    actions = value.actions
    names = list(value.features) if isinstance(value, Log) else value.columns
    if model:
        features = Features(model.prior.dim, model.prior.schema, columns)
        if isinstance(value, Log):
            actions = model.actions.respelt(actions, "actions", written=True)
        contexts = features.of_log(value)
        if contexts is not value.contexts:
            names = features.names
            schema = features.schema
            if schema and contexts.shape[1] < features.dim:
                codes, labels = pd.factorize(actions)
                known = labels.tolist()
                contexts = schema.joined(contexts, schema.covering(known).item_rows(known)[codes])
    if isinstance(value, History) and contexts is value.contexts:
        return value
    history = History(contexts, actions, value.rewards, value.weights)
    history.columns = names
    return history


def observe(model: Model, history: Data) -> Observations:
    """The rows of a history that count, checked against a model. None is the empty history."""
    return every_row(model, history).weighty()


def every_row(model: Model, history: Data) -> Observations:
    """`observe`, but with the rows of weight zero. `Observations` have been through it already."""
    instance(model, "model", Model)
    if isinstance(history, Observations):
        return history
    data = as_given(model, history)
    weights = data.weights / dispersions_of(model, data.actions)
    return split_rates(model.reward, data._replace(weights=weights))


def undispersed(model: Model, history: History) -> tuple[Model, History]:
    """The same problem with its dispersions in the history's weights, for a user's sampler."""
    if (model.dispersion == 1).all():
        return model, history
    contexts, positions, rewards, weights = every_row(model, history)
    weighted = History(contexts, model.actions.array()[positions], rewards, weights)
    weighted.columns = list(model.features or ()) or history.columns
    return with_dispersions(model, 1.0), weighted


def as_given(model: Model, history: History | Log | None) -> Observations:
    """A history's rows, checked against a model, with their own rates and weights."""
    history = None if history is None else as_history(history, model)
    if history is None or history.contexts.shape == (0, 0):
        return Observations.none(model.prior.dim)
    columns = history.contexts.shape[1]
    if columns != model.prior.dim:
        raise InputError(
            f"contexts has {columns} columns, but the prior has dimension {model.prior.dim}."
        )
    actions = model.actions.positions(history.actions, "actions")
    check_rewards(model.reward, history.rewards, history.weights)
    return Observations(history.contexts, actions, history.rewards, history.weights)


def log_normaliser(model: Model, data: Observations) -> float:
    """The part of the rewards' log probability that is free of the scores.

    That is what `log_likelihood` leaves out or, for Gaussian rewards, what their exponent does.
    """
    if not is_gaussian(model.reward):
        return float(data.weights @ left_out(model.reward, data.rewards))
    dispersions = dispersions_of(model, data.actions)
    variances = noise_sd(model.reward) ** 2 * dispersions
    return float(-(data.weights * dispersions * np.log(2 * np.pi * variances)).sum() / 2)


@float64
def check_rewards(
    family: RewardFamily,
    rewards: Float[Array, "n"],
    weights: Float[Array, "n"] | None,
    where: Callable[[int], str] = "rewards at row {}".format,
) -> None:
    """Refuse the first reward that the family cannot give; `where` puts its row into words.

    A row whose weight is not 1 may hold a rate, between two outcomes.
    """
    allowed = family.allows(rewards)
    pooled = weights is not None and takes_rates(family) and (weights != 1).any()
    if pooled:
        between = family.allows(np.floor(rewards)) & family.allows(np.ceil(rewards))
        allowed = allowed | (between & (weights != 1))
    if not allowed.all():
        row = int(np.argmin(allowed))
        meaning = (type(family).__doc__ or "").strip().partition("\n")[0]
        meaning += " With a weight, give their mean: the count over the weight." * int(pooled)
        raise InputError(
            f"{where(row)} is {rewards[row]:g}, which {family!r} cannot give. {meaning}".strip()
        )
