"""The last resort of refinement: the reference's tempered kernels, which need the links' gradients.

This costs less than the reference, since it needs less precision and none in the log evidence. The
draws stay in independent runs, whose agreement shows what they are worth.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.recursion import Evidence
from pp_dts.inference.solution import Solution
from pp_dts.inference.solver import Solver
from pp_dts.model.axes import Array, Float
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations, join
from pp_dts.model.model import Model, one_group
from pp_dts.model.observing import log_normaliser
from pp_dts.model.prior import action_root, differentiable
from pp_dts.model.tracing import float64, padded, refuse_after_fork
from pp_dts.montecarlo.draws import Draws
from pp_dts.montecarlo.effects import Effects, directions_of
from pp_dts.montecarlo.retry import GROWTH, until_precise
from pp_dts.reference.anneal import Plan
from pp_dts.reference.choose import stand_ins
from pp_dts.reference.collapse import collapse
from pp_dts.reference.population import Population
from pp_dts.reference.proof import gap_faults
from pp_dts.reference.rejuvenate import rejuvenate, retemper
from pp_dts.reference.smc import SmcPosterior, run_plan, usual_particles

RUNS = 8
FEWEST = 64  # particles in a run; fewer keep too few ancestors


@float64
def from_prior(solver: Solver, fast: Solution, precision: float, rng: np.random.Generator) -> Draws:
    """The reference's SMC, with the fast fit's sites to choose its coordinates.

    An eighth of its particles travel from the prior, and are moved on until they have given enough
    draws. Each later attempt has more particles and more temperatures.
    """
    refuse_after_fork()
    if not differentiable(fast.model.prior):
        raise InputError("It needs the links' gradients, which JAX cannot take.")
    model, data = _of_tried(fast)
    problem, to = collapse(model, data, stand_ins(model, data, lambda: _sites(fast)))

    def attempt(effort: float) -> tuple[Draws, float]:
        particles = int(max(usual_particles(problem) // 8, FEWEST) * effort**0.5)
        each = min(_each(precision), 4 * particles)  # more sets of draws from a run add little
        plan = Plan(2, RUNS // 2, particles, each, effort**0.5, moves=13)
        seeds = [int(rng.integers(2**63))]
        name = "Refining the posterior by moves: batch"
        found = run_plan(model, data, problem, to, plan, seeds, name, latents=False)
        faults = gap_faults(found.diagnostics["program_gap"])
        if faults:
            raise InputError(f"Its moves are not to be trusted: {faults[0]}.")
        draws = _of_smc(solver, fast, found, RUNS * max(_each(precision), particles))
        return draws, draws.ess()

    def shortfall(found: tuple[Draws, float]) -> float:
        return min(precision / found[1], GROWTH[1])  # runs that disagree cannot say by how much

    # Draws for choices soon meet new data, so their precision is not worth the long third attempt.
    return until_precise(attempt, shortfall, 3, most_effort=precision / 10)[0]


def onwards(
    fast: Solution, earlier: Draws, weighed: Draws, precision: float, rng: np.random.Generator
) -> Draws:
    """Resample and move draws that moves made `earlier`, and that new rows have since `weighed`.

    Gaussian evidence is instead taken in tempered steps, however sharp it is.
    """
    copies = math.ceil(RUNS * _each(precision) / len(earlier.centres))
    places = np.arange(len(earlier.centres)).repeat(copies)
    if earlier.effects is None:
        draws = earlier.at(places)
        population = Population(draws.paths(), draws.centres, None, draws.log_weights, RUNS)
        old = Evidence.of(
            np.pad(draws.evidence, [(0, draws.centres.shape[1] - len(draws.evidence)), (0, 0)])
        )
        moved = retemper(fast.model.prior, old, fast.summed.evidence, population, rng)
    else:
        draws = weighed.at(places)
        theta = np.stack([_theta(fast, draws, action, rng) for action in fast.tried], axis=1)
        population = Population(draws.paths(), draws.centres, theta, draws.log_weights, RUNS)
        moved = rejuvenate(*_of_tried(fast), population, rng, sites=_sites(fast))
    return _as_draws(fast, moved, None if moved.theta is None else moved.theta.swapaxes(0, 1))


def _of_smc(solver: Solver, fast: Solution, found: SmcPosterior, most: int) -> Draws:
    """At most so many of the draws of SMC, whose mean weight is its estimate of the evidence."""

    def each_theta() -> Iterator[Float[Array, "N d"]]:
        for first in range(0, len(fast.tried), 64):  # since all at once may not fit in memory
            some = found.chains(range(first, min(first + 64, len(fast.tried))), most)
            yield from np.concatenate(some["theta"].to_numpy()).swapaxes(0, 1)

    data = fast.gathered.data
    constant = fast.below_centre() if solver.rewards.exact else log_normaliser(fast.model, data)
    latents = found.chains([0], most)
    psi, centres = (np.concatenate(latents[name].to_numpy()) for name in ("psi", "centre"))
    log_weights = np.full(len(centres), found.log_evidence - constant)
    population = Population(psi, centres, None, log_weights, RUNS)
    draws = _as_draws(fast, population, None if solver.rewards.exact else each_theta())
    return draws._replace(log_mean_error=found.log_evidence_se)


def _each(precision: float) -> int:
    """How many draws to keep from each run."""
    return padded(int(6 * precision) // RUNS)


def _of_tried(fast: Solution) -> tuple[Model, Observations]:
    """The model and the observations of the tried actions alone, numbered from 0."""
    data = fast.gathered.data
    slots = np.searchsorted(fast.tried, data.actions)
    return one_group(fast.model, max(len(fast.tried), 1)), data._replace(actions=slots)


def _sites(fast: Solution) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
    sites = fast.gathered.sites
    assert sites is not None
    return sites.scales, sites.targets


def _theta(
    fast: Solution, draws: Draws, action: int, rng: np.random.Generator
) -> Float[Array, "N d"]:
    seen, unseen = draws.theta(action, action_root(fast.model.prior))
    return seen + rng.standard_normal((len(seen), unseen.shape[1])) @ unseen.T


def _as_draws(
    fast: Solution, population: Population, theta: Iterable[Float[Array, "N d"]] | None
) -> Draws:
    """The reference's particles, and any θ of each tried action, with a family for each run."""
    psi, centres, _, log_weights, _ = population
    data = fast.gathered.data
    evidence = fast.summed.evidence
    draws = Draws(
        psi, centres, log_weights, population.run, evidence.table, refined=True, moved=True
    )
    if theta is None:
        return draws._replace(log_factors=log_weights - evidence.log_likelihood(centres))

    root = action_root(fast.model.prior)
    whitening = np.linalg.pinv(root)
    effects = [Effects.none(root.shape[1], len(centres))]
    for own, (action, rows) in zip(theta, rows_by(data.actions), strict=True):
        directions = directions_of(data.contexts[rows] @ root)
        values = directions @ whitening @ (own - centres).T
        effects.append(Effects(np.full(len(directions), action), directions, values))
    return draws._replace(
        evidence=evidence.table[:0], effects=join(*effects), observed=len(data.rewards)
    )
