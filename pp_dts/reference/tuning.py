"""The moves of one run of SMC, each tuned by those before it.

Most paths are short. That renews the stiff directions, on which the next weights depend, and so
temperatures are cheap. Now and then a long one travels the curved ridges that networks leave.
"""

from typing import Any

import jax
import numpy as np

from pp_dts.model.rewards import curvature
from pp_dts.reference.collapse import Collapsed, Remainder
from pp_dts.reference.frame import Frame, fit_frame
from pp_dts.reference.moves import State, move

ACCEPTANCE = 0.65
SHORT, LONGEST = 6, 128  # leaps
CYCLE = 8  # moves from one fit of the frame, and one long path, to the next
JUMP = 0.25  # long paths grow until one renews this share of the slowest coordinate's variance
WALL = 2.0  # times a likelihood's mean curvature, since few particles are at its wall at once


class Mover:
    """Call it for one move of every particle."""

    _frame: Frame

    def __init__(self, rng: np.random.Generator) -> None:
        self.moves, self._rng, self._step = 0, rng, 0.5
        self._leaps, self._care = 2.0 * SHORT, 0.8  # a long path's leaps, and its share of the step

    def __call__(self, problem: Collapsed, state: State, powers: np.ndarray) -> State:
        long = self.moves % CYCLE == CYCLE - 1
        if long or self.moves < CYCLE:
            self._frame = fit_frame(problem.prior, stiffness(problem, state, powers), state.psi)
        path = (self._care * self._step, round(self._leaps)) if long else (self._step, SHORT)
        moved = move(problem, self._frame, state, powers, *path, self._rng.integers(2**63))
        new, accepted = jax.tree.map(np.asarray, moved)
        change = float(np.exp(accepted - ACCEPTANCE))
        if long:
            jumps, variance = ((new.psi - state.psi) ** 2).mean(1), state.psi.var(1)
            slow = (jumps < 2 * JUMP * variance - 1e-24 * (state.psi**2).max(1)).any()
            self._leaps = float(np.clip(self._leaps * (2.0 if slow else 0.8), SHORT, LONGEST))
            self._care = min(self._care * change, 1.0)
        else:
            self._step = min(self._step * change, 1.5)
        self.moves += 1
        return new


def stiffness(problem: Collapsed, state: State, powers: np.ndarray) -> np.ndarray:
    """Rows for the density's curvature in the centre: the stand-ins', and what steep rewards add.

    Without the second, a wall in one direction would shorten the step in all.
    """
    *shares, real, undone = powers
    rows, rest = np.sqrt(shares)[:, None] * problem.rows, problem.remainder
    if rest is None:
        return rows
    extra = WALL * real * np.asarray(_bends(rest, state)) - undone * rest.weights**2
    extra = np.nan_to_num(extra, posinf=0.0).clip(0)  # any frame is valid
    return np.vstack([rows, np.sqrt(extra)[:, None] * rest.lean])


@jax.jit
def _bends(rest: Remainder, state: State) -> Any:
    scores = rest.lean @ state.centre.T + rest.offsets(state.own)
    return rest.powers * curvature(rest.family, scores, rest.rewards[:, None]).mean(1)
