"""The one loop that repeats a Monte Carlo method, with more effort, until it is precise."""

import math
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

MARGIN = 1.5  # more effort than seems needed, since a short run tends to overrate its precision
GROWTH = 2.0, 7.0  # of the effort from one attempt to the next: the least and the most


def until_precise(
    attempt: Callable[[float], T],
    shortfall: Callable[[T], float],
    attempts: int,
    most_effort: float = math.inf,
    growth: tuple[float, float] = GROWTH,
) -> T:
    """The first result of `attempt(effort)` that is precise, or else the last. Effort starts at 1.

    `shortfall` says how many times too few effective draws a result has, so 1 or less is precise.
    The loop gives up early if that is NaN, or shows that more than `most_effort` would be needed.
    """
    effort = 1.0
    for _ in range(attempts):
        result = attempt(effort)
        short = shortfall(result)
        if not 1 < short <= most_effort / effort:
            break
        factor = min(max(MARGIN * short, growth[0]), growth[1])
        effort = min(effort * factor, most_effort)
    return result
