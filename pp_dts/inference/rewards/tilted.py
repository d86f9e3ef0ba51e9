"""One observation against a Gaussian belief about its score: the integral that EP needs.

The product of the two, the tilted distribution, can have two very different scales: a belief
thousands wide, cut off by a sigmoid one unit wide. Fixed nodes miss one of them. So the line is
cut into panels that grow geometrically from the mode, with more around a score of zero, where
link functions bend, and each panel gets a Gauss-Legendre rule.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.evidence import Sites
from pp_dts.model.rewards import RewardFamily, curvature, slope

NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)
LADDER = np.linspace(0.0, 1.0, 8)
BENDS = np.array([-24.0, -9.0, -3.0, 0.0, 3.0, 9.0, 24.0])
REACH = 8.0  # belief standard deviations either side of the mode
WEAKEST = 1e-9  # a site's precision, relative to the belief's: rows cannot hold a negative one
FAINTEST = 1e-3  # the least change to a belief that is integrated, relative to its size


def site(
    family: RewardFamily, rewards: Array, mean: Array, variance: Array, power: Any = 1.0
) -> Sites:
    """The Gaussian sites that move beliefs N(mean, variance) to the tilted moments. All (n,).

    Each likelihood is raised to its `power`.
    """
    known = variance <= 0
    variance = jnp.where(known, 1.0, variance)

    # A faint power would be lost in the integral's error. Its site is a share of a stronger one's.
    effect = variance * (1 + curvature(family, mean, rewards) + slope(family, mean, rewards) ** 2)
    raised = jnp.fmax(power, FAINTEST / effect.clip(FAINTEST))

    mode = find_mode(family, rewards, mean, jnp.sqrt(variance), raised)
    bend = raised * curvature(family, mode, rewards)
    offsets, widths, log_density = _nodes(family, rewards, raised, mean, variance, mode, bend)
    mass = widths * jnp.exp(log_density - log_density.max(axis=1, keepdims=True))
    total, first, second = ((mass * offsets**order).sum(axis=1) for order in range(3))
    shift, tilted_variance = mode - mean + first / total, second / total - (first / total) ** 2

    precision = jnp.maximum(1 / tilted_variance - 1 / variance, WEAKEST / variance)
    pull = shift * (precision + 1 / variance)  # the site's slope at the belief's mean

    # Under a very narrow belief that difference is rounding, and the likelihood is a parabola.
    narrow = variance * (1 + bend) < 1e-4
    precision = jnp.where(narrow, jnp.maximum(bend, WEAKEST), precision)
    rise = raised * slope(family, mode, rewards)
    pull = jnp.where(narrow, rise + precision * (mode - mean), pull)

    weights, share = jnp.sqrt(precision), jnp.sqrt(power / raised)
    parts = share * weights, share * (weights * mean + pull / weights), mean + shift
    return Sites(*(jnp.where(known, 0.0, part) for part in parts))


def find_mode(
    family: RewardFamily, rewards: Array, mean: Array, sd: Array, power: Any = 1.0
) -> Array:
    """The tilted mode, by bisection. Only the slope's sign is used, so overflow does no harm."""

    def halve(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        at, step = carry
        distance = at * (1 + jnp.abs(at)) ** 3  # fine near the mean, yet reaching far
        score = mean + sd * distance
        rise = sd * power * slope(family, score, rewards) - distance
        uphill = jnp.where(jnp.isnan(rise), -score, rise)
        return at + jnp.where(uphill > 0, step, -step), step / 2

    at, _ = jax.lax.fori_loop(0, 36, halve, (jnp.zeros_like(mean), jnp.array(64.0)))
    return mean + sd * at * (1 + jnp.abs(at)) ** 3


def log_mass(
    family: RewardFamily, rewards: Array, mean: Array, variance: Array, power: Array
) -> Array:
    """The log of each likelihood, raised to its `power`, averaged over its belief. All (n,)."""
    known = variance <= 0
    variance = jnp.where(known, 1.0, variance)
    mode = find_mode(family, rewards, mean, jnp.sqrt(variance), power)
    bend = power * curvature(family, mode, rewards)
    _, widths, log_density = _nodes(family, rewards, power, mean, variance, mode, bend)
    total = jax.nn.logsumexp(log_density, axis=1, b=widths)
    total -= ((mode - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance)) / 2
    return jnp.where(known, power * family.log_likelihood(mean, rewards), total)


def _nodes(
    family: RewardFamily,
    rewards: Array,
    power: Array,
    mean: Array,
    variance: Array,
    mode: Array,
    bend: Array,
) -> tuple[Array, Array, Array]:
    """The rule's nodes as offsets from the mode, their widths, and the tilted log density there."""
    local = jax.lax.rsqrt(1 / variance + bend)[:, None]
    reach = REACH * jnp.sqrt(variance)[:, None]
    ladder = local * (reach / local) ** LADDER
    bends = jnp.clip(BENDS - mode[:, None], -reach, reach)
    edges = _merge(jnp.hstack([-ladder[:, ::-1], 0 * local, ladder]), bends)

    half = jnp.diff(edges)[:, :, None] / 2
    offsets = (edges[:, :-1, None] + half * (1 + NODES)).reshape(len(mean), -1)
    widths = (half * WEIGHTS).reshape(offsets.shape)

    gap = (mode - mean)[:, None]
    log_density = power[:, None] * family.log_likelihood(mode[:, None] + offsets, rewards[:, None])
    log_density -= offsets * (offsets + 2 * gap) / (2 * variance[:, None])
    # A family's own arithmetic overflows only where its likelihood has vanished.
    return offsets, widths, jnp.where(jnp.isnan(log_density), -jnp.inf, log_density)


def _merge(first: Array, second: Array) -> Array:
    """Merge sorted rows, by insertion: a general sort costs more than the integral."""
    for value in second.T[:, :, None]:
        below = jnp.pad(first, ((0, 0), (1, 0)), constant_values=-jnp.inf)
        above = jnp.pad(first, ((0, 0), (0, 1)), constant_values=jnp.inf)
        first = jnp.clip(value, below, above)
    return first
