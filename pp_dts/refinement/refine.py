"""Where a fast posterior has a doubt, go on by Monte Carlo on the true model.

Where more weighted draws of the same kind will do, `reweigh` makes them. Otherwise, whatever the
doubt, the remedy is the reference's own sequential Monte Carlo. The fast fit's sites are its
stand-ins, its runs must agree, and it makes the same proof against the program. It is cheaper
because it needs less precision, and none in the log evidence: an eighth to a quarter of the
particles travel from the prior, and are then moved on until they have given enough draws.
"""

import copy
import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.inference.doubts import REMEDY
from pp_dts.inference.posterior import Posterior
from pp_dts.model.prior import differentiable
from pp_dts.model.rewards import is_gaussian
from pp_dts.model.tracing import float64, refuse_after_fork
from pp_dts.reference.anneal import Plan
from pp_dts.reference.choose import stand_ins
from pp_dts.reference.collapse import collapse
from pp_dts.reference.smc import SmcPosterior, run_plan, usual_particles
from pp_dts.refinement.reweigh import more_particles, reweighed

# eight runs in all, as the reference has
SWARMS = 2
RUNS = 4
FEWEST = 64  # particles in a run, times the attempt's number; fewer keep too few ancestors
DRAWS = 256  # from each run, and twice that under non-linear links, where draws are more alike
SETS = 4  # of draws from one run's particles, at most
MOVES = 13  # at most, between those sets
ATTEMPTS = (1 / 8, 1), (1 / 4, 2), (1, 6)  # a share of the reference's particles, and an effort
# In the worst coordinate that θ depends on. Eight runs estimate it roughly, so the least of many
# estimates is about a third of a typical coordinate's true size.
LEAST_ESS = 200
TOO_FEW = {"particle_error", "particle_ess", "looseness", "local_shift"}  # doubts of particles
FAILED = "Refinement failed, so its intervals may be too narrow or misplaced"
EASIER = "More data, or a narrower prior, make it easier."


class Refined(Posterior):
    """A `Posterior` whose moments and draws are Monte Carlo's.

    Its evidence and conditionals are still those of the fast fit that guided it.
    """

    def __init__(self, fast: Posterior, draws: SmcPosterior) -> None:
        vars(self).update(vars(fast))
        self.method = dataclasses.replace(fast.method, refine=True)
        self.diagnostics = fast.diagnostics | draws.diagnostics
        self.diagnostics["log_evidence_se"] = draws.log_evidence_se
        self.log_evidence = draws.log_evidence
        self.monte_carlo = True
        self._draws = draws
        faults = "; ".join(draws.faults)
        self._doubts = {"refinement": f"{FAILED}: {faults}. {EASIER}"} if faults else {}

    @property
    def precise(self) -> bool:
        """Whether it has the precision of `fit`, which draws for choices need not have."""
        return min(self.diagnostics["ess_bulk"], self.diagnostics["ess_tail"]) >= LEAST_ESS

    def mean(self, actions: Any = None) -> np.ndarray:
        return self._draws.mean(actions)

    def covariance(self, actions: Any = None) -> np.ndarray:
        return self._draws.covariance(actions)

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> xr.Dataset:
        return self._draws.resampled(draws, seed, actions)


@float64
def refine(fast: Posterior, for_choices: bool = False) -> Posterior:
    """The first attempt that converges, or else the last. If none can run, `fast` says why.

    Draws `for_choices` soon meet new data, so less precision will do, and the long last attempt
    is not made.
    """
    least_ess, attempts = (LEAST_ESS // 4, ATTEMPTS[:-1]) if for_choices else (LEAST_ESS, ATTEMPTS)
    model = fast.model
    data = fast._data
    sites = fast._sites
    assert sites is not None
    refuse_after_fork()
    quick = _without_moves(fast, for_choices)
    if quick:
        return quick
    if not differentiable(model.prior):
        return unrefined(fast, "It needs the links' gradients, which JAX cannot take.")
    problem, to = collapse(model, data, stand_ins(model, data, lambda: sites[:2]))
    each = DRAWS * (1 if model.prior.linear else 2)
    result = fast
    for attempt, (share, effort) in enumerate(attempts, 1):
        particles = max(int(share * usual_particles(problem)), attempt * FEWEST)
        plan = Plan(SWARMS, RUNS, particles, min(each, SETS * particles), effort, MOVES)
        seeds = [fast._seed, 12, attempt]
        name = f"Refining the posterior, attempt {attempt}: swarm"
        try:
            draws = run_plan(model, data, problem, to, plan, seeds, name, least_ess, latents=False)
        except InputError as error:  # the draws would not fit in memory, or a link overflowed
            result = result if result.method.refine else unrefined(fast, str(error))
            continue
        result = Refined(fast, draws)
        if result.converged:
            break
    return result


def _without_moves(fast: Posterior, for_choices: bool) -> Posterior | None:
    """A posterior with no doubt from weights alone, if there is one.

    Neither way would find a mode that the prior's draws seldom reach, of which `surprise` warns.
    """
    causes = set(fast._doubts)
    model = fast.model
    shares = model.groups != "all" and not is_gaussian(model.reward) and "surprise" not in causes
    found = shares and reweighed(fast, for_choices)
    if found:
        return found
    found = more_particles(fast) if causes <= TOO_FEW else None
    return found if found and found.converged else None


def unrefined(fast: Posterior, reason: str) -> Posterior:
    """A copy of `fast` whose doubt gives the `reason` that it could not be refined."""
    kept = copy.copy(fast)
    causes = " ".join(doubt.removesuffix(f" {REMEDY}") for doubt in fast.doubts)
    kept._doubts = {" and ".join(fast._doubts): f"{causes} {FAILED}. {reason}"}
    return kept
