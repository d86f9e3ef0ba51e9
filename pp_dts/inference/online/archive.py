"""Section 3.1.2 online: each observation moves its action's MLE, and so replaces its evidence."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from pp_dts.inference.recursion import Evidence, combine
from pp_dts.inference.rewards import mle
from pp_dts.model.history import Observations
from pp_dts.model.rewards import RewardFamily


class Archive(NamedTuple):
    """Every observation, chained by action, and what the last refits left."""

    observations: Any  # (rounds, d + 2): context, reward and weight
    previous: Any  # (rounds,): the same action's observation before this one
    latest: Any  # (slots,)
    estimates: Any  # (slots, d): where the next search starts
    gram: Any  # (d + 1, d + 1): G and B of the centre, since rows cannot be subtracted
    failures: Any  # searches that did not converge
    used: Any  # observations


def empty(slots: int, dim: int, rounds: int, xp: Any = jnp) -> Archive:
    """An archive with room for `rounds` observations, in the array library `xp`."""
    return Archive(
        xp.zeros((rounds, dim + 2)),
        xp.zeros(rounds, xp.int32),
        xp.zeros(slots, xp.int32),
        xp.zeros((slots, dim)),
        xp.zeros((dim + 1, dim + 1)),
        xp.int32(0),
        xp.int32(0),
    )


def fill(blank: Archive, data: Observations, lifted: np.ndarray) -> Archive:
    """Write observations, by slot, and the rows on the centre into an empty NumPy archive."""
    order, used = np.argsort(data.actions, kind="stable"), len(data.actions)
    blank.observations[:used] = np.column_stack([data.contexts, data.rewards, data.weights])
    blank.previous[order[1:]] = order[:-1]
    np.maximum.at(blank.latest, data.actions, np.arange(used))
    return blank._replace(gram=lifted.T @ lifted, used=np.int32(used))


def record(archive: Archive, slot: Array, context: Array, reward: Array, weight: Any) -> Archive:
    """Keep one more observation."""
    at = archive.used
    return archive._replace(
        observations=archive.observations.at[at].set(jnp.hstack([context, reward, weight])),
        previous=archive.previous.at[at].set(archive.latest[slot]),
        latest=archive.latest.at[slot].set(at),
        used=at + 1,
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

    def fetch(at: Array) -> tuple[Array, ...]:
        found = archive.observations[members[at]]
        return found[:, :-2], found[:, -2], found[:, -1]

    def rows(contexts: Array, rewards: Array, weights: Array) -> Array:
        sites = mle.laplace(family, contexts @ theta, rewards, weights)
        return jnp.column_stack([sites.weights[:, None] * contexts, sites.targets])

    def fold(block: Array, *chunk: Array) -> Array:
        return jnp.column_stack(combine(*Evidence.of(jnp.vstack([block, rows(*chunk)]))))

    span = mle.Span(fetch, count)
    theta, converged = mle.maximise(family, span, ridge, archive.estimates[slot])
    raw = jax.lax.cond(
        count <= dim,
        lambda: rows(*span.part(jnp.arange(dim))),
        lambda: span.reduce(fold, jnp.zeros((dim, dim + 1))),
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
