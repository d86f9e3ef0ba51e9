"""The Σ_1 that fits a log best. Contexts are whitened, and the first `varying` columns vary."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference import signs
from pp_dts.inference.doubts import MOST_UNEVEN
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.inference.rewards import ep
from pp_dts.inference.rewards.seam import gaussian_sites
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning.marginal import Split, maximise, terms
from pp_dts.model.history import Observations
from pp_dts.model.rewards import RewardFamily

WIDE = 100.0  # the centre's prior sd, in root mean square rewards
WIDE_SCORE = 10.0  # the same for other families, in scores: logits or log rates
ROUNDS = 60  # of EP and maximisation in turn
RUNAWAY = 20.0  # the size of Σ_1's root, on its way to fitting some rewards perfectly
SETTLED = 1e-4  # the least gain in -2 log likelihood for which Σ_1 is still moved


class Found(NamedTuple):
    """The result, in the whitened coordinates."""

    root: np.ndarray  # of Σ_1 / σ², (varying, varying)
    sigma: float
    wide: float
    centre: Normal  # its posterior
    converged: bool
    beyond_ep: bool = False  # whether EP is outside what it can do


def by_reml(data: Observations, rank: int, varying: int, say: Callable[[str], None]) -> Found:
    """Σ_1 and σ by restricted maximum likelihood, for Gaussian rewards."""
    rounds, weights = data.weights.sum(), data.weights
    # REML does not see what all actions share, so take that out and keep the digits.
    pooled = weights * data.rewards @ data.contexts / rounds
    left = data.rewards - data.contexts @ pooled
    unit = np.sqrt(weights @ left**2 / rounds)
    if unit <= 1e-12 * np.abs(data.rewards).max():
        raise InputError(
            "The rewards are constant or exactly linear in the context: there is no noise to learn."
        )
    rows = Rows.of(data, gaussian_sites(left / unit, weights, 1.0)).folded()
    within = max(rounds - float((rows.values[:, -2] ** 2).sum()), 0.0)
    evidence, start = Split.of(rows, varying), np.eye(varying) / 2
    found = maximise(evidence, start, 1e6, lambda: say("searching"), (rounds - rank, within))
    sigma = unit * np.sqrt((within + found.terms.misfit) / (rounds - rank))
    centre = Normal(pooled + unit * found.terms.mean, sigma * found.terms.spread)
    wide = WIDE * np.sqrt(weights @ data.rewards**2 / rounds)
    return Found(found.root, sigma, wide, centre, found.converged)


def by_ep(
    family: RewardFamily, data: Observations, varying: int, say: Callable[[str], None]
) -> Found:
    """Σ_1 by EP, whose evidence at a fixed point has the slope that fixed sites give."""
    dim = data.contexts.shape[1]
    start, nothing = Normal(np.zeros(dim), WIDE_SCORE * np.eye(dim)), Rows.none(dim)
    root, sites, converged = np.eye(varying) / 2 / max(varying, 1) ** 0.5, None, False
    past: list[np.ndarray] = []
    for number in range(1, ROUNDS + 1):

        def tick(number: int = number) -> None:
            say(f"round {number} of at most {ROUNDS}")

        spread = np.pad(root, (0, dim - varying))
        sites, ended = ep.refit(family, data, nothing, spread, start, 200, sites, tick)
        if not np.isfinite(sites).all():
            raise InputError(f"No prior can be learned: {OVERFLOW}")
        evidence = Split.of(rows := Rows.of(data, sites), varying)
        now = terms(evidence, root, WIDE_SCORE)
        if converged or not ended["ep_change"] <= ep.TOLERANCE:
            break  # unsettled sites say nothing about Σ_1
        if np.linalg.norm(root) > RUNAWAY:
            break
        # Zero is a stationary point of the search, so each one starts a little way from it.
        near = np.linalg.cholesky(root @ root.T + 1e-3 / max(varying, 1) * np.eye(varying))
        found = maximise(evidence, near, WIDE_SCORE, tick, precision=1e-10)
        gain = now.volume + now.misfit - found.terms.volume - found.terms.misfit
        root, converged = found.root, gain < SETTLED and found.converged
        if len(past := [*past[-2:], root @ root.T]) == 3 and not converged:
            root = _ahead(*past)
            past = [root @ root.T]

    scores, pooled = posterior_scores(rows, spread, data.contexts, data.actions)
    centre = start.given(pooled)
    uneven = signs.unevenness(family, data, scores, centre, spread @ spread.T)
    return Found(root, 1.0, WIDE_SCORE, centre, converged, uneven > MOST_UNEVEN)


def _ahead(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """A root of where these Σ_1 are heading, if their steps shrink steadily: Aitken's method."""
    before, step = second - first, third - second
    rate = np.vdot(before, step) / max(np.vdot(before, before), 1e-300)
    rate = min(rate, 0.9) if 0.3 < rate < 1 else 0.0
    values, vectors = np.linalg.eigh(third + step * rate / (1 - rate))
    return vectors * np.sqrt(values.clip(0))
