"""One run of tempered sequential Monte Carlo: from the prior to the posterior, or back.

The schedule has up to three legs. The first raises the stand-ins' evidence on the centre, and moves
only the levels, at a cost that is free of the data. Under Gaussian rewards that is all. Otherwise
the second swaps the stand-ins for the likelihood, over the rows that tell the particles apart, and
the third is one step that brings in the other rows. The weights correct for every step, so the
schedule affects only the precision.

A run tunes its temperatures and moves on its own particles, which biases it by an amount of order 1
/ particles.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int, Shaped
from pp_dts.model.compiling import compiled
from pp_dts.montecarlo.weights import effective_size, normalised, resample
from pp_dts.reference.collapse import Collapsed, Remainder
from pp_dts.reference.moves import State, evaluate
from pp_dts.reference.parallel import Progress, part_of
from pp_dts.reference.tuning import Kernel, Path, jump_distance

STRIDE = 0.3  # the standard deviation of a step's log weights, at an effort of one
MAX_STEPS = 2000  # of a leg at that effort; the last takes all that is left
ESS_THRESHOLD = 0.7  # a run is resampled when its effective share of the particles is below this
HANDOVER = 0.4  # the power of sharp stand-ins after the first leg, wide enough to hold the truth
SHARP = 1000  # times the prior's precision
SOFTENING = 0.3  # a steep likelihood's first power, relative to the stand-ins'
MOVES = 4  # short ones at the last temperature, and the most long ones between sets of draws
FLAT = 1e-3  # a row whose log terms differ by less between particles tells none apart


class Plan(NamedTuple):
    """The size of one attempt."""

    batches: int  # of runs; they have nothing in common, and use a core each
    runs: int  # in each batch
    particles: int  # in each run
    draws: int  # from each run, at least
    effort: float  # multiplies the number of temperatures
    moves: int  # the most from one set of draws to the next, at an effort of one


class Stage(NamedTuple):
    """A collapsed model over some of the rows, and the coordinates of u that it holds."""

    problem: Collapsed
    columns: Int[Array, "u"]


Step = tuple[Stage, Float[Array, "factors"]]  # with the powers of its factors


class TemperedSmc:
    """Weighted particles, with their moves and the schedule that they have followed.

    They may be split evenly into `runs`, which share temperatures and tuning but never exchange a
    particle. Many small runs then cost no more than one large one.
    """

    state: State
    powers: Float[Array, "factors"]
    log_weights: Float[Array, "runs each"]

    def __init__(
        self,
        start: Step,
        noise: Float[Array, "L N d"],
        own: Float[Array, "u N"],
        rng: np.random.Generator,
        progress: Progress,
        runs: int = 1,
    ) -> None:
        self.stage, self.powers = start
        self.schedule = [start]
        self.progress = progress  # of the present leg, told at every move
        self._done = 0.0
        self._rng = rng
        self.state = jax.tree.map(np.asarray, evaluate(self.stage.problem, noise, own))
        self.log_weights = np.zeros(noise.shape[1]).reshape(runs, -1)
        self.kernel = Kernel(rng)

    @property
    def log_ratios(self) -> Float[Array, "runs"]:
        """Each run's estimate of the log of the present normalising constant over the first."""
        return np.logaddexp.reduce(self.log_weights, axis=1) - np.log(self.log_weights.shape[1])

    def reweight(
        self, stage: Stage, powers: Float[Array, "factors"], equalise: bool = False
    ) -> None:
        """Go to the next density, and resample the runs whose weights are uneven, or all."""
        if stage is self.stage:
            gain = self._gain(powers - self.powers)
        else:
            before = self._gain(self.powers)
            self._enter(stage)
            gain = self._gain(powers) - np.where(np.isfinite(before), before, np.inf)
        self.powers = powers
        self.log_weights = self.log_weights + gain
        self.schedule = [*self.schedule, (stage, powers)]
        log_ratios = self.log_ratios
        if not np.isfinite(log_ratios).all():
            raise InputError(
                "The likelihood overflowed or vanished at every particle. Check that the links "
                "and the reward family are finite everywhere, or rescale the data."
            )
        weights = normalised(self.log_weights)
        count = gain.shape[1]
        chosen = np.arange(gain.size).reshape(gain.shape)
        for run in np.flatnonzero(equalise | (effective_size(weights) < ESS_THRESHOLD * count)):
            chosen[run] = chosen[run, resample(weights[run], count, self._rng.random())]
            self.log_weights[run] = log_ratios[run]
        self.state = self.state.take(chosen.ravel())

    def temper(self, path: Callable[[float], Float[Array, "factors"]], effort: float) -> None:
        """Take the powers from path(0) to path(1), in steps whose weights are equally uneven."""

        def excess(step: float) -> float:
            gain = self._gain(path(time + step) - self.powers)
            return _weighted_sd(gain, weights * np.isfinite(gain)) - STRIDE / effort

        time = 0.0
        first = 0.0
        last = len(self.schedule) + MAX_STEPS * effort
        while time < 1:
            weights = normalised(self.log_weights)
            whole = len(self.schedule) >= last or not excess(1 - time) > 0
            if whole:
                time = 1.0
            else:
                time += optimize.brentq(excess, 0, 1 - time, xtol=1e-300, rtol=0.03, disp=False)
            self.reweight(self.stage, path(time), equalise=whole)
            # A step is about in proportion to the time so far plus the first step.
            first = first or time
            self._done = np.log1p(time / first) / np.log1p(1 / first) if first else 0.0
            self.move()

    def move(self, times: int = 1, path: Path = "any") -> None:
        """Move every particle."""
        for _ in range(times):
            self.state = self.kernel(self.stage.problem, self.state, self.powers, path)
            self.progress(self._done)

    def decorrelate(self, most: int) -> tuple[int, float]:
        """Make long moves until the particles have half forgotten where they were.

        Between separate modes they never do, so it also stops once more moves gain little. Returns
        the number of moves, and their `jump_distance`.
        """
        start = self.state
        moves = 0
        jumped = 0.0
        while moves < most:
            more = min(max(moves // 2, 1), most - moves)
            self.move(more, "long")
            moves = moves + more
            before = jumped
            jumped = jump_distance(start, self.state)
            if not 1.1 * before < jumped < 0.5:
                break
        return moves, jumped

    def travel(self, paths: int) -> float:
        """Move every particle by one path as long as so many `paths`: the `jump_distance`."""
        start = self.state
        self.state = self.kernel.joined(self.state, self.powers, paths)
        self.progress(self._done)
        return jump_distance(start, self.state)

    def _gain(self, powers: Float[Array, "factors"]) -> Float[Array, "runs each"]:
        # A family's own arithmetic overflows only where its likelihood has vanished.
        used = powers != 0
        gain = self.state.factors[:, used] @ powers[used]
        return np.where(np.isfinite(gain), gain, -np.inf).reshape(self.log_weights.shape)

    def _enter(self, stage: Stage) -> None:
        """Coordinates of u that no row has seen so far still have their prior."""
        own = self._rng.standard_normal((stage.problem.own_size, self.log_weights.size))
        _, new, old = np.intersect1d(stage.columns, self.stage.columns, return_indices=True)
        own[new] = self.state.own[old]
        state = evaluate(stage.problem, self.state.noise, own)
        self.stage = stage
        self.state = jax.tree.map(np.asarray, state)


def forwards(
    problem: Collapsed, plan: Plan, rng: np.random.Generator, progress: Progress
) -> Iterator[TemperedSmc]:
    """Equally weighted particles of the posterior, again and again with moves in between."""
    prior = problem.prior
    rest = problem.remainder
    effort = plan.effort
    count = plan.runs * plan.particles
    noise = rng.standard_normal((prior.levels, count, prior.dim))
    nothing = np.zeros((0, count))
    problem, strengths = _principal(problem, noise)
    handover = 1 - (rest is not None) * (1 - HANDOVER) * strengths / (strengths + SHARP)

    # All directions narrow at one pace. If the sharp ones led, the particles would first go where
    # the prior is densest along the others, which under networks is towards zero, and get lost.
    levels = Stage(dataclasses.replace(problem, remainder=None), np.arange(0))
    legs = 1 if rest is None else 2
    start = levels, np.zeros(prior.dim + 2)
    sampler = TemperedSmc(start, noise, nothing, rng, part_of(progress, 0, legs), plan.runs)
    sampler.temper(lambda t: np.r_[handover * _rise(t, strengths.max() / strengths), 0, 0], effort)
    if rest is None:
        return _sweeps(sampler, levels, plan)

    whole = Stage(problem, np.arange(problem.own_size))
    part = whole
    own = rng.standard_normal((problem.own_size, count))
    informative = ~(np.asarray(_ranges(rest, sampler.state.centre, own)) < FLAT) & (rest.powers > 0)
    if 0 < informative.sum() < len(informative) / 2:
        rows, columns = rest.only(informative)
        part = Stage(dataclasses.replace(problem, remainder=rows), columns)
    sampler.reweight(part, sampler.powers)
    sampler.progress = part_of(progress, 1, legs)

    # A likelihood far steeper than its stand-ins acts as hard constraints. It stays tempered until
    # the stand-ins have gone, or the particles would have to disperse within those.
    steep, gentle = (_weighted_sd(x, np.isfinite(x)) for x in sampler.state.factors.T[-2:])
    soft = 1.0 if steep <= 2 * gentle else max(SOFTENING * gentle / steep, 1e-8)
    sampler.temper(lambda t: np.r_[handover + (1 - handover) * t, _rise(t, soft), t], effort)
    return _sweeps(sampler, whole, plan)


def _principal(
    problem: Collapsed, noise: Float[Array, "L N d"]
) -> tuple[Collapsed, Float[Array, "k"]]:
    """The same model with stand-in rows that are uncorrelated over the prior draws `noise`.

    Also returns each row's precision, over the prior's in that direction.
    """
    levels = dataclasses.replace(problem, remainder=None)
    centres = np.asarray(evaluate(levels, noise, np.zeros((0, noise.shape[1]))).centre)
    strengths, turn = np.linalg.eigh(np.atleast_2d(np.cov(problem.rows @ centres.T)))
    turned = {"rows": turn.T @ problem.rows, "targets": problem.targets @ turn}
    return dataclasses.replace(problem, **turned), strengths.clip(1e-16 * strengths.max()) + 1e-30


def _sweeps(sampler: TemperedSmc, whole: Stage, plan: Plan) -> Iterator[TemperedSmc]:
    def finished() -> TemperedSmc:
        result = copy.copy(sampler)
        result.reweight(whole, sampler.powers, equalise=True)
        return result

    sampler.move(MOVES)
    gap, jumped = sampler.decorrelate(plan.moves)
    yield finished()
    joined = False
    if gap > 1 and sampler.kernel.at_most_leaps:  # one trial decides, so that tuning then ends
        joined = sampler.travel(gap) > jumped
        yield finished()
    gap = math.ceil(gap * min(plan.effort, 2))
    while True:
        if joined:
            sampler.travel(gap)
        else:
            sampler.move(gap, "fixed")
        yield finished()


def backwards(
    schedule: list[Step],
    noise: Float[Array, "L N d"],
    own: Float[Array, "u N"],
    rng: np.random.Generator,
    progress: Progress,
) -> float:
    """The log evidence, by retracing a run's schedule from copies of one exact posterior draw."""
    sampler = TemperedSmc(schedule[-1], noise, own, rng, progress)
    for index, step in enumerate(reversed(schedule[:-1])):
        sampler.progress = part_of(progress, index, len(schedule) - 1)
        sampler.reweight(*step)
        sampler.move(MOVES if index else 8 * MOVES)  # widening is harder than narrowing
    return -sampler.log_ratios[0]


def _rise(time: float, pace: Float[Array, "k"] | float) -> Float[Array, "k"] | float:
    """From 0 to 1 as `time` is, but at first `pace` times as fast."""
    return time * pace / (1 - time + time * pace)


def _weighted_sd(values: Float[Array, "*N"], weights: Shaped[Array, "*N"]) -> float:
    """The weighted standard deviation, over the values whose weight is not zero."""
    kept = weights > 0
    if not kept.any():
        return 0.0
    shares = weights[kept] / weights.sum()
    values = values[kept] - shares @ values[kept]
    scale = max(np.abs(values).max(), 1e-300)  # so that the squares do not overflow
    return scale * np.sqrt(shares @ (values / scale) ** 2)


@compiled
def _ranges(
    rest: Remainder, centre: Float[Array, "N d"], own: Float[Array, "u N"]
) -> Float[Array, "n"]:
    likelihood, stand_in = rest.log_terms(centre, rest.offsets(own))
    return likelihood.ptp(axis=1) + stand_in.ptp(axis=1)
