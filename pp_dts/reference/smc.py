"""Independent runs of sequential Monte Carlo, repeated with more effort until they agree."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory, positive_number, real_array, whole_number
from pp_dts.model.model import Model
from pp_dts.model.tracing import float64, padded
from pp_dts.progress import Report
from pp_dts.reference.anneal import Plan, Step, TemperedSmc, backwards, forwards
from pp_dts.reference.collapse import Collapsed, Completion
from pp_dts.reference.diagnostics import LEAST_ESS, MAX_R_HAT, agreement
from pp_dts.reference.moves import State
from pp_dts.reference.parallel import run_all
from pp_dts.reference.population import Population, population_of
from pp_dts.reference.posterior import Reference
from pp_dts.reference.proof import completed, evenly

MAX_EVIDENCE_SE = 0.2
LEAST_DRAWS = 1024  # from each run
MOVES = 4  # at most, between a run's sets of draws
WATCHED = 100  # coordinates of u, of the busiest actions, on which the runs must agree too
GROWTH = (2.0, 7.0)  # of the effort, from one attempt to the next
NEAR = 2.0  # times too few effective draws, which earns a third attempt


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


class SmcPosterior(Reference):
    """A `Reference` from sequential Monte Carlo, with `log_evidence`. Each run is a chain."""

    method = "smc"
    _remedy = "Try Smc(effort=10)."
    log_evidence: float
    log_evidence_se: float
    _problem: Collapsed
    _schedules: list[list[Step]]
    _estimates: Float[Array, "runs"]  # each run's log evidence
    _particles: int
    _last: list[State]  # each sampler's particles at the end

    def population(self, seed: int = 0) -> Population:
        """Each run's last particles, equally weighted, with the θ of every tried action."""
        rng = np.random.default_rng(seed)
        return population_of(State.joined(self._last), self._shape[0], self._completion, rng)

    @float64
    def evidence_bounds(self, psi: Any, theta: Any, seed: int = 0) -> tuple[float, float]:
        """A lower and an upper bound on the log evidence of a simulated history.

        The parameters that generated it, `psi` (L, d) and `theta` (K, d), are one exact posterior
        draw. A run from the prior errs low on average, and a run from that draw back to the prior
        errs high (Grosse, Ghahramani and Adams, 2015). Each bound is the mean over runs, moved
        outwards by three of its standard errors. A wide gap shows a mode that all runs missed.
        """
        point = self._state_at(real_array(psi, "psi"), real_array(theta, "theta"))
        noise, own = (np.repeat(x[:, None], self._particles, axis=1) for x in point)
        whole_number(seed, "seed", least=0)

        def run(index: int, report: Report) -> float:
            rng = np.random.default_rng([seed, 10, index])
            return backwards(self._schedules[index], noise, own, rng, report)

        back = np.array(run_all(run, len(self._schedules), "SMC backwards: run"))
        upper = back.mean() + 3 * stats.sem(back) + self._problem.constant
        return float(self._estimates.mean() - 3 * self.log_evidence_se), float(upper)

    def _state_at(self, psi: Array, theta: Array) -> tuple[Float[Array, "L d"], Float[Array, "u"]]:
        """The e and u that give these parameters, whose shapes are checked here."""
        prior = self.model.prior
        to = self._completion
        shapes = (prior.levels, prior.dim), (len(self.model.actions), prior.dim)
        if (psi.shape, theta.shape) != shapes:
            raise InputError(
                f"psi and theta must have the shapes {shapes[0]} and {shapes[1]}, "
                f"not {psi.shape} and {theta.shape}."
            )
        rng = np.random.default_rng(0)
        roots = prior.roots[1:]
        centre, *means = (np.asarray(f(at)) for f, at in zip(prior.links, psi, strict=True))
        own = to.own(theta[to.tried, None], centre[None])[:, 0]
        own = np.append(own, rng.standard_normal(self._problem.own_size - len(own)))
        # What a singular root hides has its prior.
        free = rng.standard_normal((*psi.shape, 1))
        moved = psi - np.array([*means, 0 * centre])
        return (free + np.linalg.pinv(roots) @ (moved[..., None] - roots @ free))[..., 0], own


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
    plan = Plan(settings.runs, 1, particles, LEAST_DRAWS, settings.effort, MOVES)
    for attempt in range(1, (settings.attempts or 3) + 1):
        name = f"SMC, attempt {attempt}: run"
        posterior = run_plan(model, data, problem, to, plan, [seed, 9, attempt], name)
        error = posterior.log_evidence_se
        short = max(_shortfall(posterior), (error / MAX_EVIDENCE_SE) ** 2)
        if short <= 1 or (settings.attempts is None and attempt > 1 and short > NEAR):
            break
        plan = plan._replace(effort=plan.effort * np.clip(1.5 * short, *GROWTH))

    if not error <= MAX_EVIDENCE_SE:
        fault = f"the log evidence has a standard error of {error:.2f}, above {MAX_EVIDENCE_SE}"
        posterior.faults.append(fault)
    return posterior


def _shortfall(posterior: SmcPosterior) -> float:
    """How many times too few effective draws the runs hold to have converged."""
    found = posterior.diagnostics
    return max(
        (found["r_hat"] ** 2 - 1) / (MAX_R_HAT**2 - 1),
        LEAST_ESS / max(min(found["ess_bulk"], found["ess_tail"]), 1.0),
    )


def run_plan(
    model: Model,
    data: Observations,
    problem: Collapsed,
    to: Completion,
    plan: Plan,
    seeds: list[int],
    name: str,
    least_ess: int = LEAST_ESS,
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
    values: np.ndarray = np.empty((plan.batches, count, sweeps, shared + seen))

    def run(index: int, report: Report) -> TemperedSmc:
        rng = np.random.default_rng([*seeds, index])
        batches = forwards(problem, plan, rng, report)
        for sweep, sampler in enumerate(itertools.islice(batches, sweeps)):
            _, own, psi, centre, _ = sampler.state
            values[index, :, sweep] = np.hstack([*psi, centre, own[:seen].T])
        return sampler

    batches = run_all(run, plan.batches, name)
    # Relatives stay neighbours, so that dependence shows as autocorrelation.
    values = values.reshape(plan.batches * plan.runs, plan.particles * sweeps, -1)
    busiest = np.argsort(-np.repeat(np.unique_counts(data.actions).counts, to.seen[:-1]))[:WATCHED]
    first = 0 if latents else shared - model.prior.dim
    found = agreement(values[..., np.append(np.arange(first, shared), shared + busiest)])

    few = batches[0].state.take(evenly(count))
    points = completed(model, to, few, few.log_density(batches[0].powers))
    why = f"SMC with {len(values)} runs of {plan.particles} particles"
    why += f" and {len(batches[0].schedule) - 1} temperatures"
    posterior = SmcPosterior(model, data, values, to, found, points, why, least_ess)
    estimates = np.concatenate([sampler.log_ratios for sampler in batches]) + problem.constant
    posterior.log_evidence = float(special.logsumexp(estimates) - np.log(len(estimates)))
    posterior.log_evidence_se = float(estimates.std(ddof=1) / len(estimates) ** 0.5)
    posterior._problem = problem
    posterior._schedules = [sampler.schedule for sampler in batches]
    posterior._estimates = estimates
    posterior._particles = plan.particles
    posterior._last = [sampler.state for sampler in batches]
    return posterior
