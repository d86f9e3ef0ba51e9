"""`rewards="ep"`: expectation propagation, with one scalar Gaussian site for each observation.

Each sweep runs the recursion on the current sites, takes every site out of its own score's
marginal, and refits it against what is left. Sweeps are parallel, and damped if they oscillate.

A site is good only where the belief that it was fitted against has its mass. Under a wide prior,
many sites taken at once would leave a narrow belief far from the data, from which EP diverges as
Newton's method does. So a sweep's step is cut until no marginal narrows too fast.

A row of weight w > 1 is w copies that share one site, so it gives what those copies would.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards.tilted import log_mass, site
from pp_dts.inference.scores import posterior_scores
from pp_dts.model.compiling import compiled
from pp_dts.model.history import Observations, join
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import by_rows

TOLERANCE = 2e-3  # on the change of any score's marginal in a sweep, in standard deviations
NARROWING = 8.0  # the most that a sweep may divide a score's variance by
CUT = 4.0  # divides a step that does more, and multiplies it again at each later sweep
SHORTEST = 1e-12  # step, which is taken whatever it does
NEAR = 1.0  # a change below which sweeps are near enough to linear to be extrapolated
MEMORY = 10  # sweeps behind an extrapolation
WARM_SWEEPS = 40  # from old sites, which may lead astray; then EP starts from nothing


class Sweep(NamedTuple):
    """The sites, and the marginals of the scores under them."""

    sites: Sites
    mean: np.ndarray
    variance: np.ndarray

    def cavities(self, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each score's mean and variance without its own site, or one of its `copies`."""
        weights, targets, _ = self.sites.raised(1 / copies)
        variance = self.variance / np.maximum(1 - weights**2 * self.variance, 1e-14)
        return self.mean + variance * weights * (weights * self.mean - targets), variance


@np.errstate(all="ignore")  # the caller refuses what is not finite
def propagate(
    family: RewardFamily,
    data: Observations,
    fixed: Rows,
    spread: Any,
    centre: Normal,
    sweeps: int,
    start: Sites | None = None,
    tick: Callable[[], None] = lambda: None,
) -> tuple[Sites, dict[str, Any]]:
    """The sites of a fixed point, beside the evidence `fixed`, and how the search ended.

    `spread` is the root of Σ_1 and `centre` the centre's prior. By default the sites `start` at
    nothing.
    """
    copies = np.maximum(data.weights, 1.0)
    tilt = functools.partial(_site, family)

    def marginals(sites: Sites) -> Sweep:
        rows = join(fixed, Rows.of(data, sites))
        scores, posterior = posterior_scores(rows, spread, centre, data.contexts, data.actions)
        return Sweep(sites, *scores.moments(posterior))

    def refitted(last: Sweep) -> Sites:
        cavities = last.cavities(copies)
        return by_rows(tilt, data.rewards, *cavities, data.weights / copies).raised(copies)

    now = marginals(start or Sites.none(len(copies)))
    change, damping, step, number = np.inf if len(copies) else 0.0, 1.0, 1.0, 0
    past: list[tuple[Sites, Sites]] = []
    while change > TOLERANCE and number < sweeps:
        last, new, step = now, refitted(now), min(damping, CUT * step)
        past = [*past[-MEMORY:], (last.sites, new)] if change < NEAR else []
        now = marginals(_blend(last.sites, new, step))
        while not (NARROWING * now.variance >= last.variance).all() and step > SHORTEST:
            step /= CUT
            now = marginals(_blend(last.sites, new, step))

        before, change = change, _moved(last, now) / step
        damping = np.clip(damping * (0.6 if change > before else 1.1), 0.1, 1.0)
        number += 1
        if len(past) > 2 and TOLERANCE < change < NEAR:
            ahead = marginals(_extrapolated(past, now, step))
            now = ahead if _moved(now, ahead) < NEAR else now
        tick()
    return now.sites._replace(scores=now.mean), {"ep_sweeps": number, "ep_change": float(change)}


def refit(
    family: RewardFamily,
    data: Observations,
    fixed: Rows,
    spread: Any,
    centre: Normal,
    sweeps: int,
    old: Sites | None,
    tick: Callable[[], None] = lambda: None,
) -> tuple[Sites, dict[str, Any]]:
    """`propagate`, which is sooner done if the first rows have `old` sites."""
    problem = family, data, fixed, spread, centre
    if old and len(old.weights):
        start = join(old, Sites.none(len(data.weights) - len(old.weights)))
        sites, ended = propagate(*problem, min(WARM_SWEEPS, sweeps), start, tick)
        if ended["ep_change"] <= TOLERANCE:
            return sites, ended
    return propagate(*problem, sweeps, None, tick)


def log_scales(family: RewardFamily, data: Observations, at: Sweep) -> float:
    """The log of the factors that give each site its likelihood's mass, against its cavity."""
    copies = np.maximum(data.weights, 1.0)
    (mean, variance), (weights, targets, _) = at.cavities(copies), at.sites.raised(1 / copies)
    mass = functools.partial(_log_mass, family)
    likelihood = by_rows(mass, data.rewards, mean, variance, data.weights / copies)
    widened = 1 + weights**2 * variance
    stand_in = -((weights * mean - targets) ** 2 / widened + np.log(widened)) / 2
    return float(copies @ (likelihood - stand_in))


def _moved(last: Sweep, now: Sweep) -> float:
    """The largest change of a marginal, in its standard deviations."""
    moved = np.abs(now.mean - last.mean) * np.sqrt(now.variance)
    moved += np.abs(now.variance - last.variance) / 2
    return (moved / np.where(now.variance > 0, now.variance, 1)).max()


def _extrapolated(past: list[tuple[Sites, Sites]], now: Sweep, step: float) -> Sites:
    """Anderson's acceleration: the mix of past sweeps, each (sites, refit), that would move least.

    Many rows that share a direction oscillate unless the step is short, and then the rest crawl.
    """
    weights, targets = np.moveaxis(np.array(past), 2, 0)[:2]
    natural = np.stack([weights**2, weights * (targets - weights * now.mean)], axis=2)
    old, moves = natural[:, 0], natural[:, 1] - natural[:, 0]
    scaled = (moves * [now.variance, np.sqrt(now.variance)]).reshape(len(past), -1)
    mix = np.linalg.lstsq((scaled[-1] - scaled[:-1]).T, scaled[-1], rcond=1e-8)[0]
    precision, pull = np.tensordot(np.append(mix, 1 - mix.sum()), old + step * moves, 1)
    root = np.sqrt(np.maximum(precision, now.sites.weights**2 / NARROWING))
    return Sites(root, root * now.mean + pull / np.where(root > 0, root, 1.0), now.sites.scores)


def _blend(old: Sites, new: Sites, step: float) -> Sites:
    """Move part of the way, in natural parameters."""
    weights = np.sqrt((1 - step) * old.weights**2 + step * new.weights**2)
    information = (1 - step) * old.weights * old.targets + step * new.weights * new.targets
    return Sites(weights, information / np.where(weights > 0, weights, 1.0), new.scores)


_site, _log_mass = compiled(site), compiled(log_mass)
