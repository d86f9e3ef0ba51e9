"""The probability that a rule chooses each action.

Given the centre, the values are independent Gaussians. So draw the centre and all the values, and
for each action integrate its own value above the best of the others: Φ((mean - best) / sd). Every
draw then speaks of every action, where counting winners would speak of one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pp_dts.agent.chooser import Mask, Rule, finite, largest_normal
from pp_dts.inference.online.belief import Belief
from pp_dts.model.axes import Array, Float, Shaped
from pp_dts.model.inputs import IN_CACHE, check_memory
from pp_dts.montecarlo.retry import until_precise
from pp_dts.progress import ticker

DRAWS = (64, 4000)  # by default, the fewest and the most
DRAWS_A_ROW = (32, 256)  # of a log
WORK = 2**18  # scores drawn, between those
ERROR = 0.02  # of a chosen action's propensity, as a share of it; past this, draw again
CENTRES = 4096  # draws of what ties the actions together, which all rounds share
MOST_DRAWS = 2**14  # for a context that a log repeats
LEAST = 1e-300  # an eligible action's


class Chances:
    """The propensities under one belief, which must not learn meanwhile."""

    def __init__(self, belief: Belief, rule: Rule, rng: np.random.Generator) -> None:
        self._belief = belief
        self._draws = belief.draw(rng, CENTRES)
        self._rng = rng
        self._rule = rule
        self._untried = belief.tried.slots < 0

    @np.errstate(all="ignore")  # what is not finite is refused
    def of(
        self, context: Float[Array, "*K d"], mask: Mask = None, draws: int | None = None
    ) -> tuple[Float[Array, "actions"], Float[Array, "actions"]]:
        """Each action's propensity and its standard error."""
        count = len(self._untried)
        allowed = np.ones(count, bool) if mask is None else mask
        # Under one context and one centre the untried actions are alike, and one column.
        contexts = np.atleast_2d(context)[None]
        shared = contexts.shape[1] == 1 and self._belief.alike
        alike = allowed & self._untried & shared
        columns = np.append(np.flatnonzero(allowed & ~alike), np.flatnonzero(alike)[:1])
        places = self._belief.tried.slots[columns] if shared else columns

        def scores(
            draws: Shaped[Array, "m ..."],
        ) -> tuple[Float[Array, "m columns"], Float[Array, "columns"]]:
            values = self._rule.values(self._belief, contexts, draws)
            mean, sd = (finite(part[:, places]) for part in values)
            return mean - mean[:, :1], sd[0]  # what all scores share cancels

        step = max(1, 4 * IN_CACHE // (count + self._belief.tried.count * context.shape[-1]))
        found = np.zeros((2, count))
        copies = max(alike.sum(), 1)
        first = draws or int(np.clip(WORK // len(columns), *DRAWS))

        def attempt(effort: float) -> Float[Array, "2 columns"]:
            return np.array(self._integrate(scores, step, copies, int(first * effort)))

        def shortfall(shares: Float[Array, "2 columns"]) -> float:
            return min((shares[1].sum() / ERROR) ** 2, DRAWS[1] / first)

        attempts = 1 if draws else 2
        found[:, columns] = until_precise(attempt, shortfall, attempts, DRAWS[1] / first, (1, 16))
        found[:, alike] = found[:, columns[-1:]] / copies
        return np.maximum(found[0], LEAST * allowed), found[1]

    def of_many(
        self,
        rounds: Float[Array, "n *K _"],
        expand: Callable[..., Any],
        mask: Mask,
        draws: int | None,
    ) -> Float[Array, "n actions"]:
        """(n, K), where `expand` makes a context of each round. Equal ones pool their draws."""
        check_memory(len(rounds) * len(self._untried), "The propensities", "Use fewer rows")
        draws = draws or int(np.clip(WORK // len(self._untried), *DRAWS_A_ROW))
        distinct, back, counts = np.unique(rounds, axis=0, return_inverse=True, return_counts=True)
        shares = np.zeros((len(distinct), len(self._untried)))
        tick = ticker()
        for row, (own, count) in enumerate(zip(distinct, counts, strict=True)):
            shares[row] = self.of(expand(own), mask, max(draws, min(draws * count, MOST_DRAWS)))[0]
            tick(f"Propensities: context {row + 1} of {len(distinct)}")
        return shares[back.ravel()]

    def _integrate(self, scores: Callable[..., Any], step: int, copies: int, draws: int) -> Any:
        """Each column's share and its error. The last is the best of `copies` like actions."""
        sums: Any = 0.0
        first = self._rng.integers(CENTRES)
        for done in range(0, draws, step):
            mean, sd = scores(
                self._draws[(first + np.arange(done, min(done + step, draws))) % CENTRES]
            )
            wins = _wins(mean, sd, copies, self._rng)
            squares = np.einsum("ij,ij->j", wins, wins)
            sums += np.array(
                [wins.sum(0), squares, wins.sum(1) @ wins, mean.sum(0), (mean**2).sum(0)]
            )

        # Dividing by the sum, which is 1 on average, takes out the noise that all shares have.
        share = sums[0] / sums[0].sum()
        error = np.sqrt((sums[1] - 2 * share * sums[2] + share**2 * sums[2].sum()).clip(0))
        # Where the centre decides more than an action's own noise, draws may miss a rare winner.
        if (sd**2 < sums[4] / draws - (sums[3] / draws) ** 2).any():
            share = np.maximum(share, 0.5 / draws / len(share))
        return share / share.sum(), error / sums[0].sum()


def _wins(
    mean: Float[Array, "m columns"],
    sd: Float[Array, "columns"],
    copies: int,
    rng: np.random.Generator,
) -> Float[Array, "m columns"]:
    """For each draw (row), each column's chance of beating the others' drawn scores."""
    drawn = rng.standard_normal(mean.shape)
    rows = np.arange(len(mean))
    drawn[:, -1] = largest_normal(copies, rng, len(mean))
    drawn = mean + sd * drawn
    winner = drawn.argmax(1)
    top = drawn[rows, winner]
    drawn[rows, winner] = -np.inf
    lead = mean - top[:, None]
    lead[rows, winner] = mean[rows, winner] - drawn.max(1)

    lead /= np.maximum(sd, LEAST)
    wins = special.ndtr(lead)
    wins[:, -1] = -np.expm1(copies * special.log_ndtr(-lead[:, -1]))
    if not sd.all():  # scores with no noise of their own can tie, and then share
        tied = ((mean == top[:, None]) & (sd == 0)) * np.append(np.ones(len(sd) - 1), copies)
        wins = np.where(sd == 0, tied / tied.sum(1, keepdims=True).clip(1), wins)
    return wins
