"""One observation against a Gaussian belief about its score: the integral that EP needs.

The product of the two is the tilted distribution. Each row takes the cheapest rule that suits it.
In a long log most beliefs are so narrow that the log-likelihood is a parabola across them, or
nearly. At the other end, a belief may be thousands wide and cut off by a sigmoid one unit wide.
Then the line is cut into panels that grow geometrically from the mode, with more around a score of
zero, where link functions bend, and each panel gets a Gauss-Legendre rule. Most such clicks have a
quicker way, in `_on_noise`.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pp_dts.inference.evidence import Sites
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import take
from pp_dts.model.likelihood import Likelihood

NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)  # of a panel
HERMITE = np.polynomial.hermite_e.hermegauss(7)  # the nodes and weights for a narrow belief
NOISE = np.linspace(-26.0, 26.0, 53)  # the trapezoid rule's nodes for logistic noise
LOGISTIC = special.expit(NOISE) * special.expit(-NOISE)  # and its weights
LADDER = np.linspace(0.0, 1.0, 8)
NEAR_ZERO = np.array([-24.0, -9.0, -3.0, 0.0, 3.0, 9.0, 24.0])
REACH = 8.0  # belief standard deviations either side of the mode
NARROW = 1e-4  # the roughness below which a log-likelihood counts as a parabola
WEAKEST = 1e-9  # a site's precision, relative to the belief's: rows cannot hold a negative one
FAINTEST = 1e-3  # the least change to a belief that is integrated, relative to its size
AT_ONCE = 2**15  # nodes, which then stay in the processor's cache


class Tilted(NamedTuple):
    """Beliefs N(mean, variance), each times the likelihood of a reward to a power."""

    rewards: Float[Array, "*n"]  # those of one row may be plain numbers
    mean: Float[Array, "*n"]
    variance: Float[Array, "*n"]
    power: Float[Array, "*n"]


def site(likelihood: Likelihood, tilted: Tilted) -> Sites:
    """The Gaussian sites that move the beliefs to the tilted moments."""
    raised, roughness, precision, slope = _parabola(likelihood, tilted)
    limits, rules = SMOOTH_RULES if likelihood.smooth else ANY_RULES
    chosen = limits.searchsorted(roughness)
    for number, (rule, nodes) in enumerate(rules, 1):
        for at in _chunks((chosen == number).nonzero()[0], nodes):
            precision[at], slope[at] = rule(likelihood, take(raised, at))
    return _as_sites(tilted, raised.power, precision, slope)


def one_site(likelihood: Likelihood, tilted: Tilted) -> Sites:
    """`site` for one row of plain numbers, whose arithmetic is far quicker than an array's."""
    raised, roughness, precision, slope = _parabola(likelihood, tilted)
    limits, rules = SMOOTH_RULES if likelihood.smooth else ANY_RULES
    chosen = limits.searchsorted(roughness)
    if chosen:
        precision, slope = rules[chosen - 1][0](likelihood, raised)
    return _as_sites(tilted, raised.power, precision, slope)


def _parabola(likelihood: Likelihood, tilted: Tilted) -> tuple[Tilted, Any, Any, Any]:
    """What is to be integrated, how rough that is, and the site that suits it where it is not.

    A site is its precision, and its slope at the belief's mean.
    """
    rewards, mean, variance, power = tilted
    slope, curvature = likelihood.derivatives(mean, rewards)
    # How much the log-likelihood, or its shape, changes across the belief.
    roughness = variance * (1 + curvature + slope**2)
    # A faint power would be lost in the integral's error. Its site is a share of a stronger one's.
    raised = np.fmax(power, FAINTEST / np.maximum(roughness, FAINTEST))
    roughness *= np.maximum(raised, 1.0) ** 2
    precision = np.maximum(raised * curvature, WEAKEST)
    return Tilted(rewards, mean, variance, raised), roughness, precision, raised * slope


def _as_sites(tilted: Tilted, raised: Any, precision: Any, slope: Any) -> Sites:
    """From the precision and slope that were found for the `raised` power."""
    _, mean, variance, power = tilted
    scales = precision**0.5
    share = (power / raised) ** 0.5
    fitted_at = mean + variance * slope / (1 + variance * precision)
    return Sites(share * scales, share * (scales * mean + slope / scales), fitted_at)


