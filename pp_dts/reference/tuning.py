"""The moves of one run of SMC, each tuned by those before it.

Most paths are short. That renews the stiff directions, on which the next weights depend, and so
temperatures are cheap. Now and then a long one travels the curved ridges that networks leave.
"""

from typing import Literal

import jax
import numpy as np

from pp_dts.model.axes import Array, Float
from pp_dts.model.compiling import Bound, compiled
from pp_dts.model.rewards import curvature
from pp_dts.reference.collapse import Collapsed, Remainder
from pp_dts.reference.frame import Frame, fit_frame
from pp_dts.reference.moves import State, move

ACCEPTANCE = 0.65
# leaps
SHORT = 6
LONGEST = 128
CYCLE = 8  # moves from one fit of the frame, and one long path, to the next
JUMP = 0.4  # long paths grow until one renews this share of the slowest coordinate's variance
STEEPEST = 2.0  # times a likelihood's mean curvature, since few particles are where it is steepest

Path = Literal["any", "long", "fixed"]  # as the cycle has it; long; long and with no more tuning


class Kernel:
    """Call it for one move of every particle."""

    _frame: Frame

    def __init__(self, rng: np.random.Generator) -> None:
        self.moves = 0
        self._rng = rng
        self.step_size = 0.5
        # a long path's leaps, and its share of the step
        self._leaps = 2.0 * SHORT
        self._long_step_ratio = 0.8
        self._problem: Collapsed | None = None

    def __call__(
        self, problem: Collapsed, state: State, powers: Float[Array, "factors"], path: Path = "any"
    ) -> State:
        if problem is not self._problem:
            self._problem = problem
            self._move = Bound(move, problem)
        due = self.moves % CYCLE == CYCLE - 1
        if path != "fixed" and (due or self.moves < CYCLE):
            self._frame = fit_frame(problem.prior, stiffness(problem, state, powers), state.psi)
        long = due or path != "any"
        length = (
            (self._long_step_ratio * self.step_size, round(self._leaps))
            if long
            else (self.step_size, SHORT)
        )
        moved = self._move(self._frame, state, powers, *length, self._rng.integers(2**63))
        new, accepted = jax.tree.map(np.asarray, moved)
        self.moves += 1

        change = float(np.exp(accepted - ACCEPTANCE))
        if not long:
            self.step_size = min(self.step_size * change, 1.5)
        elif path != "fixed":
            slow = _squared_jumps(state.psi, new.psi, axis=1).min() < JUMP
            self._leaps = float(np.clip(self._leaps * (2.0 if slow else 0.8), SHORT, LONGEST))
            self._long_step_ratio = min(self._long_step_ratio * change, 1.0)
        return new

    @property
    def at_most_leaps(self) -> bool:
        """Whether long paths would still grow, if they were allowed to."""
        return self._leaps == LONGEST

    def joined(self, state: State, powers: Float[Array, "factors"], paths: int) -> State:
        """One path with the leaps of so many long `paths`, and as many moves of the actions.

        Along a ridge, separate paths make a random walk, and one path keeps its direction. Its
        step is halved, since errors in the energy add up on the way.
        """
        step = self._long_step_ratio * self.step_size / 2
        for leaps in [paths * LONGEST] + [0] * (paths - 1):
            seed = self._rng.integers(2**63)
            state, _ = self._move(self._frame, state, powers, step, leaps, seed)
        self.moves += paths
        return jax.tree.map(np.asarray, state)


def jump_distance(old: State, new: State) -> float:
    """One less the correlation between two states of the same particles.

    It is the least over the coordinates that θ depends on, and the latents' average.
    """
    parts = _squared_jumps(old.centre, new.centre, axis=0), _squared_jumps(old.own, new.own, axis=1)
    return float(min(np.concatenate(parts).min(), _squared_jumps(old.psi, new.psi, axis=1).mean()))


def _squared_jumps(
    old: Float[Array, "*shape"], new: Float[Array, "*shape"], axis: int
) -> Float[Array, "..."]:
    """One less the correlation, for each coordinate of arrays with particles along `axis`."""
    jumps = ((new - old) ** 2).mean(axis)
    variance = old.var(axis) + new.var(axis)
    varies = variance > 1e-24 * (old**2).max(axis)
    return np.divide(jumps, variance, out=np.ones_like(jumps), where=varies)


def stiffness(
    problem: Collapsed, state: State, powers: Float[Array, "factors"]
) -> Float[Array, "k d"]:
    """Rows for the density's curvature in the centre: the stand-ins', and what steep rewards add.

    Without the second, a steep edge in one direction would shorten the step in all.
    """
    *shares, real, undone = powers
    rows = np.sqrt(shares)[:, None] * problem.rows
    rest = problem.remainder
    if rest is None:
        return rows
    extra = STEEPEST * real * np.asarray(_curvatures(rest, state)) - undone * rest.scales**2
    extra = np.nan_to_num(extra, posinf=0.0).clip(0)  # any frame is valid
    return np.vstack([rows, np.sqrt(extra)[:, None] * rest.slopes])


@compiled
def _curvatures(rest: Remainder, state: State) -> Float[Array, "n"]:
    scores = rest.slopes @ state.centre.T + rest.offsets(state.own)
    return rest.powers * curvature(rest.family, scores, rest.rewards[:, None]).mean(1)
