"""Section 3.1.2 online: each observation moves its action's MLE, and so replaces its evidence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from pp_dts.inference import mle
from pp_dts.inference.grouping import Rows
from pp_dts.inference.recursion import Evidence
from pp_dts.model.rewards import RewardFamily, curvature


class Archive(NamedTuple):
    """Every observation, chained by action, and what the last refits left."""

    observations: Array  # (rounds, d + 1): context and reward
    previous: Array  # (rounds,): the same action's observation before this one
    latest: Array  # (slots,)
    estimates: Array  # (slots, d): where the next search starts
    gram: Array  # (d + 1, d + 1): G and B of the centre, since rows cannot be subtracted
    failures: Array  # searches that did not converge


def empty(slots: int, dim: int, rounds: int) -> Archive:
    """An archive with room for `rounds` observations."""
    return Archive(
        jnp.zeros((rounds, dim + 1)),
        jnp.zeros(rounds, jnp.int32),
        jnp.zeros(slots, jnp.int32),
        jnp.zeros((slots, dim)),
        jnp.zeros((dim + 1, dim + 1)),
        jnp.int32(0),
    )


def record(archive: Archive, at: Array, slot: Array, context: Array, reward: Array) -> Archive:
    """Keep the observation of round `at`."""
    return archive._replace(
        observations=archive.observations.at[at].set(jnp.append(context, reward)),
        previous=archive.previous.at[at].set(archive.latest[slot]),
        latest=archive.latest.at[slot].set(at),
    )


def refit(
    archive: Archive, family: RewardFamily, ridge: float, slot: Array, count: Array
) -> tuple[Archive, Array]:
    """The action's new evidence, (d, d + 1), with no more rows in use than observations."""
    dim = archive.estimates.shape[1]
    members, _ = jax.lax.fori_loop(
        0,
        count,
        lambda i, walk: (walk[0].at[i].set(walk[1]), archive.previous[walk[1]]),
        (jnp.zeros_like(archive.previous), archive.latest[slot]),
    )

    def fetch(at: Array) -> tuple[Array, Array]:
        found = archive.observations[members[at]]
        return found[:, :-1], found[:, -1]

    def few() -> Array:
        contexts, rewards = fetch(jnp.minimum(jnp.arange(dim), count - 1))
        scores = contexts @ theta
        weights = jnp.sqrt(curvature(family, scores, rewards)) * (jnp.arange(dim) < count)
        return weights[:, None] * jnp.column_stack([contexts, scores])

    rows = Rows(fetch, count)
    theta, converged = mle.maximise(family, rows, ridge, archive.estimates[slot])
    raw = jax.lax.cond(
        count <= dim, few, lambda: jnp.column_stack(mle.laplace(family, rows, theta))
    )
    return archive._replace(
        estimates=archive.estimates.at[slot].set(theta), failures=archive.failures + ~converged
    ), raw


def factor(gram: Array) -> Evidence:
    """Rows for the G and B in `gram`."""
    precision, information = gram[:-1, :-1], gram[:-1, -1]
    lower = jnp.linalg.cholesky(precision)

    def full_rank() -> Evidence:
        return Evidence(lower.T, solve_triangular(lower, information, lower=True))

    def deficient() -> Evidence:
        scale = jnp.sqrt(jnp.where(jnp.diag(precision) > 0, jnp.diag(precision), 1.0))
        values, vectors = jnp.linalg.eigh(precision / jnp.outer(scale, scale))
        sizes = jnp.sqrt(jnp.where(values > 1e-13, values, 0.0))
        targets = (information / scale) @ vectors / jnp.where(sizes > 0, sizes, jnp.inf)
        return Evidence((vectors * sizes).T * scale, targets)

    return jax.lax.cond(jnp.isfinite(lower).all(), full_rank, deficient)
