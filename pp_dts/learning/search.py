"""The scales and dispersions that fit some evidence best, under a hyperprior.

The two take turns: the scales go to the peak of the marginal likelihood, and the dispersions to
what the residuals then show. Under other rewards than Gaussian ones, so does EP.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pp_dts.errors import OVERFLOW, InputError
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal, square
from pp_dts.inference.rewards import ep
from pp_dts.inference.rewards.gaussian import gaussian_sites
from pp_dts.learning.dispersion import Dispersions, estimate
from pp_dts.learning.held import Held
from pp_dts.learning.hyperprior import Hyperprior
from pp_dts.learning.marginal import FARTHEST, LEAST_NOISE, Noise, Split, maximise
from pp_dts.model.axes import Array, Float, Resized
from pp_dts.model.history import join
from pp_dts.model.rates import split_in_turn
from pp_dts.model.rewards import RewardFamily
from pp_dts.progress import Report


class Effort(NamedTuple):
    """How closely to search."""

    rounds: int  # of EP and maximisation in turn, at most
    settled: float  # the least gain in -2 log posterior for which another is made
    precision: float  # of each maximisation
    tolerance: float = ep.TOLERANCE  # of each run of EP


class Found(NamedTuple):
    """Where a search stands."""

    numbers: Float[Array, "P"]  # which the hyperprior unpacks
    dispersions: Dispersions
    sites: Sites | None = None  # EP's, of the observations as `split_in_turn` has them
    converged: bool = False


class Problem(NamedTuple):
    """The two-level model but for its scales, and what is known. A Gaussian has σ = 1."""

    family: RewardFamily
    held: Held
    varying: Float[Array, "d q"]  # the directions in which actions differ
    centre: Normal  # its prior, at the typical scales
    prior: Hyperprior
    disperses: bool = False  # whether dispersions are learned

    def roots(self, numbers: Float[Array, "P"]) -> tuple[Float[Array, "d _"], Normal]:
        """The root of Σ_1, and the centre's prior."""
        root, shared = self.prior.unpack(numbers)
        own = self.varying @ root
        own = own[:, own.any(0)] if own.any() else np.zeros((len(own), 1))
        return own, Normal(self.centre.mean, square(self.centre.root * shared))

    def dispersions(self, found: Found, rows: Rows) -> Dispersions:
        """Those that the residuals show, given the evidence `rows` under the ones `found`."""
        if not self.disperses:
            return found.dispersions
        posterior = rows, *self.roots(found.numbers)
        return estimate(self.family, self.held, found.dispersions, posterior)

    def where_seen(self) -> "Resized[Problem]":
        """Without the features that are 0 in every row, such as levels that have not yet come."""
        data = self.held.data
        fixed = self.held.fixed
        seen = data.contexts.any(0) | fixed.values[:, :-2].any(0)
        if seen.all() or not seen.any():
            return self
        data = data._replace(contexts=data.contexts[:, seen])
        fixed = fixed._replace(values=fixed.values[:, np.append(seen, [True, True])])
        centre = Normal(self.centre.mean[seen], self.centre.root[seen])
        held = self.held._replace(data=data, fixed=fixed)
        return self._replace(held=held, varying=self.varying[seen], centre=centre)


def with_noise(problem: Problem, found: Found, unit: float, effort: Effort, say: Report) -> Found:
    """For Gaussian rewards, whose σ is about a `unit` at most."""
    tick = _saying(say, "searching")
    held = problem.held
    for _ in range(effort.rounds):
        old = found.dispersions
        if old.alike:  # then σ is one more scale
            rows, squares = gaussian_rows(held, old.all(unit**2))
            count = held.counts.sum() + held.totals.counts.sum()
            noise = Noise(count, squares + held.totals.squares.sum() / unit**2)
            evidence = Split.of(rows, problem.varying, problem.centre)
            search = functools.partial(maximise, evidence, problem.prior, found.numbers, tick)
            sigma = float(np.clip(old.common**0.5 / unit, 0.03, 1.0))
            peak = search(effort.precision, noise, sigma)
            if peak.sigma < 10 * LEAST_NOISE:  # none so far, so suppose one reward was a unit off
                peak = search(effort.precision, noise._replace(within=1.0), sigma)
                return Found(peak.numbers, old.all((unit * peak.sigma) ** 2))
            old = old.all((unit * peak.sigma) ** 2)
            rows = rows._replace(values=rows.values / peak.sigma)
        else:
            rows = gaussian_rows(held, old)[0]
            evidence = Split.of(rows, problem.varying, problem.centre)
            peak = maximise(evidence, problem.prior, found.numbers, tick, effort.precision)
        found = Found(peak.numbers, old, None, peak.converged)
        new = problem.dispersions(found, rows)
        if new.is_near(old) or (new.alike and old.alike):
            return found._replace(dispersions=old._replace(kurtosis=new.kurtosis))
        found = Found(peak.numbers, new)
    return found


def gaussian_rows(held: Held, dispersions: Dispersions) -> tuple[Rows, float]:
    """All the evidence, folded, and the sum of squares that this leaves out."""
    data, fixed = dispersions.applied(held)
    sites = gaussian_sites(data.rewards, data.weights, 1.0)
    rows, squares = join(fixed, Rows.of(data, sites)).fold()
    return rows, squares.sum()


def by_ep(problem: Problem, found: Found, effort: Effort, say: Report) -> Found:
    """For other rewards. EP's evidence at a fixed point has the slope that fixed sites give."""
    family = problem.family
    prior = problem.prior
    past: list[Float[Array, _]] = []
    for number in range(1, effort.rounds + 2):
        tick = _saying(say, f"round {number}")
        unsplit, fixed = found.dispersions.applied(problem.held)
        data = split_in_turn(family, unsplit)[0]
        own, centre = problem.roots(found.numbers)
        given = family, data, fixed, own, centre
        sites, ended = ep.refit(*given, 200, found.sites, tick, effort.tolerance)
        if not np.isfinite(sites).all():
            raise InputError(f"No prior can be learned: {OVERFLOW}")
        found = found._replace(sites=sites)
        diverged = np.linalg.norm(prior.unpack(found.numbers).root) > prior.largest
        if found.converged or number > effort.rounds or diverged:
            break
        if not ended["ep_change"] <= effort.tolerance:
            break  # unsettled sites say nothing about the scales

        rows = join(fixed, Rows.of(data, sites)).folded()
        evidence = Split.of(rows, problem.varying, problem.centre)
        peak = maximise(evidence, prior, found.numbers, tick, effort.precision)
        old = found.dispersions
        new = problem.dispersions(found._replace(numbers=peak.numbers), rows)
        converged = peak.converged and peak.gain < effort.settled and new.is_near(old)
        past = [*past[-2:], peak.numbers]
        if len(past) == 3 and not converged:
            past = [_ahead(*past)]
        sites = sites.raised((old.own / new.own)[data.actions])
        found = Found(past[-1], new, sites, converged)
    return found


def _saying(say: Report, state: str) -> Callable[[], None]:
    return lambda: say(state)


def _ahead(
    first: Float[Array, "P"], second: Float[Array, "P"], third: Float[Array, "P"]
) -> Float[Array, "P"]:
    """Where these numbers are heading, if their steps shrink steadily: Aitken's method."""
    before = second - first
    step = third - second
    rate = before @ step / max(before @ before, 1e-300)
    rate = min(rate, 0.9) if 0.3 < rate < 1 else 0.0
    leap = step * rate / (1 - rate)
    return (third + leap / max(np.abs(leap).max(initial=0), 1.0)).clip(-FARTHEST, FARTHEST)
