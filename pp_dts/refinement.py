"""Where a fast posterior has a doubt, go on by Monte Carlo on the true model.

Whatever the doubt, the remedy is the reference's own sequential Monte Carlo. The fast fit's sites
are its stand-ins, and it is held to the same agreement between runs and the same proof against the
program. It is cheaper because it needs no precise log evidence: an eighth of the particles travel
from the prior, and are then moved until they have given enough draws.
"""

import copy
import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.inference.posterior import Posterior
from pp_dts.reference.choose import stand_ins
from pp_dts.reference.collapse import collapse
from pp_dts.reference.smc import Plan, SmcPosterior, run_plan, shortfall, usual_particles

SWARMS, RUNS = 2, 4  # eight runs in all, as the reference has
DRAWS = 512  # from each run
ATTEMPTS = 3  # each later one has more particles and temperatures
FAILED = "Refinement failed, so its intervals may be too narrow or misplaced"


class Refined(Posterior):
    """A `Posterior` whose moments and draws are Monte Carlo's.

    Its evidence and conditionals are still those of the fast fit that guided it.
    """

    def __init__(self, fast: Posterior, draws: SmcPosterior) -> None:
        vars(self).update(vars(fast))
        self.method = dataclasses.replace(fast.method, refine=True)
        self.diagnostics = fast.diagnostics | draws.diagnostics
        self.diagnostics["log_evidence_se"] = draws.log_evidence_se
        self.log_evidence, self.monte_carlo, self._draws = draws.log_evidence, True, draws
        self.doubts = [f"{FAILED}. {doubt}" for doubt in draws.doubts]

    def mean(self, actions: Any = None) -> np.ndarray:
        return self._draws.mean(actions)

    def covariance(self, actions: Any = None) -> np.ndarray:
        return self._draws.covariance(actions)

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> xr.Dataset:
        return self._draws._resample(draws, seed, actions)


def refine(fast: Posterior) -> Posterior:
    """The first attempt that converges, or else the last. If none can run, `fast` says why."""
    model, data, sites = fast.model, fast._data, fast._sites
    assert sites is not None
    draws = None
    try:
        problem, to = collapse(model, data, stand_ins(model, data, lambda: sites[:2]))
        plan = Plan(SWARMS, RUNS, usual_particles(problem) // 8, DRAWS, 1.0, latents=False)
        for attempt in range(1, ATTEMPTS + 1):
            name = f"Refining the posterior, attempt {attempt}: swarm"
            draws = run_plan(model, data, problem, to, plan, [fast._seed, 12, attempt], name)
            if shortfall(draws) <= 1:
                break
            plan = plan._replace(particles=2 * plan.particles, effort=2 * plan.effort)
    except InputError as error:  # its draws would not fit in memory, or a link overflowed
        if draws is None:
            fast = copy.copy(fast)
            fast.doubts = [f"{FAILED}. {error}"]
            return fast
    assert draws is not None
    return Refined(fast, draws)
