"""Independent runs of sequential Monte Carlo, repeated with more effort until they agree."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory, positive_number, real_array, whole_number
from pp_dts.model.model import Model
from pp_dts.model.tracing import float64, padded
from pp_dts.montecarlo.retry import GROWTH, until_precise
from pp_dts.reference.anneal import MOVES, Plan, TemperedSmc, backwards, forwards
from pp_dts.reference.collapse import Collapsed, Completion
from pp_dts.reference.diagnostics import LEAST_DRAWS, agreement
from pp_dts.reference.moves import State
from pp_dts.reference.parallel import Progress, run_all
from pp_dts.reference.population import Population, coordinates_of
from pp_dts.reference.posterior import Chains, Reference

MAX_EVIDENCE_SE = 0.2
WATCHED = 100  # coordinates of u, of the busiest actions, on which the runs must agree too


@dataclass(frozen=True, kw_only=True)
class Smc:
    """Settings of tempered sequential Monte Carlo; the method "smc" is `Smc()`.

    Args:
        particles: in each run. By default from 256, for large problems, to 2048.
        runs: independent ones, which must agree on the moments and on the evidence.
        effort: multiplies the number of temperatures, and so the time.
        attempts: before giving up. Each later one has two to seven times the effort. By default
            two, and a third if the second had at least half of the precision needed.
    """

    particles: int | None = None
    runs: int = 8
    effort: float = 1.0
    attempts: int | None = None

    def __post_init__(self) -> None:
        whole_number(32 if self.particles is None else self.particles, "particles", least=32)
        whole_number(self.runs, "runs", least=2)
        whole_number(1 if self.attempts is None else self.attempts, "attempts")
        positive_number(self.effort, "effort")


class Runs(NamedTuple):
    """Independent runs on a collapsed model, whether they were tempered or took one step."""

    problem: Collapsed
    chains: Chains  # a run's draws are a chain, in which relatives are neighbours
    last: list[State]  # each batch's particles at the end
    log_ratios: Float[Array, "runs"]  # each run's log evidence, less the problem's constant
    # For each batch, such an estimate from (e, u, rng, progress), given an exact posterior draw.
    backwards: list[Callable[..., float]]


class SmcPosterior(Reference):
    """A `Reference` from sequential Monte Carlo, with `log_evidence`. Each run is a chain."""

    method = "smc"
    remedy = "Try Smc(effort=10)."
    log_evidence: float
    log_evidence_se: float

    def __init__(
        self,
        model: Model,
        data: Observations,
        to: Completion,
        runs: Runs,
        why: str,
        latents: bool = True,
    ) -> None:
        """The runs must agree on what θ depends on and, with `latents`, on ψ too."""
        shared = (model.prior.levels + 1) * model.prior.dim
        first = 0 if latents else shared - model.prior.dim
        rows = np.repeat(np.unique_counts(data.actions).counts, to.seen[:-1])
        watched = np.append(np.arange(first, shared), shared + np.argsort(-rows)[:WATCHED])
        self._agreement = agreement(runs.chains.values[..., watched])
        super().__init__(model, data, runs.chains, to, self._agreement, why)
        self._runs = runs
        estimates = runs.log_ratios + runs.problem.constant
        self.log_evidence = float(special.logsumexp(estimates) - np.log(len(estimates)))
        self.log_evidence_se = float(estimates.std(ddof=1) / len(estimates) ** 0.5)

    def shortfall(self) -> float:
        """How many times too few effective draws it has, for its moments or its log evidence."""
        of_evidence = (self.log_evidence_se / MAX_EVIDENCE_SE) ** 2
        return float(np.max([self._agreement.shortfall(), of_evidence]))

    @float64
    def evidence_bounds(self, psi: Any, theta: Any, seed: int = 0) -> tuple[float, float]:
        """A lower and an upper bound on the log evidence of a simulated history.

        The parameters that generated it, `psi` (L, d) and `theta` (K, d), are one exact posterior
        draw. A run from the prior errs low on average, and a run from that draw back to the prior
        errs high (Grosse, Ghahramani and Adams, 2015). Each bound is the mean over runs, moved
        outwards by three of its standard errors. A wide gap shows a mode that all runs missed.

        Such a mode shows only if those parameters lie in it, which happens as often as its
        posterior mass says.
        """
        runs = self._runs
        point = self._coordinates(real_array(psi, "psi"), real_array(theta, "theta"))
        noise, own = (np.repeat(x, len(runs.last[0].centre), axis=1) for x in point)
        whole_number(seed, "seed", least=0)

        def run(index: int, progress: Progress) -> float:
            rng = np.random.default_rng([seed, 10, index])
            return runs.backwards[index](noise, own, rng, progress)

        back = np.array(run_all(run, len(runs.backwards), "SMC backwards: run"))
        lower = runs.log_ratios.mean() - 3 * self.log_evidence_se
        upper = back.mean() + 3 * stats.sem(back)
        return float(lower + runs.problem.constant), float(upper + runs.problem.constant)

    def _coordinates(
        self, psi: Array, theta: Array
    ) -> tuple[Float[Array, "L 1 d"], Float[Array, "u 1"]]:
        """The e and u that give these parameters, whose shapes are checked here."""
        prior = self.model.prior
        to = self._completion
        shapes = (prior.levels, prior.dim), (len(self.model.actions), prior.dim)
        if (psi.shape, theta.shape) != shapes:
            raise InputError(
                f"psi and theta must have the shapes {shapes[0]} and {shapes[1]}, "
                f"not {psi.shape} and {theta.shape}."
            )
        centre = np.asarray(prior.links[0](psi[0]), float)
        one = Population(psi[None], centre[None], theta[None, to.tried], np.zeros(1), 1)
        own_size = self._runs.problem.own_size
        return coordinates_of(one, prior, to, own_size, np.random.default_rng(0))


def held_to_evidence(posterior: SmcPosterior) -> SmcPosterior:
    """The same posterior, with one more fault if its log evidence is not precise."""
    error = posterior.log_evidence_se
    if not error <= MAX_EVIDENCE_SE:
        fault = f"the log evidence has a standard error of {error:.2f}, above {MAX_EVIDENCE_SE}"
        posterior.faults.append(fault)
    return posterior


def usual_particles(problem: Collapsed) -> int:
    """The default number of particles in a run: from 256, for a large problem, to 2048."""
    rows = 0 if problem.remainder is None else np.count_nonzero(problem.remainder.powers)
    size = problem.prior.levels * problem.prior.dim + int(rows) // 8
    return int(np.clip(2**15 // padded(size), 256, 2048))


def run_smc(
    model: Model, data: Observations, problem: Collapsed, to: Completion, settings: Smc, seed: int
) -> SmcPosterior:
    """The first attempt that converges, or else the last."""
    particles = settings.particles or usual_particles(problem)
    number = 0

    def attempt(effort: float) -> SmcPosterior:
        nonlocal number
        number += 1
        plan = Plan(settings.runs, 1, particles, LEAST_DRAWS, settings.effort * effort, MOVES)
        name = f"SMC, attempt {number}: run"
        return run_plan(model, data, problem, to, plan, [seed, 9, number], name)

    def shortfall(posterior: SmcPosterior) -> float:
        """By default, only a miss that the least growth would make up earns a third attempt."""
        short = posterior.shortfall()
        far = settings.attempts is None and number > 1 and short > GROWTH[0]
        return math.nan if far else short

    return held_to_evidence(until_precise(attempt, shortfall, settings.attempts or 3))


def run_plan(
    model: Model,
    data: Observations,
    problem: Collapsed,
    to: Completion,
    plan: Plan,
    seeds: list[int],
    name: str,
    latents: bool = True,
) -> SmcPosterior:
    """One attempt: its runs pooled, and judged by how well they agree.

    They must agree on what θ depends on and, with `latents`, on ψ too.
    """
    shared = (model.prior.levels + 1) * model.prior.dim
    seen = int(to.seen.sum())
    rows = 0 if problem.remainder is None else len(problem.remainder.powers)
    sweeps = -(-plan.draws // plan.particles)
    count = plan.runs * plan.particles
    floats = count * max(rows, plan.batches * sweeps * (shared + seen))
    check_memory(floats, "The particles", "Use fewer rows or, with Smc, fewer particles or runs")
    values = np.empty((plan.batches, count, sweeps, shared + seen))
    log_density = np.empty(values.shape[:-1])

    def run(index: int, progress: Progress) -> TemperedSmc:
        samplers = forwards(problem, plan, np.random.default_rng([*seeds, index]), progress)
        for sweep, sampler in enumerate(itertools.islice(samplers, sweeps)):
            flat = sampler.state.flattened(model.prior, seen, sampler.powers)
            values[index, :, sweep], log_density[index, :, sweep] = flat
        return sampler

    batches = run_all(run, plan.batches, name)
    shape = plan.batches * plan.runs, plan.particles * sweeps
    runs = Runs(
        problem,
        Chains(values.reshape(*shape, -1), log_density.reshape(shape)),
        last=[sampler.state for sampler in batches],
        log_ratios=np.concatenate([sampler.log_ratios for sampler in batches]),
        backwards=[functools.partial(backwards, sampler.schedule) for sampler in batches],
    )
    why = f"SMC with {shape[0]} runs of {plan.particles} particles"
    why += f" and {len(batches[0].schedule) - 1} temperatures"
    return SmcPosterior(model, data, to, runs, why, latents)
