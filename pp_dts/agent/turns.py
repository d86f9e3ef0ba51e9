"""An agent's calls that choose. Each turn has its own draws, fixed by a seed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from pp_dts.agent import thinning
from pp_dts.agent.chooser import THOMPSON, Mask, Rule, choose
from pp_dts.inference.online.belief import Belief, LedgerBelief
from pp_dts.model.axes import Array, Float, Shaped
from pp_dts.model.inputs import IN_CACHE

JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # draws between turns, as in `PCG64DXSM.jumped`
BATCH = 256  # rounds that share a call for their draws


class Turns:
    """The streams of random numbers of one `seed`, of which `count` have been used."""

    def __init__(self, seed: int, count: int) -> None:
        self.seed = seed
        self.count = count
        self._bits = np.random.PCG64DXSM([seed, 6])
        self._rng = Generator(self._bits)
        self._start = self._bits.state

    def next(self) -> Generator:
        """The stream of one more turn."""
        self.count += 1
        self._bits.state = self._start
        self._bits.advance(self.count * JUMP % 2**128)
        return self._rng


@np.errstate(all="ignore")  # what is not finite is refused
def select(
    belief: Belief,
    rounds: Float[Array, "n *K _"],
    expand: Callable[..., Any],
    mask: Mask,
    rule: Rule,
    rng: Generator,
) -> list[int]:
    """The best action's position in each of `rounds`, which `expand` makes a context of."""
    chosen: list[int] = []
    for first in range(0, len(rounds), BATCH):
        some = rounds[first : first + BATCH]
        draws = belief.draw(rng, len(some))
        if expand(some[0]).ndim > 1:
            for at in _runs(some):
                context = expand(some[at.start])[None]
                chosen += choose(belief, context, draws[at], mask, rule, rng).tolist()
        else:
            chosen += _under_shared_contexts(belief, some, draws, mask, rule, rng)
    return chosen


def _runs(rounds: Float[Array, "m *K _"]) -> list[slice]:
    """The runs of equal rounds, as where actions differ only by their item features."""
    changes = (rounds[1:] != rounds[:-1]).any(axis=tuple(range(1, rounds.ndim)))
    ends = np.flatnonzero(np.append(changes, True)) + 1
    return list(map(slice, [0, *ends], ends))


def _under_shared_contexts(
    belief: Belief,
    contexts: Float[Array, "m d"],
    draws: Shaped[Array, "m ..."],
    mask: Mask,
    rule: Rule,
    rng: Generator,
) -> list[int]:
    if len(draws) > 1 and isinstance(belief, LedgerBelief) and rule is THOMPSON:
        thinned = thinning.choose(belief.ledger, contexts, draws, mask, rng)
        if thinned is not None:
            return thinned.tolist()
    scored = belief.tried.count if belief.alike else len(belief.tried.slots)
    chosen = []
    step = max(1, IN_CACHE // (1 + scored * contexts.shape[1]))
    for first in range(0, len(draws), step):
        at = slice(first, first + step)
        chosen += choose(belief, contexts[at, None], draws[at], mask, rule, rng).tolist()
    return chosen
