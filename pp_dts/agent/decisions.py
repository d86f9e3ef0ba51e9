"""An agent's choices, as positions. Each turn has its own draws, fixed by a seed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pp_dts.agent import thinning
from pp_dts.agent.fused import Fused
from pp_dts.agent.propensities import Chances
from pp_dts.agent.scores import Centres, Scores
from pp_dts.inference.online.learner import Belief, Learner

JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # draws between turns, as in `PCG64DXSM.jumped`
BATCH = 256  # rounds chosen for together
CENTRES = 4096  # behind propensities


class Decisions:
    """For one learner and seed. A `mask` is None or K booleans."""

    def __init__(self, learner: Learner, seed: int) -> None:
        self.fused, self._centres = Fused(learner, seed), Centres(learner)
        self._covariance = learner.prior.covariances[0]
        self._rng = np.random.Generator(np.random.PCG64DXSM([seed, 6]))
        self._start = self._rng.bit_generator.state

    @np.errstate(all="ignore")  # what is not finite is refused
    def select(
        self, belief: Belief, turn: int, rounds: np.ndarray, expand: Callable[..., Any], mask: Any
    ) -> list[int]:
        """The best action in each of `rounds`, which `expand` makes a context of."""
        scores, rng = Scores(belief.ledger, self._covariance), self._stream(turn)
        chosen: list[int] = []
        for first in range(0, len(rounds), BATCH):
            some = rounds[first : first + BATCH]
            centres = self._centres(belief, rng, len(some))
            if some.shape == centres.shape:
                chosen += thinning.choose(scores, some, centres, mask, rng).tolist()
            else:
                for own, centre in zip(some, centres, strict=True):
                    chosen += _top(scores.draw(expand(own), centre, rng), 1, mask, rng)
        return chosen

    @np.errstate(all="ignore")
    def rank(self, belief: Belief, turn: int, context: np.ndarray, k: int, mask: Any) -> list[int]:
        """The k best under one draw, best first."""
        scores, rng = Scores(belief.ledger, self._covariance), self._stream(turn)
        return _top(scores.draw(context, self._centres(belief, rng, 1)[0], rng), k, mask, rng)

    def chances(self, belief: Belief, seed: int) -> Chances:
        """The propensities, whose draws are no turn's."""
        rng = np.random.default_rng([seed, 7])
        centres = self._centres(belief, rng, CENTRES)
        return Chances(Scores(belief.ledger, self._covariance), centres, rng)

    def _stream(self, turn: int) -> np.random.Generator:
        bits: Any = self._rng.bit_generator
        bits.state = self._start
        bits.advance(turn * JUMP % 2**128)
        return self._rng


def _top(drawn: np.ndarray, k: int, mask: Any, rng: np.random.Generator) -> list[int]:
    """With ties broken uniformly."""
    drawn = drawn if mask is None else np.where(mask, drawn, -np.inf)
    best = np.flatnonzero(drawn >= (drawn.max() if k == 1 else np.partition(drawn, -k)[-k]))
    return best[np.lexsort((rng.random(len(best)), -drawn[best]))[:k]].tolist()
