"""Resample and move particles that a caller already has (Gilks and Berzuini's resample-move).

The kernels are those of the reference's SMC, and leave the true posterior unchanged. Runs never
exchange a particle, so their agreement still shows how precise they are. Both functions need the
links' gradients, and raise an `InputError` if some run has no particle of finite weight.
"""

import functools

import numpy as np

from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import float64
from pp_dts.reference.anneal import MOVES, Stage, TemperedSmc
from pp_dts.reference.choose import stand_ins
from pp_dts.reference.collapse import Collapsed, Completion, StandIns, collapse
from pp_dts.reference.parallel import countdown
from pp_dts.reference.population import Population, coordinates_of, population_of

# A Gaussian likelihood of the centre: rows @ centre ~ N(targets, I).
CentreEvidence = tuple[Float[Array, "_ d"], Float[Array, "_"]]


@float64
def rejuvenate(
    model: Model,
    data: Observations,
    population: Population,
    rng: np.random.Generator,
    *,
    sites: StandIns | None = None,
) -> Population:
    """Resample each run by its weights, and move the particles under the posterior given `data`.

    Args:
        model: of one group.
        data: all of its observations.
        population: particles whose weights already make them target that posterior. Unless
            rewards are Gaussian, `theta` must hold every action in `data`. If it is None, it is
            None in the result too.
        rng: the only source of randomness.
        sites: each row's Gaussian stand-in, (scales, targets), such as EP's. They choose the
            coordinates, and so affect only how well the moves mix. Gaussian rewards need none.
    """
    flat = np.zeros(len(data.rewards))
    problem, to = collapse(model, data, stand_ins(model, data, lambda: sites or (flat, flat)))
    completion = None if population.theta is None else to
    powers = np.ones(model.prior.dim + 2)
    sampler = _start(problem, completion, powers, population, rng)
    return _finish(sampler, completion, rng)


@float64
def retemper(
    prior: DiffusionPrior,
    earlier: CentreEvidence,
    evidence: CentreEvidence,
    population: Population,
    rng: np.random.Generator,
) -> Population:
    """Temper from one Gaussian evidence on the centre to another, however sharp, and `rejuvenate`.

    Args:
        prior: the chain.
        earlier: (rows, targets) of the evidence that the weighted particles target now. Rows of
            zeros say that they are draws of the prior.
        evidence: (rows, targets) of the whole new evidence, which replaces the earlier.
        population: its `theta` is not used, and is None in the result.
        rng: the only source of randomness.
    """
    rows, targets = map(np.concatenate, zip(earlier, evidence, strict=True))
    problem = Collapsed(prior, rows, targets, None, np.float64(0))

    def powers(time: float) -> Float[Array, "factors"]:
        return np.repeat([1 - time, time, 0.0], [len(earlier[0]), len(evidence[0]), 2])

    sampler = _start(problem, None, powers(0), population, rng)
    sampler.temper(powers, effort=1)
    return _finish(sampler, None, rng)


def _start(
    problem: Collapsed,
    to: Completion | None,
    powers: Float[Array, "factors"],
    population: Population,
    rng: np.random.Generator,
) -> TemperedSmc:
    progress = functools.partial(countdown(), "Moving the draws")
    noise, own = coordinates_of(population, problem.prior, to, problem.own_size, rng)
    stage = Stage(problem, np.arange(problem.own_size))
    sampler = TemperedSmc((stage, powers), noise, own, rng, progress, population.runs)
    sampler.log_weights = population.log_weights.reshape(population.runs, -1)
    return sampler


def _finish(sampler: TemperedSmc, to: Completion | None, rng: np.random.Generator) -> Population:
    sampler.reweight(sampler.stage, sampler.powers, equalise=True)
    sampler.move(MOVES)
    sampler.decorrelate(MOVES)
    return population_of(sampler.state, len(sampler.log_weights), to, rng)
