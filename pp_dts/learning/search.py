"""The Σ_1 and σ that fit some evidence best, under a hyperprior."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pp_dts.errors import OVERFLOW, InputError
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal, square
from pp_dts.inference.rewards import ep, mle
from pp_dts.inference.rewards.gaussian import gaussian_sites
from pp_dts.learning.hyperprior import SHARED, Hyperprior
from pp_dts.learning.marginal import LEAST_NOISE, Noise, Split, maximise
from pp_dts.learning.standard import coordinates, shared_prior
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations, join
from pp_dts.model.learned import Learned
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian, noise_sd
from pp_dts.progress import Report


class Effort(NamedTuple):
    """How closely to search."""

    rounds: int  # of EP and maximisation in turn, at most
    settled: float  # the least gain in -2 log posterior for which another is made
    precision: float  # of each maximisation


class Found(NamedTuple):
    """The end of a search."""

    root: Float[Array, "q q"]  # of Σ_1, in the varying coordinates
    family: RewardFamily  # with the learned σ
    sites: Sites  # of the observations
    converged: bool


class Problem(NamedTuple):
    """The two-level model, but for Σ_1, and what is known."""

    family: RewardFamily
    data: Observations
    fixed: Rows  # more evidence, which has no observations behind it
    varying: Float[Array, "d q"]  # the directions in which actions differ
    centre: Normal  # its prior
    prior: Hyperprior


def posterior_mode(
    learned: Learned,
    family: RewardFamily,
    data: Observations,
    fixed: Rows,
    sites: Sites | None,
    tally: Tally,
    effort: Effort,
    say: Report,
) -> tuple[Learned, Found]:
    """Go on from `learned` and any `sites`. The `tally` is of the rewards behind all evidence."""
    gaussian = is_gaussian(family)
    has_constant = bool(learned.constant.any())
    offset = tally.mean if gaussian else _typical_score(family, data, learned.offset)
    offset *= has_constant
    squares = tally.squares + tally.weight * (tally.mean - offset) ** 2
    varied = squares > 1e-24 * tally.weight * tally.mean**2
    unit = 1.0 if not gaussian else (squares / tally.weight) ** 0.5 if varied else noise_sd(family)
    learned = dataclasses.replace(learned, offset=offset, unit=unit, weight=tally.weight)

    own = coordinates(learned, learned.varies)
    problem = Problem(
        family, data, fixed, unit * own.basis, shared_prior(learned), own.weak_prior()
    )
    if not gaussian:
        found = by_ep(problem, learned.root, sites, effort, say)
    elif varied:
        found = with_noise(problem, learned.root, unit, tally, effort, say)
    else:  # rewards that are all the same say nothing of σ
        found = Found(learned.root, family, gaussian_sites(data.rewards, data.weights, unit), False)
    return dataclasses.replace(learned, root=found.root), found


def with_noise(
    problem: Problem,
    root: Float[Array, "q q"],
    unit: float,
    tally: Tally,
    effort: Effort,
    say: Report,
) -> Found:
    """For Gaussian rewards, whose σ is about a `unit` at most."""
    family, data, fixed, varying, centre, prior = problem
    sigma = noise_sd(family)
    tick = _saying(say, "searching")
    rows = join(fixed, Rows.of(data, gaussian_sites(data.rewards, data.weights, sigma)))
    rows, squares = rows._replace(values=rows.values * (sigma / unit)).fold()
    evidence = Split.of(rows, varying, centre)
    start = float(np.clip(sigma / unit, 0.03, 1.0))
    noise = Noise(tally.weight, tally.within / unit**2 + squares)
    found = maximise(evidence, prior, root, tick, effort.precision, noise, start)
    if found.sigma < 10 * LEAST_NOISE:  # no noise so far, so suppose that one reward was a unit off
        noise = noise._replace(within=1.0)
        found = maximise(evidence, prior, root, tick, effort.precision, noise, start)
        found = found._replace(converged=False)
    sigma = unit * found.sigma
    sites = gaussian_sites(data.rewards, data.weights, sigma)
    return Found(found.root, Gaussian(sigma), sites, found.converged)


def by_ep(
    problem: Problem, root: Float[Array, "q q"], sites: Sites | None, effort: Effort, say: Report
) -> Found:
    """For other rewards. EP's evidence at a fixed point has the slope that fixed sites give."""
    family, data, fixed, varying, centre, prior = problem
    start = Normal(centre.mean, square(centre.root))
    converged = False
    past: list[Float[Array, "q q"]] = []
    for number in range(1, effort.rounds + 2):
        tick = _saying(say, f"round {number}")
        own = varying @ root if root.size else np.zeros((len(varying), 1))
        sites, ended = ep.refit(family, data, fixed, own, start, 200, sites, tick)
        if not np.isfinite(sites).all():
            raise InputError(f"No prior can be learned: {OVERFLOW}")
        if converged or number > effort.rounds or np.linalg.norm(root) > prior.largest:
            break
        if not ended["ep_change"] <= ep.TOLERANCE:
            break  # unsettled sites say nothing about Σ_1
        evidence = Split.of(join(fixed, Rows.of(data, sites)).folded(), varying, centre)
        found = maximise(evidence, prior, root, tick, effort.precision)
        root = found.root
        converged = found.gain < effort.settled and found.converged
        past = [*past[-2:], root @ root.T]
        if len(past) == 3 and not converged:
            root = _ahead(*past)
            past = [root @ root.T]
    assert sites is not None
    return Found(root, family, sites, converged)


def _saying(say: Report, state: str) -> Callable[[], None]:
    return lambda: say(state)


def _typical_score(family: RewardFamily, data: Observations, otherwise: float) -> float:
    """The one score that fits all the rewards best, drawn a little towards zero."""
    if not len(data.rewards):
        return otherwise
    pooled = data._replace(contexts=np.ones((len(data.rewards), 1)))
    return float(mle.maximise(likelihood_of(family), pooled, SHARED**-2, np.zeros(1))[0][0])


def _ahead(
    first: Float[Array, "q q"], second: Float[Array, "q q"], third: Float[Array, "q q"]
) -> Float[Array, "q q"]:
    """A root of where these Σ_1 are heading, if their steps shrink steadily: Aitken's method."""
    before = second - first
    step = third - second
    rate = np.vdot(before, step) / max(np.vdot(before, before), 1e-300)
    rate = min(rate, 0.9) if 0.3 < rate < 1 else 0.0
    values, vectors = np.linalg.eigh(third + step * rate / (1 - rate))
    least = np.linalg.eigvalsh(third).min(initial=np.inf) / 4  # so that it stays off the boundary
    return vectors * np.sqrt(values.clip(max(least, 0.0)))
