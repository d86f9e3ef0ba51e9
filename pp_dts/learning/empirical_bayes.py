"""A two-level prior learned from a log: f_1 = I, a wide Σ_2, and the Σ_1 and σ that fit best.

This is a mixed model. The centre holds its fixed effects, and Σ_1 its random ones. With Σ_2 wide,
the marginal likelihood is the restricted one (REML).
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.files.labels import distinct_labels
from pp_dts.files.logs import Log
from pp_dts.files.schema import Schema
from pp_dts.learning.search import by_ep, by_reml
from pp_dts.model.history import History
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model, as_history, observe
from pp_dts.model.prior import DiffusionPrior, with_schema
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian, noise_sd
from pp_dts.model.tracing import float64, padded
from pp_dts.progress import ticker
from pp_dts.report.tables import mixed_model

PATIENCE = 5.0  # seconds between lines of progress
ROWS_A_NUMBER = 10  # of Σ_1; with fewer rows that tell, it is mostly noise


@dataclass(frozen=True)
class EmpiricalBayes:
    """The result of `empirical_bayes`. Print it for a summary like that of lme4.

    Attributes:
        model: ready for `fit` or `Agent`. Σ_1 is `model.prior.covariances[0]`, and for Gaussian
            rewards σ is `model.reward.sigma`.
        on_boundary: whether the best Σ_1 is singular, so that actions differ in fewer ways than
            they were allowed to.
        converged: whether the maximum was found.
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


@float64
def empirical_bayes(
    history: History | Log,
    reward: RewardFamily | None = None,
    actions: Any = None,
    *,
    varying: Sequence[str | int] | None = None,
) -> EmpiricalBayes:
    """Learn how much actions differ, Σ_1, and the noise σ, from a log.

    Args:
        history: the log. A row of weight 3 counts as three. A `Log` gives the model its features.
        reward: its family, by default Gaussian. A Gaussian's own sigma is not used.
        actions: the model's actions. By default those of the item table, or else those of the
            log in order of appearance.
        varying: the features whose effects may differ between actions, by name or position. A
            categorical column's name covers its levels. By default all but the items'.
    """
    log, schema = as_history(history), history.schema if isinstance(history, Log) else None
    rounds, dim = log.weights.clip(max=1).sum(), log.contexts.shape[1]
    if rounds <= dim or not dim:
        raise InputError(
            f"Learning a prior needs more rows than features; there are {rounds:g} and {dim}."
        )
    names = history.features if isinstance(history, Log) else log.columns or range(dim)
    varies = _varying(varying, names, schema)
    if actions is None:
        actions = schema.labels if schema and schema.labels else distinct_labels(log.actions)[1]
    blank = Model(DiffusionPrior([np.eye(dim)], [1.0, 1.0]), reward or Gaussian(), actions)
    data = observe(blank, history)
    counts = np.bincount(np.unique_inverse(data.actions).inverse_indices, data.weights)
    check_memory(4 * padded(len(counts)) * dim**2, "The evidence", "Use fewer features or actions")

    # Whitened contexts make the search, and "wide", free of the columns' units.
    basis, seen, free = _whitening(
        data.contexts * np.sqrt(data.weights / data.weights.mean())[:, None], varies
    )
    data, family, tick = (
        data._replace(contexts=data.contexts @ basis * seen),
        blank.reward,
        ticker(PATIENCE),
    )

    def say(state: str) -> None:
        tick(f"Learning the prior: {state}")

    if is_gaussian(family):
        found = by_reml(data, seen.sum(), free, say)
        family = Gaussian(found.sigma)
    else:
        found = by_ep(family, data, free, say)

    # A spread that an action's rows could not tell from zero by a wide margin is zero.
    directions, sizes, _ = np.linalg.svd(found.root)
    zero = sizes**2 * counts.mean() < 1e-6
    root = found.sigma * basis[:, :free] @ (directions * sizes * ~zero)
    prior = DiffusionPrior([np.eye(dim)], [root @ root.T, found.wide**2 * basis @ basis.T])
    spread = basis @ np.where(seen[:, None], found.centre.root, found.wide * np.eye(dim))
    table = {
        "estimate": basis @ found.centre.mean,
        "estimate_se": np.linalg.norm(spread, axis=1),
        "varies": varies,
        "action_sd": np.linalg.norm(root, axis=1),
    }

    notes = {
        f"The best Σ_1 lies on the boundary: its variance is zero in {zero.sum()} of {free} "
        "directions. The log shows no difference between actions there, and an agent with this "
        "prior will never learn one.": zero.any(),
        f"The contexts span only {seen.sum()} of {dim} dimensions, so the prior in the others is "
        "not learned.": not seen.all(),
        "With one action, or one row for each, the log says little or nothing about Σ_1.": (
            len(counts) == 1 or counts.max() <= 1
        ),
        f"The log is thin for {free} varying features, so Σ_1 is mostly noise. Let fewer vary, "
        "such as varying=['intercept'].": free > 1 and is_thin(data.rewards, free),
        "The posterior is far from Gaussian, as when a category has no clicks, so some standard "
        "errors are too small. Merge rare categories, or use fewer features.": found.beyond_ep,
        "The search for Σ_1 did not converge, so do not trust this prior. One cause is a log "
        "that can be fitted perfectly.": not found.converged,
    }
    said = tuple(note for note, holds in notes.items() if holds)
    if not found.converged:
        warnings.warn(said[-1], AccuracyWarning, stacklevel=3)
    model = Model(with_schema(prior, schema), family, blank.actions)
    effects = pd.DataFrame(table, pd.Index(names, name="feature"))
    return EmpiricalBayes(model, bool(zero.any()), found.converged, said, effects)


