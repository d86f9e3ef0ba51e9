"""`rewards="ep"`: expectation propagation, with one scalar Gaussian site for each observation.

Each sweep runs the recursion on the current sites, takes every site out of its own score's
marginal, and refits it against what is left. Sweeps are parallel, and damped if they oscillate.

A site is good only where the belief that it was fitted against has its mass. Under a wide prior,
many sites taken at once would leave a narrow belief far from the data, from which EP diverges as
Newton's method does. So a sweep's step is cut until no marginal narrows too fast.

A row of weight w > 1 is w copies that share one site, so it gives what those copies would.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards.tilted import Tilted, log_mass, site
from pp_dts.inference.scores import posterior_scores
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations, join, take
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rewards import RewardFamily
from pp_dts.progress import ticker

TOLERANCE = 2e-3  # on the change of any score's marginal in a sweep, in standard deviations
ROUGH = 0.05  # the same, for sites that will soon be fitted again
NARROWING = 8.0  # the most that a sweep may divide a score's variance by
CUT = 4.0  # divides a step that does more, and multiplies it again at each later sweep
SHORTEST = 1e-12  # step, which is taken whatever it does
NEAR = 1.0  # a change below which sweeps are near enough to linear to be extrapolated
MEMORY = 10  # sweeps behind an extrapolation
WARM_SWEEPS = 40  # from old sites, which may lead astray; then EP starts from nothing
# a log of more rows starts from a sample of one row in so many
LONG = 2**15
SAMPLE = 6


class Sweep(NamedTuple):
    """The sites, and the marginals of the scores under them."""

    sites: Sites
    mean: Float[Array, "n"]
    variance: Float[Array, "n"]

    def tilted(self, data: Observations) -> Tilted:
        """Each row's likelihood against its cavity: its score's marginal without its own site.

        For a row of many copies, only one copy's share of the site is taken out.
        """
        copies = np.maximum(data.weights, 1.0)
        scales, targets, _ = self.sites.raised(1 / copies)
        variance = self.variance / np.maximum(1 - scales**2 * self.variance, 1e-14)
        mean = self.mean + variance * scales * (scales * self.mean - targets)
        return Tilted(data.rewards, mean, variance, data.weights / copies)


@np.errstate(all="ignore")  # the caller refuses what is not finite
def propagate(
    family: RewardFamily,
    data: Observations,
    fixed: Rows,
    root: Float[Array, "d r"],
    centre: Normal,
    sweeps: int,
    start: Sites | None = None,
    tick: Callable[[], None] | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[Sites, dict[str, Any]]:
    """The sites of a fixed point, beside the evidence `fixed`, and how the search ended.

    `root` is that of Σ_1, and `centre` the centre's prior. By default the sites `start` at
    nothing.
    """
    copies = np.maximum(data.weights, 1.0)
    likelihood = likelihood_of(family)
    say = ticker()

    def marginals(sites: Sites) -> Sweep:
        if tick:
            tick()
        else:
            say(f"EP on {len(copies):,} rows: sweep {number + 1}")
        rows = join(fixed, Rows.of(data, sites))
        scores, evidence = posterior_scores(rows, root, data.contexts, data.actions)
        return Sweep(sites, *scores.moments(centre.given(evidence)))

    change = np.inf if len(copies) else 0.0
    damping = 1.0
    step = 1.0
    number = 0
    now = marginals(start or Sites.none(len(copies)))
    past: list[Array] = []
    while change > tolerance and number < sweeps:
        last = now
        step = min(damping, CUT * step)
        new = site(likelihood, last.tilted(data)).raised(copies)
        past = [*past[-MEMORY:], _natural(last.sites, new)] if change < NEAR else []
        now = marginals(_blend(last.sites, new, step))
        while not (NARROWING * now.variance >= last.variance).all() and step > SHORTEST:
            step /= CUT
            now = marginals(_blend(last.sites, new, step))

        before = change
        change = _moved(last, now) / step
        damping = np.clip(damping * (0.6 if change > before else 1.1), 0.1, 1.0)
        number += 1
        if len(past) > 2 and tolerance < change < NEAR:
            ahead = marginals(_extrapolated(past, now, step))
            now = ahead if _moved(now, ahead) < NEAR else now
    return now.sites._replace(scores=now.mean), {"ep_sweeps": number, "ep_change": float(change)}


def refit(
    family: RewardFamily,
    data: Observations,
    fixed: Rows,
    root: Float[Array, "d r"],
    centre: Normal,
    sweeps: int,
    old: Sites | None,
    tick: Callable[[], None] | None = None,
    tolerance: float = TOLERANCE,
) -> tuple[Sites, dict[str, Any]]:
    """`propagate`, which is sooner done if the first rows have `old` sites.

    A long log starts from the sites of a sample, since the first sweeps from a prior cost most.
    """
    count = len(data.weights)
    order = np.argsort(data.actions, kind="stable")
    start = None
    if old and len(old.scales) and count <= max(LONG, SAMPLE * len(old.scales)):
        start = join(old, Sites.none(count - len(old.scales)))
    elif count > LONG:
        sample = order[::SAMPLE]
        start = Sites.none(count)
        found = refit(
            family, take(data, sample), fixed, root, centre, sweeps, None, tick, tolerance
        )[0]
        for whole, part in zip(start, found, strict=True):
            whole[sample] = part

    # Sweeps are quicker where each action's rows lie together.
    problem = (family, take(data, order), fixed, root, centre)
    back = np.argsort(order)
    if start:
        sites, ended = propagate(
            *problem, min(WARM_SWEEPS, sweeps), take(start, order), tick, tolerance
        )
    if not (start and ended["ep_change"] <= tolerance):
        sites, ended = propagate(*problem, sweeps, None, tick, tolerance)
    return take(sites, back), ended


@np.errstate(all="ignore")
def log_scales(family: RewardFamily, data: Observations, at: Sweep) -> float:
    """The log of the factors that give each site its likelihood's mass, against its cavity."""
    copies = np.maximum(data.weights, 1.0)
    tilted = at.tilted(data)
    scales, targets, _ = at.sites.raised(1 / copies)
    widened = 1 + scales**2 * tilted.variance
    stand_in = -((scales * tilted.mean - targets) ** 2 / widened + np.log(widened)) / 2
    return float(copies @ (log_mass(likelihood_of(family), tilted) - stand_in))


