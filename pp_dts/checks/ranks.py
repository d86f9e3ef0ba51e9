"""Whether ranks are uniform, by simultaneous bands on their empirical distribution function."""

from typing import NamedTuple

import numpy as np
from scipy import stats

SIMULATIONS = 20_000
POINTS = 40  # where the distribution function is compared


class Uniformity(NamedTuple):
    """Distribution functions on a `grid`, a band that holds them all, and a p-value for each."""

    grid: np.ndarray  # (points,)
    ecdf: np.ndarray  # (quantities, points)
    low: np.ndarray
    high: np.ndarray
    p_values: np.ndarray  # already multiplied by the number of quantities


def uniformity(ranks: np.ndarray, draws: int, level: float) -> Uniformity:
    """Test `ranks` (problems, quantities), each in 0 .. draws, at an overall `level`.

    The statistic is the smallest binomial tail probability along the distribution function. Its
    null distribution is simulated, and Bonferroni's rule covers the quantities.
    """
    problems, quantities = ranks.shape
    cuts = np.unique(np.linspace(0, draws + 1, POINTS + 1).round().astype(int))
    grid = cuts[1:-1] / (draws + 1)
    possible = np.arange(problems + 1)[:, None]
    tails = np.minimum(
        stats.binom.cdf(possible, problems, grid), stats.binom.sf(possible - 1, problems, grid)
    )

    def smallest_tail(counts: np.ndarray) -> np.ndarray:
        return tails[counts, np.arange(len(grid))].min(1)

    cells = np.random.default_rng(0).multinomial(problems, np.diff(cuts) / (draws + 1), SIMULATIONS)
    null = np.sort(smallest_tail(cells.cumsum(1)[:, :-1]))
    counts = (ranks.T[:, :, None] < cuts[1:-1]).sum(1)
    as_extreme = np.searchsorted(null, smallest_tail(counts), side="right")
    inside = tails >= null[max(int(level / quantities * (SIMULATIONS + 1)) - 1, 0)]
    return Uniformity(
        grid,
        counts / problems,
        inside.argmax(0) / problems,
        1 - inside[::-1].argmax(0) / problems,
        np.minimum(quantities * (as_extreme + 1) / (SIMULATIONS + 1), 1.0),
    )
