"""A history's rows grouped by action, in shapes that change only when a size doubles."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.recursion import Evidence, combine
from pp_dts.model.history import Observations
from pp_dts.model.tracing import padded

T = TypeVar("T")
CHUNK = 32  # rows taken at a time, so that work follows an action's rows and not the longest's


class Groups(NamedTuple):
    """Rows sorted by action. Each tried action has a slot; the last slot stands for all others."""

    contexts: Any  # (N, d), zero past the history's end
    rewards: Any  # (N,)
    slots: Any  # (N,)
    starts: Any  # (slots,)
    counts: Any  # (slots,)


class Sites(NamedTuple):
    """Gaussian stand-ins for observations: each says that weight · x·θ ~ N(target, 1)."""

    weights: Any
    targets: Any


class Rows(NamedTuple):
    """One action's `size` rows; `fetch` gives (contexts, rewards, sites ...) at row numbers."""

    fetch: Callable[[Array], tuple[Array, ...]]
    size: Array

    def reduce(self, step: Callable[..., T], start: T) -> T:
        """Fold `step(carry, contexts, ...)` over chunks. Padding rows have zero contexts."""

        def body(chunk: Array, carry: T) -> T:
            at = chunk * CHUNK + jnp.arange(CHUNK)
            contexts, *rest = self.fetch(jnp.minimum(at, self.size - 1))
            return step(carry, contexts * (at < self.size)[:, None], *rest)

        return jax.lax.fori_loop(0, -(-self.size // CHUNK), body, start)


def group(data: Observations) -> tuple[Groups, np.ndarray]:
    """Sort rows by action. Also returns the tried actions, in the order of their slots."""
    order = np.argsort(data.actions, kind="stable")
    tried, slots, counts = np.unique(data.actions[order], return_inverse=True, return_counts=True)
    rows, dim = data.contexts.shape
    size, width = padded(rows, least=CHUNK), padded(len(tried)) + 1

    contexts = np.zeros((size, dim))
    np.take(data.contexts, order, axis=0, out=contexts[:rows], mode="clip")
    # Padding repeats a real reward, which every family allows.
    rewards = np.resize(data.rewards[order], size)
    slots = np.concatenate([slots, np.full(size - rows, width - 1)])
    counts = np.concatenate([counts, np.zeros(width - len(tried), int)])
    return Groups(contexts, rewards, slots, np.cumsum(counts) - counts, counts), tried


def for_each_action(function: Callable[[Rows], T], groups: Groups, *columns: Array) -> T:
    """Stack `function` over slots. Its rows carry the contexts and then `columns`."""

    def one(span: tuple[Array, Array]) -> T:
        start, count = span
        return function(Rows(lambda at: tuple(c[start + at] for c in table), count))

    table = [jnp.asarray(column) for column in (groups.contexts, *columns)]
    return jax.lax.map(one, (groups.starts, groups.counts))


def absorb(evidence: Evidence, contexts: Array, weights: Array, targets: Array) -> Evidence:
    """Add sites to an action's evidence."""
    targets = jnp.where(contexts.any(axis=1), targets, 0.0)
    rows = jnp.vstack([evidence.rows, weights[:, None] * contexts])
    return combine(rows, jnp.concatenate([evidence.targets, targets]))


def no_evidence(dim: int) -> Evidence:
    """What no data say."""
    return Evidence(jnp.zeros((dim, dim)), jnp.zeros(dim))


def summarise(groups: Groups, sites: Sites) -> Evidence:
    """Each slot's evidence, from a site for each row."""
    start = no_evidence(groups.contexts.shape[1])
    return for_each_action(lambda rows: rows.reduce(absorb, start), groups, *sites)


def gaussian_evidence(groups: Groups, sigma: Any) -> Evidence:
    """Each slot's evidence from Gaussian rewards: Ĝ and B̂ of section 3.1.1."""
    return summarise(groups, Sites(jnp.ones_like(groups.rewards) / sigma, groups.rewards / sigma))
