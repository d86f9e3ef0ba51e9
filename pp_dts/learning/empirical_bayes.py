"""A two-level prior learned from a log: f_1 = I, a wide Σ_2, and the Σ_1 and σ that fit best.

With Σ_2 wide, the marginal likelihood is the restricted one (REML) of a linear mixed model.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards import ep
from pp_dts.inference.rewards.seam import gaussian_sites
from pp_dts.learning.marginal import maximise
from pp_dts.model.history import History, Observations, check_history
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model, observe
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian
from pp_dts.model.tracing import float64, padded

WIDE = 100.0  # the centre's prior sd, in root mean square rewards
WIDE_SCORE = 10.0  # the same for other families, in scores: logits or log rates
ROUNDS = 40  # of EP and maximisation in turn


@dataclass(frozen=True)
class EmpiricalBayes:
    """The result of `empirical_bayes`.

    Attributes:
        model: ready for `fit` or `Agent`. Σ_1 is `model.prior.covariances[0]`, and for Gaussian
            rewards σ is `model.reward.sigma`.
        on_boundary: whether the best Σ_1 is singular, so that actions differ in fewer than d ways.
        converged: whether the maximum was found.
        notes: what a user should know about this fit, in words.
    """

    model: Model
    on_boundary: bool
    converged: bool
    notes: tuple[str, ...]

    @property
    def prior(self) -> DiffusionPrior:
        """The learned prior."""
        return self.model.prior


@float64
def empirical_bayes(
    history: History, reward: RewardFamily | None = None, actions: Any = None
) -> EmpiricalBayes:
    """Learn how much actions differ, Σ_1, and the noise σ, from a log.

    Args:
        history: the log. A row of weight 3 counts as three.
        reward: its family, by default Gaussian. A Gaussian's own sigma is not used.
        actions: the model's actions, by default those of the log in order of appearance.
    """
    check_history(history, "history")
    rounds, dim = history.weights.clip(max=1).sum(), history.contexts.shape[1]
    if rounds <= dim or not dim:
        raise InputError(
            f"Learning a prior needs more rows than features; there are {rounds:g} and {dim}."
        )
    labels = pd.unique(history.actions) if actions is None else actions
    blank = Model(DiffusionPrior([np.eye(dim)], [1.0, 1.0]), reward or Gaussian(), labels)
    data = observe(blank, history)
    counts = np.bincount(np.unique_inverse(data.actions).inverse_indices, data.weights)
    check_memory(4 * padded(len(counts)) * dim**2, "The evidence", "Use fewer features or actions")

    # Whitened contexts make the search, and "wide", free of the columns' units.
    basis, rank = _whitening(data.contexts * np.sqrt(data.weights / data.weights.mean())[:, None])
    data = data._replace(contexts=data.contexts @ basis * (np.arange(dim) < rank))
    family = blank.reward
    if is_gaussian(family):
        root, sigma, converged = _gaussian(data, rank)
        typical = np.sqrt(np.average(data.rewards**2, weights=data.weights))
        family, wide = Gaussian(sigma), WIDE * typical
    else:
        (root, converged), sigma, wide = _by_ep(family, data), 1.0, WIDE_SCORE

    # A spread that an action's rows could not tell from zero by a wide margin is zero.
    directions, sizes, _ = np.linalg.svd(root)
    zero = sizes**2 * counts.mean() < 1e-6
    root = sigma * basis @ (directions * sizes * ~zero)
    prior = DiffusionPrior([np.eye(dim)], [root @ root.T, wide**2 * basis @ basis.T])

    notes = {
        f"The best Σ_1 lies on the boundary: its variance is zero in {zero.sum()} of {dim} "
        "directions. The log shows no difference between actions there, and an agent with this "
        "prior will never learn one.": zero.any(),
        f"The contexts span only {rank} of {dim} dimensions, so the prior in the others is not "
        "learned.": rank < dim,
        "With one action, or one row for each, the log says little or nothing about Σ_1.": (
            len(counts) == 1 or counts.max() <= 1
        ),
        "The search for Σ_1 did not converge, so do not trust this prior. One cause is a log "
        "that can be fitted perfectly.": not converged,
    }
    said = tuple(note for note, holds in notes.items() if holds)
    if not converged:
        warnings.warn(said[-1], AccuracyWarning, stacklevel=3)
    return EmpiricalBayes(Model(prior, family, blank.actions), bool(zero.any()), converged, said)


def _whitening(contexts: np.ndarray) -> tuple[np.ndarray, int]:
    """A basis in which the contexts have unit second moments, and how many columns are not null."""
    scale = np.sqrt(np.mean(contexts**2, axis=0))
    scale[scale == 0] = 1.0
    _, sizes, rotation = np.linalg.svd(np.linalg.qr(contexts / scale, mode="r"))
    sizes = sizes / np.sqrt(len(contexts))
    present = sizes > 1e-7
    return rotation.T / np.where(present, sizes, 1.0) / scale[:, None], int(present.sum())


def _gaussian(data: Observations, rank: int) -> tuple[np.ndarray, float, bool]:
    """The root of Σ_1 / σ², and σ."""
    rounds, dim = data.weights.sum(), data.contexts.shape[1]
    # REML does not see what all actions share, so take that out and keep the digits.
    left = data.rewards - data.contexts @ (data.weights * data.rewards @ data.contexts / rounds)
    unit = np.sqrt(data.weights @ left**2 / rounds)
    if unit <= 1e-12 * np.abs(data.rewards).max():
        raise InputError(
            "The rewards are constant or exactly linear in the context: there is no noise to learn."
        )
    evidence = Rows.of(data, gaussian_sites(left / unit, data.weights, 1.0)).by_slot()[1]
    within = max(rounds - float((evidence.targets**2).sum()), 0.0)
    found = maximise(evidence, np.eye(dim) / 2, 1e6, (rounds - rank, within))
    return found.root, unit * np.sqrt(found.misfit / (rounds - rank)), found.converged


def _by_ep(family: RewardFamily, data: Observations) -> tuple[np.ndarray, bool]:
    """The root of Σ_1. At EP's fixed point its evidence has the slope that fixed sites give."""
    dim = data.contexts.shape[1]
    root, centre = np.eye(dim) / 2, Normal(np.zeros(dim), WIDE_SCORE * np.eye(dim))
    for _ in range(ROUNDS):
        sites, ended = ep.propagate(family, data, Rows.none(dim), root, centre, 200)
        if not ended["ep_change"] <= ep.TOLERANCE:
            break  # unsettled sites say nothing about Σ_1
        # Zero is a stationary point of the search, so each one starts a little way from it.
        start = np.linalg.cholesky(root @ root.T + 1e-3 * np.eye(dim))
        found = maximise(Rows.of(data, sites).by_slot()[1], start, WIDE_SCORE)
        old, new, root = root @ root.T, found.root @ found.root.T, found.root
        if np.abs(new - old).max() < 1e-3 * np.abs(new).max() + 1e-6:
            return root, found.converged
    return root, False
