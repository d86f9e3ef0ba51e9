"""The scales and dispersions that fit some evidence best, under a hyperprior.

The two take turns: the scales go to the peak of the marginal likelihood, and the dispersions to
what the residuals then show. Under other rewards than Gaussian ones, so does EP.

One action that differs among many that are alike hardly moves that peak, and would be predicted as
one of them. So Σ_1 is at last widened until no action's own rewards contradict it.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pp_dts.errors import OVERFLOW, InputError
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal, square
from pp_dts.inference.rewards import ep, mle
from pp_dts.inference.rewards.gaussian import gaussian_sites
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning import contradiction, standard
from pp_dts.learning.dispersion import Dispersions, estimate
from pp_dts.learning.held import Held, Totals
from pp_dts.learning.hyperprior import SHARED, Hyperprior, WeakPrior
from pp_dts.learning.marginal import FARTHEST, LEAST_NOISE, Noise, Split, maximise
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float, Resized
from pp_dts.model.covariances import lower_root
from pp_dts.model.history import Observations, join
from pp_dts.model.learned import Learned
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rates import split_in_turn, split_rates
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian
from pp_dts.progress import Report

BEYOND_CHANCE = 16.0  # of a contradiction, over the 2 log n that the worst of n rows has by chance
ALLOWED = 9.0  # what is left of it once Σ_1 has been widened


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


def posterior_mode(
    learned: Learned,
    family: RewardFamily,
    held: Held,
    dispersions: Dispersions,
    sites: Sites | None,
    tally: Tally,
    effort: Effort,
    say: Report,
) -> tuple[Learned, Found]:
    """Go on from `learned`, the `dispersions` and any `sites`. The `tally` is of all rewards."""
    gaussian = is_gaussian(family)
    offset = tally.mean if gaussian else _typical_score(family, held.data, learned.offset)
    offset *= bool(learned.constant.any())
    squares = tally.squares + tally.weight * (tally.mean - offset) ** 2
    varied = tally._replace(squares=squares).varied
    unit = 1.0
    if gaussian:
        unit = (squares / tally.weight if varied else dispersions.common) ** 0.5
    learned = dataclasses.replace(learned, offset=offset, unit=unit, weight=tally.weight)

    # Correlations among q effects take more than q actions, and a reward for each pair.
    tried = len(np.unique(np.append(held.data.actions, held.fixed.actions)))
    own = standard.coordinates(learned, learned.varies)
    prior = standard.weak_prior(learned, min(tried, tally.weight**0.5) > len(own.names))
    family = Gaussian(1.0) if gaussian else family
    centre = standard.typical_centre(learned)
    problem = Problem(family, held, unit * own.basis, centre, prior, disperses=True).where_seen()

    found = Found(prior.pack(standard.scales_of(learned)), dispersions, sites)
    if not gaussian:
        found = by_ep(problem, found, effort, say)
    elif varied:  # rewards that are all the same say nothing of any scale
        found = with_noise(problem, found, unit, effort, say)
    found = _uncontradicted(problem, prior, found, effort, say)
    learned = dataclasses.replace(
        standard.with_scales(learned, prior.unpack(found.numbers)),
        dispersion=1.0 if gaussian else found.dispersions.common,
        kurtosis=found.dispersions.kurtosis,
    )
    return learned, found


def with_noise(problem: Problem, found: Found, unit: float, effort: Effort, say: Report) -> Found:
    """For Gaussian rewards, whose σ is about a `unit` at most."""
    tick = _saying(say, "searching")
    held = problem.held
    for _ in range(effort.rounds):
        old = found.dispersions
        if old.alike:  # then σ is one more scale
            rows, squares = _gaussian_rows(held, old.all(unit**2))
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
            rows = _gaussian_rows(held, old)[0]
            evidence = Split.of(rows, problem.varying, problem.centre)
            peak = maximise(evidence, problem.prior, found.numbers, tick, effort.precision)
        found = Found(peak.numbers, old, None, peak.converged)
        new = problem.dispersions(found, rows)
        if new.is_near(old) or (new.alike and old.alike):
            return found._replace(dispersions=old._replace(kurtosis=new.kurtosis))
        found = Found(peak.numbers, new)
    return found


def _gaussian_rows(held: Held, dispersions: Dispersions) -> tuple[Rows, float]:
    """All the evidence, folded, and the sum of squares that this leaves out."""
    data, fixed = dispersions.applied(held)
    sites = gaussian_sites(data.rewards, data.weights, 1.0)
    rows, squares = join(fixed, Rows.of(data, sites)).fold()
    return rows, squares.sum()


def by_ep(problem: Problem, found: Found, effort: Effort, say: Report) -> Found:
    """For other rewards. EP's evidence at a fixed point has the slope that fixed sites give."""
    family = problem.family
    prior = problem.prior
    past: list[Float[Array, P]] = []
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


def _uncontradicted(
    problem: Problem, prior: WeakPrior, found: Found, effort: Effort, say: Report
) -> Found:
    """With a multiple of the typical Σ_1 added, if some action's rewards call for that."""
    family = problem.family
    dispersions = found.dispersions
    held = problem.held
    if is_gaussian(family):
        rows = _gaussian_rows(held, dispersions)[0]
    else:
        assert found.sites is not None
        data, fixed = dispersions.applied(held)
        rows = join(fixed, Rows.of(split_in_turn(family, data)[0], found.sites)).folded()
    # A folded row is a context too, times the root of its action's weight.
    totals = held.totals.plus(Totals.none())
    weights = totals.weights[totals.actions.searchsorted(held.fixed.actions)].clip(1e-300)
    contexts = np.vstack([held.data.contexts, held.fixed.raised(1 / weights).values[:, :-2]])
    actions = np.append(held.data.actions, held.fixed.actions)
    tails = (dispersions.kurtosis - 3) / dispersions.own[actions]

    def contradictions(numbers: Float[Array, "P"]) -> Float[Array, "_"]:
        root, centre = problem.roots(numbers)
        scores, evidence = posterior_scores(rows, root, contexts, actions)
        mean = centre.given(evidence).mean
        return contradiction.of_effects(family, contexts, scores, mean, root, tails)

    worst = contradictions(found.numbers) > BEYOND_CHANCE + 2 * np.log(max(len(actions), 1))
    if not worst.any():
        return found
    scales = prior.unpack(found.numbers)
    least = (np.linalg.norm(scales.root, axis=1) / prior.typical).min()
    for multiple in least * 2.0 ** np.arange(30):
        root = lower_root(np.hstack([scales.root, multiple * np.diag(prior.typical)]))
        found = found._replace(numbers=prior.pack(scales._replace(root=root)))
        if contradictions(found.numbers)[worst].max() <= ALLOWED:
            break
    if is_gaussian(family):
        return found._replace(dispersions=problem.dispersions(found, rows))
    return by_ep(problem, found, effort._replace(rounds=0), say)


def _saying(say: Report, state: str) -> Callable[[], None]:
    return lambda: say(state)


def _typical_score(family: RewardFamily, data: Observations, otherwise: float) -> float:
    """The one score that fits all the rewards best, drawn a little towards zero."""
    if not len(data.rewards):
        return otherwise
    pooled = split_rates(family, data._replace(contexts=np.ones((len(data.rewards), 1))))
    return float(mle.maximise(likelihood_of(family), pooled, SHARED**-2, np.zeros(1))[0][0])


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