def is_thin(rewards: np.ndarray, varying: int) -> bool:
    """Whether too few rewards differ from the commonest, such as clicks, for so large a Σ_1."""
    telling = len(rewards) - np.unique_counts(rewards).counts.max()
    return bool(telling < ROWS_A_NUMBER * varying * (varying + 1) / 2)


def _varying(varying: Any, names: Sequence[Any], schema: Schema | None) -> np.ndarray:
    """A mask over the features."""
    places, own = np.arange(len(names)), schema.own if schema else len(names)
    if varying is None:
        return places < own
    if isinstance(varying, str) or not np.iterable(varying):
        raise InputError(f"varying must be a list of features, such as [{varying!r}].")
    known: dict[Any, list[int]] = {i: [i] for i in range(len(names))}
    known |= {name: [i] for i, name in enumerate(names)}
    for column in schema.columns + schema.item_columns if schema else ():
        known[column.name] = [names.index(name) for name in column.features]
    for name in varying:
        if isinstance(name, bool | np.bool_) or name not in known:
            raise InputError(f"varying names {name!r}, but the features are {list(names)}.")
        if max(known[name], default=0) >= own:
            raise InputError(
                f"varying names {name!r}, which is fixed for each item, so its effect cannot be "
                "told from the item's own. Let 'intercept' vary instead."
            )
    return np.isin(places, [place for name in varying for place in known[name]])


def _whitening(contexts: np.ndarray, varies: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """A basis in which the contexts have unit second moments, and which columns are not null.

    Also gives how many of its first columns span what the contexts show of the varying features.
    """
    scale = np.sqrt(np.mean(contexts**2, axis=0))
    scale[scale == 0] = 1.0
    rows: Any = np.linalg.qr(contexts / scale, mode="r") / np.sqrt(len(contexts))
    basis, seen = np.zeros((len(scale), 0)), np.zeros(0, bool)
    for group in (varies, ~varies):
        # Less what the earlier group explains.
        part = (np.eye(len(scale)) - (basis * seen) @ (rows @ basis).T @ rows)[:, group]
        _, sizes, rotation = np.linalg.svd(rows @ part)
        basis = np.hstack([basis, part @ rotation.T / np.where(sizes > 1e-7, sizes, 1.0)])
        seen = np.append(seen, sizes > 1e-7)
    return basis / scale[:, None], seen, int(seen[: varies.sum()].sum())
