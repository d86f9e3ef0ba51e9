"""The probability that Thompson sampling chooses each action.

Given the centre, the scores are independent Gaussians. So draw the centre and all the scores, and
for each action integrate its own score above the best of the others: Φ((mean - best) / sd). Every
draw then speaks of every action, where counting winners would speak of one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from pp_dts.agent.scores import Scores, finite
from pp_dts.model.inputs import check_memory
from pp_dts.reference.progress import ticker

DRAWS = (64, 4000)  # by default, the fewest and the most
DRAWS_A_ROW = (32, 256)  # of a log
WORK = 2**18  # scores drawn, between those
ERROR = 0.02  # of a chosen action's propensity, as a share of it; past this, draw again
AGAIN = 16  # times as many at most
AT_ONCE = 2**16  # scores, which then stay in the processor's cache
MOST_DRAWS = 2**14  # for a context that a log repeats
LEAST = 1e-300  # an eligible action's


class Chances:
    """The propensities under one belief, which must not be used up meanwhile."""

    def __init__(self, scores: Scores, centres: np.ndarray, rng: np.random.Generator) -> None:
        self._scores, self._centres, self._rng = scores, finite(centres), rng
        self._untried = np.ones(len(scores.order), bool)
        self._untried[scores.order[: scores.tried]] = False

    def of(
        self, context: np.ndarray, mask: Any = None, draws: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each action's propensity and its standard error."""
        count = len(self._untried)
        allowed = np.ones(count, bool) if mask is None else mask
        # Under one context the untried actions are alike, so one column stands for them all.
        alike = allowed & self._untried & (context.ndim == 1)
        columns = np.append(np.flatnonzero(allowed & ~alike), np.flatnonzero(alike)[:1])
        with np.errstate(all="ignore"):  # what is not finite is refused
            scores = self._scores.lines(context, columns)
        found, copies = np.zeros((2, count)), max(alike.sum(), 1)
        first = draws or int(np.clip(WORK // len(columns), *DRAWS))
        found[:, columns] = _integrate(scores, copies, self._centres, first, self._rng)
        more = int(min(first * min((found[1].sum() / ERROR) ** 2, AGAIN), DRAWS[1]))
        if draws is None and more > first:
            found[:, columns] = _integrate(scores, copies, self._centres, more, self._rng)
        found[:, alike] = found[:, columns[-1:]] / copies
        return np.maximum(found[0], LEAST * allowed), found[1]

    def of_many(self, rounds: np.ndarray, expand: Callable[..., Any], draws: Any) -> np.ndarray:
        """(n, K), where `expand` makes a context of each round. Equal ones pool their draws."""
        check_memory(len(rounds) * len(self._untried), "The propensities", "Use fewer rows")
        draws = draws or int(np.clip(WORK // len(self._untried), *DRAWS_A_ROW))
        distinct, back, counts = np.unique(rounds, axis=0, return_inverse=True, return_counts=True)
        shares, tick = np.zeros((len(distinct), len(self._untried))), ticker()
        for row, (own, count) in enumerate(zip(distinct, counts, strict=True)):
            shares[row] = self.of(expand(own), None, max(draws, min(draws * count, MOST_DRAWS)))[0]
            tick(f"Propensities: context {row + 1} of {len(distinct)}")
        return shares[back.ravel()]


def _integrate(
    scores: np.ndarray, copies: int, centres: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's share and its error. The last is the best of `copies` like actions."""
    (size, _), sd = scores.shape, scores[:, -1]
    # What all scores share cancels. Taking it out keeps equal scores equal, to the last digit.
    lines = np.ascontiguousarray((scores[:, :-1] - scores[0, :-1]).T)
    sums, step, first = np.zeros((3, size)), max(1, AT_ONCE // size), rng.integers(len(centres))
    for done in range(0, draws, step):
        picked = centres[(first + np.arange(done, min(done + step, draws))) % len(centres)]
        wins = _wins(picked @ lines[:-1] + lines[-1], sd, copies, rng)
        total = wins.sum(1)
        sums += wins.sum(0), np.einsum("ij,ij->j", wins, wins), total @ wins

    # Dividing by the sum, which is 1 on average, takes out the noise that all shares have.
    share = sums[0] / sums[0].sum()
    squares = sums[1] - 2 * share * sums[2] + share**2 * sums[2].sum()
    error = np.sqrt(squares.clip(0)) / sums[0].sum()
    # Where the centre decides more than an action's own noise, the draws may miss a rare winner.
    if (sd < (centres[:64] @ lines[:-1]).std(0)).any():
        share = np.maximum(share, 0.5 / draws / size)
    return share / share.sum(), error


def _wins(mean: np.ndarray, sd: np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    """For each draw (row), each column's chance of beating the others' drawn scores."""
    drawn, rows = rng.standard_normal(mean.shape), np.arange(len(mean))
    drawn[:, -1] = special.ndtri_exp(-rng.standard_exponential(len(mean)) / copies)
    drawn = mean + sd * drawn
    winner = drawn.argmax(1)
    top, drawn[rows, winner] = drawn[rows, winner], -np.inf
    lead = mean - top[:, None]
    lead[rows, winner] = mean[rows, winner] - drawn.max(1)

    with np.errstate(over="ignore"):
        lead /= np.maximum(sd, LEAST)
    wins = special.ndtr(lead)
    wins[:, -1] = -np.expm1(copies * special.log_ndtr(-lead[:, -1]))
    if not sd.all():  # scores with no noise of their own can tie, and then share
        tied = ((mean == top[:, None]) & (sd == 0)) * np.append(np.ones(len(sd) - 1), copies)
        wins = np.where(sd == 0, tied / tied.sum(1, keepdims=True).clip(1), wins)
    return wins