def _moved(last: Sweep, now: Sweep) -> float:
    """The largest change of a marginal, in its standard deviations."""
    moved = np.abs(now.mean - last.mean) * np.sqrt(now.variance)
    moved += np.abs(now.variance - last.variance) / 2
    return (moved / np.where(now.variance > 0, now.variance, 1)).max()


def _natural(old: Sites, new: Sites) -> Float[Array, "2 2 n"]:
    """The old sites' precisions and informations, and the way from there to the new."""
    start, end = (np.array([each.scales**2, each.scales * each.targets]) for each in (old, new))
    return np.array([start, end - start])


def _extrapolated(past: list[Float[Array, "2 2 n"]], now: Sweep, step: float) -> Sites:
    """Anderson's acceleration: the mix of `past` sweeps, from `_natural`, that would move least.

    Many rows that share a direction oscillate unless the step is short, and then the rest crawl.
    """
    sd = np.sqrt(now.variance)
    scaled = np.empty((len(past), 2, len(now.mean)))
    for row, (_, (precision, information)) in zip(scaled, past, strict=True):
        row[:] = precision * now.variance, (information - precision * now.mean) * sd
    earlier = scaled[:-1].reshape(len(past) - 1, -1)
    last = scaled[-1].ravel()
    earlier -= last
    mix = np.linalg.lstsq(earlier @ earlier.T, -earlier @ last, rcond=1e-14)[0]
    precision, information = mixed = np.zeros_like(scaled[0])
    for share, (start, way) in zip([*mix, 1 - mix.sum()], past, strict=True):
        mixed += share * (start + step * way)
    slope = information - precision * now.mean
    scales = np.sqrt(np.maximum(precision, now.sites.scales**2 / NARROWING))
    targets = scales * now.mean + slope / np.where(scales > 0, scales, 1.0)
    return Sites(scales, targets, now.sites.scores)


def _blend(old: Sites, new: Sites, step: float) -> Sites:
    """Move part of the way, in natural parameters."""
    scales = np.sqrt((1 - step) * old.scales**2 + step * new.scales**2)
    information = (1 - step) * old.scales * old.targets + step * new.scales * new.targets
    return Sites(scales, information / np.where(scales > 0, scales, 1.0), new.scores)
