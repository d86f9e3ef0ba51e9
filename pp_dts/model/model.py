"""The whole of (1): a prior, a reward family and the actions."""

import functools
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions, Label
from pp_dts.model.axes import Array, Float, Int, Resized
from pp_dts.model.groups import Groups
from pp_dts.model.inputs import frozen, instance, real_array
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rates import takes_rates
from pp_dts.model.rewards import (
    FAMILIES,
    RewardFamily,
    fixed_copy,
)
from pp_dts.model.tracing import float64, is_traced, refuse_after_fork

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
            for a prior that `train_diffusion` learned from a log or one pool.
        dispersions: how many times the family's own variance each action's rewards have: one
            number, or K. The weights of an action's rows are divided by it. The default is 1, or
            the common one of the counts or rates that the prior was learned from.

    `Environment`, `calibrate` and predictive draws use the family's own noise, whatever the
    dispersions. A sampler of your own in `compare` gets them in its history's weights.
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
