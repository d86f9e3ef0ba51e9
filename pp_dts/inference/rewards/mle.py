"""`rewards="mle"`: a Gaussian at each action's maximum likelihood estimate, section 3.1.2.

Departure from the paper: the maximum in (10) does not exist for an action with fewer than d
observations, or with separable ones. So ridge · ‖θ‖² / 2 is subtracted while looking for it.
The ridge is not added to Ĝ of (11), and an untried action gives no evidence.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.evidence import Sites
from pp_dts.inference.linalg import solve_square
from pp_dts.model.compiling import compiled
from pp_dts.model.history import Observations
from pp_dts.model.rewards import RewardFamily, curvature, slope
from pp_dts.model.tracing import padded, to_numpy

T = TypeVar("T")
CHUNK = 32  # rows taken at a time, so that work follows an action's rows and not the longest's
MAX_STEPS = 300
TOLERANCE = 1e-12  # on the log-likelihood still to be gained


class Span(NamedTuple):
    """One action's `size` rows; `fetch` gives (contexts, rewards, weights) at row numbers."""

    fetch: Callable[[Array], tuple[Array, ...]]
    size: Array

    def part(self, at: Array) -> tuple[Array, ...]:
        """The rows at these numbers. Those past the end have zero contexts."""
        contexts, *rest = self.fetch(jnp.minimum(at, self.size - 1))
        return contexts * (at < self.size)[:, None], *rest

    def reduce(self, step: Callable[..., T], start: T) -> T:
        """Fold `step(carry, contexts, rewards, weights)` over chunks."""

        def body(chunk: Array, carry: T) -> T:
            return step(carry, *self.part(chunk * CHUNK + jnp.arange(CHUNK)))

        return jax.lax.fori_loop(0, -(-self.size // CHUNK), body, start)


class Point(NamedTuple):
    """A point of Newton's method."""

    theta: Array
    value: Array
    step: Array
    remaining: Array  # the Newton decrement


def maximise(family: RewardFamily, rows: Span, ridge: float, start: Array) -> tuple[Array, Array]:
    """θ̂ of (10) for one action, by damped Newton steps, and whether they converged."""

    def evaluate(theta: Array) -> Point:
        def add(sums: tuple[Array, ...], x: Array, y: Array, weights: Array) -> Any:
            scores = x @ theta
            return (
                sums[0] + (weights * family.log_likelihood(scores, y)).sum(),
                sums[1] + (weights * slope(family, scores, y)) @ x,
                sums[2] + (x.T * (weights * curvature(family, scores, y))) @ x,
            )

        penalty = -ridge * theta @ theta / 2, -ridge * theta, ridge * jnp.eye(len(theta))
        value, gradient, hessian = rows.reduce(add, penalty)
        step = solve_square(hessian, gradient)
        return Point(theta, value, step, jnp.abs(gradient @ step))

    def improve(carry: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        best, length, steps = carry
        trial = evaluate(best.theta + length * best.step)
        better = trial.value >= best.value - 1e-13 * jnp.abs(best.value)
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, best)
        return best, jnp.where(better, 1.0, length / 4), steps + 1

    unvisited = Point(start, jnp.array(-jnp.inf), jnp.zeros_like(start), jnp.array(jnp.inf))
    best, _, _ = jax.lax.while_loop(
        lambda carry: (carry[0].remaining > TOLERANCE) & (carry[2] < MAX_STEPS),
        improve,
        (unvisited, jnp.array(1.0), jnp.array(0)),
    )
    converged = best.remaining <= TOLERANCE
    return best.theta + converged * best.step, converged


def laplace(family: RewardFamily, scores: Array, rewards: Array, weights: Array) -> Sites:
    """From the scores at θ̂, the sites that sum to Ĝ of (11) and B̂ = Ĝ θ̂."""
    root = jnp.sqrt(weights * curvature(family, scores, rewards))
    return Sites(root, root * scores, scores)


def at_maxima(
    family: RewardFamily, data: Observations, ridge: float
) -> tuple[Sites, dict[str, Any]]:
    """Every row's site, and how many actions' searches failed."""
    order = np.argsort(data.actions, kind="stable")
    _, slots, counts = np.unique(data.actions[order], return_inverse=True, return_counts=True)
    counts = np.pad(counts, (0, padded(len(counts)) - len(counts)))
    rows = data.contexts[order], slots, data.rewards[order], data.weights[order]
    filled = (np.resize(c, (padded(len(order), least=CHUNK), *c.shape[1:])) for c in rows)
    sites, failures = to_numpy(_at_maxima(family, Observations(*filled), counts, ridge))
    return Sites(*np.array(sites)[:, np.argsort(order)]), {"mle_failures": int(failures)}


@compiled
def _at_maxima(
    family: RewardFamily, data: Observations, counts: Array, ridge: float
) -> tuple[Sites, Array]:
    contexts, slots, rewards, weights = data

    def one(span: tuple[Array, Array]) -> tuple[Array, Array]:
        start, count = span
        rows = Span(lambda at: tuple(c[start + at] for c in (contexts, rewards, weights)), count)
        return maximise(family, rows, ridge, jnp.zeros(contexts.shape[1]))

    theta, converged = jax.lax.map(one, (jnp.cumsum(counts) - counts, counts))
    return laplace(family, (contexts * theta[slots]).sum(1), rewards, weights), (~converged).sum()
