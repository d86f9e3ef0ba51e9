"""`rewards="mle"`: a Gaussian at each action's maximum likelihood estimate, section 3.1.2.

Departure from the paper: the maximum in (10) does not exist for an action with fewer than d
observations, or with separable ones. So ridge · ‖θ‖² / 2 is subtracted while looking for it.
The ridge is not added to Ĝ of (11), and an untried action gives no evidence.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.grouping import Rows, absorb, no_evidence
from pp_dts.inference.linalg import solve_square
from pp_dts.inference.recursion import Evidence
from pp_dts.model.rewards import RewardFamily, curvature, slope

MAX_STEPS = 300
TOLERANCE = 1e-12  # on the log-likelihood still to be gained


class Point(NamedTuple):
    """A point of Newton's method."""

    theta: Array
    value: Array
    step: Array
    remaining: Array  # the Newton decrement


def maximise(family: RewardFamily, rows: Rows, ridge: float, start: Array) -> tuple[Array, Array]:
    """θ̂ of (10) for one action, by damped Newton steps, and whether they converged."""

    def evaluate(theta: Array) -> Point:
        def add(sums: tuple[Array, ...], x: Array, y: Array) -> tuple[Array, Array, Array]:
            scores = x @ theta
            return (
                sums[0] + family.log_likelihood(scores, y).sum(),
                sums[1] + slope(family, scores, y) @ x,
                sums[2] + (x.T * curvature(family, scores, y)) @ x,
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


def laplace(family: RewardFamily, rows: Rows, theta: Array) -> Evidence:
    """The evidence with Ĝ of (11) and B̂ = Ĝ θ̂."""

    def add(evidence: Evidence, contexts: Array, rewards: Array) -> Evidence:
        scores = contexts @ theta
        weights = jnp.sqrt(curvature(family, scores, rewards))
        return absorb(evidence, contexts, weights, weights * scores)

    return rows.reduce(add, no_evidence(len(theta)))