def find_mode(likelihood: Likelihood, tilted: Tilted) -> Float[Array, "n"]:
    """The tilted mode, by repeated section. Only the slope's sign is used, so overflow is safe."""
    rewards, mean, variance, power = (column[:, None] for column in tilted)
    bits = 6 if len(mean) <= 16 else 1  # few rows take many cuts at once, since calls cost most
    sd = np.sqrt(variance)
    low = np.full(mean.shape, -128.0)
    step = 256.0
    cuts = 2**bits

    def distance(at: np.ndarray) -> np.ndarray:
        stretch = 1 + np.abs(at)
        return at * stretch * stretch * stretch  # fine near 0, yet reaching far

    for _ in range(36 // bits):
        step /= cuts
        far = distance(low + step * np.arange(1, cuts))
        score = mean + sd * far
        rise = sd * power * likelihood.derivatives(score, rewards)[0] - far
        low += step * (np.where(np.isnan(rise), -score, rise) > 0).sum(1, keepdims=True)
    return (mean + sd * distance(low + step / 2))[:, 0]


def log_mass(likelihood: Likelihood, tilted: Tilted) -> Float[Array, "n"]:
    """The log of each likelihood, raised to its power, averaged over its belief."""
    total = tilted.power * likelihood.log(tilted.mean, tilted.rewards)  # where the score is known
    for at in _chunks(np.flatnonzero(tilted.variance > 0), 128):
        some = take(tilted, at)
        mode, _, widths, log_density = _panels(likelihood, some)
        total[at] = special.logsumexp(log_density, axis=1, b=widths)
        total[at] -= (mode - some.mean) ** 2 / some.variance / 2
        total[at] -= np.log(2 * np.pi * some.variance) / 2
    return total


def _chunks(rows: np.ndarray, nodes: int) -> Iterator[np.ndarray]:
    size = AT_ONCE // nodes
    return (rows[first : first + size] for first in range(0, len(rows), size))


def _matched(variance: np.ndarray, mass: Any, first: Any, second: Any, origin: Any = 0.0) -> Any:
    """A site's precision and slope, from the tilted moments about the belief's mean + `origin`."""
    shift = first / mass
    precision = np.maximum(1 / (second / mass - shift**2) - 1 / variance, WEAKEST / variance)
    return precision, (origin + shift) * (precision + 1 / variance)


def _on_grid(nodes: np.ndarray, moments: np.ndarray, likelihood: Likelihood, tilted: Tilted) -> Any:
    """By fixed `nodes`, in the belief's standard deviations, whose middle one is zero."""
    rewards, mean, variance, power = tilted
    sd = variance**0.5
    logs = likelihood.log(mean + np.multiply.outer(nodes, sd), rewards)
    mass, first, second = moments.dot(np.exp(power * (logs - logs[len(nodes) // 2])))
    return _matched(variance, mass, sd * first, variance * second)


def _on_wide(likelihood: Likelihood, tilted: Tilted) -> Any:
    """By `_on_noise` for the rows that allow it, and by panels for the rest."""
    if not likelihood.logistic:
        return _on_panels(likelihood, tilted)
    rewards, mean, variance, power = tilted
    # A reward that is more of a surprise would need noise beyond the nodes.
    foreseen = (2 * rewards - 1) * mean > -np.minimum(variance / 4, REACH * variance**0.5)
    rest = ~foreseen | (power != 1)
    found = np.array(_on_noise(tilted))
    if rest.any():
        found[:, rest] = _on_panels(likelihood, Tilted(*np.array(tilted)[:, rest]))
    return found


def _on_noise(tilted: Tilted) -> Any:
    """For a click under a wide belief. It says that the score is above some logistic noise.

    Given that noise the tilted distribution is a truncated Gaussian, whose moments are known.
    """
    rewards, mean, variance, _ = tilted
    sign = 2 * rewards - 1
    sd = variance**0.5
    above = np.add.outer(NOISE, sign * mean) / sd
    density = np.exp(-above * above / 2) / (2 * np.pi) ** 0.5
    mass = LOGISTIC.dot(special.ndtr(above))
    first = sign * sd * LOGISTIC.dot(density)
    second = variance * (mass - LOGISTIC.dot(above * density))
    return _matched(variance, mass, first, second)


def _on_panels(likelihood: Likelihood, tilted: Tilted) -> Any:
    shape = np.shape(tilted.mean)
    tilted = Tilted(*np.atleast_1d(*tilted))
    rewards, mean, variance, power = tilted
    mode, offsets, widths, log_density = _panels(likelihood, tilted)
    mass = widths * np.exp(log_density - log_density.max(axis=1, keepdims=True))
    moments = mass.sum(1), np.vecdot(mass, offsets), np.vecdot(mass, offsets**2)
    matched = _matched(variance, *moments, mode - mean)

    # Under a very narrow belief that precision is rounding, and the likelihood is a parabola.
    slope, curvature = (power * part for part in likelihood.derivatives(mode, rewards))
    precision = np.maximum(curvature, WEAKEST)
    parabola = precision, slope + precision * (mode - mean)
    return np.where(variance * (1 + curvature) < NARROW, parabola, matched).reshape(2, *shape)


def _panels(likelihood: Likelihood, tilted: Tilted) -> tuple[np.ndarray, ...]:
    """The mode, the nodes as offsets from it, their widths, and the tilted log density there."""
    mode = find_mode(likelihood, tilted)[:, None]
    rewards, mean, variance, power = (column[:, None] for column in tilted)
    local = (1 / variance + power * likelihood.derivatives(mode, rewards)[1]) ** -0.5
    reach = REACH * np.sqrt(variance)
    ladder = local * (reach / local) ** LADDER
    edges = np.sort(
        np.hstack([-ladder, 0 * local, ladder, np.clip(NEAR_ZERO - mode, -reach, reach)])
    )

    half = np.diff(edges)[:, :, None] / 2
    offsets = (edges[:, :-1, None] + half * (1 + NODES)).reshape(len(mean), -1)
    log_density = power * likelihood.log(mode + offsets, rewards)
    log_density -= offsets * (offsets + 2 * (mode - mean)) / (2 * variance)
    # A family's own arithmetic overflows only where its likelihood has vanished.
    log_density[np.isnan(log_density)] = -np.inf
    return mode[:, 0], offsets, (half * WEIGHTS).reshape(offsets.shape), log_density


def _grid_rule(nodes: np.ndarray, weights: np.ndarray) -> tuple[Any, int]:
    moments = weights * nodes ** np.arange(3)[:, None]
    return functools.partial(_on_grid, nodes, moments), len(nodes)


# The roughness at which each rule takes over from the one before, and the rules with their sizes.
EVEN = np.linspace(-12, 12, 97)  # the trapezoid rule's nodes; a roughness r moves the mode by √r
ANY_RULES = np.array([NARROW]), [(_on_panels, 128)]
SMOOTH_RULES = (
    np.array([NARROW, 0.25, 32.0]),
    [
        _grid_rule(*HERMITE),
        _grid_rule(EVEN, np.exp(-(EVEN**2) / 2)),
        (_on_wide, 128),
    ],
)
