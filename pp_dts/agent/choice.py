"""Algorithm 1's arg max from one scalar x·θ_i for each action, never θ_i itself.

None of this approximates. Choices go by the score and not the mean reward, which saturates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from pp_dts.inference.online.ledger import STRIDE, UNCHECKED, Ledger, corrections, inner
from pp_dts.model.prior import DiffusionPrior


class Pooled(NamedTuple):
    """The contexts `pool[picks]`, (K, d), left unexpanded so that each is worked on once."""

    pool: Array
    picks: Array

    @property
    def ndim(self) -> int:
        """That of the contexts."""
        return 2

    def expand(self) -> Array:
        """One row for each action."""
        return self.pool.at[self.picks].get(**UNCHECKED)


def best(key: Array, values: Array, last_weight: Array | int = 1) -> Array:
    """The arg max, with ties broken uniformly. The last value stands for `last_weight` actions."""
    size, top = len(values), values.max()
    # One sum, far quicker than argmax: a lone maximum leaves size + its index, and ties more.
    index = jnp.where(values == top, size + jnp.arange(size, dtype=float), 0.0).sum() - size

    def any_of_them() -> Array:
        weights = (values == top) * jnp.ones(size).at[-1].set(last_weight)
        return jnp.int32(jax.random.choice(key, size, p=weights))

    return jax.lax.cond(index < size, lambda: jnp.int32(index), any_of_them)


def score_moments(
    prior: DiffusionPrior, ledger: Ledger, centre: Array, context: Array | Pooled
) -> tuple[Array, Array]:
    """Every action's score given the centre: means and standard deviations.

    Under a shared context the results run over all the ledger's room for actions.
    """
    covariance = prior.covariances[0]
    pool, picks = context if isinstance(context, Pooled) else (context, None)
    if context.ndim == 1:
        pool, picks = pool[None], jnp.zeros_like(ledger.order)

    def take(array: Array, at: Array | None) -> Array:
        return array if at is None else array.at[at].get(**UNCHECKED)

    def spread(rows: Array | None) -> list[Array]:
        """Σ_1 x, feature by feature. Whole rows are gathered, which is quicker than columns."""
        return [column * scales[j] for j, column in enumerate(take(mixed, rows).T)]

    def locate(slots: Array) -> tuple[Array, Any]:
        actions = take(ledger.order, slots)
        return actions, spread(actions if picks is None else take(picks, actions))

    diagonal = jnp.diag(covariance)
    mixed, scales = (pool, diagonal) if prior.diagonal else (pool @ covariance, [1] * len(centre))
    mean, variance = take(pool @ centre, picks), take(inner(pool.T, spread(None)), picks)
    shift, explained = corrections(ledger, centre, len(mean), locate)
    return mean + shift, jnp.sqrt(jnp.maximum(variance - explained, 0.0))


def choose_shared(
    prior: DiffusionPrior,
    ledger: Ledger,
    centre: Array,
    context: Array,
    key: Array,
    width: Array | None = None,
) -> Array:
    """Choose under one context at a cost that is free of K.

    All U untried actions have one distribution, so the largest of their scores is one draw,
    Φ⁻¹(u^(1/U)). x·centre is the same for every action, and is left out. With a `width`, each
    normal draw is replaced by that number, which gives an upper confidence bound.
    """
    spread = prior.covariances[0] @ context
    unseen = jnp.maximum(context @ spread, 0.0)
    size, untried = len(ledger.counts), ledger.actions - ledger.tried
    stride = min(STRIDE, size)
    shift, explained = corrections(ledger, centre, size, lambda slots: (slots, spread))
    each, group, tie = jax.random.split(key, 3)

    def draw(chunk: Array, values: Array) -> Array:
        at = chunk * stride
        mean, less = (jax.lax.dynamic_slice_in_dim(a, at, stride) for a in (shift, explained))
        noise = (
            jax.random.normal(jax.random.fold_in(each, chunk), (stride,))
            if width is None
            else width
        )
        drawn = mean + jnp.sqrt(jnp.maximum(unseen - less, 0.0)) * noise
        drawn = jnp.where(at + jnp.arange(stride) < ledger.tried, drawn, -jnp.inf)
        return jax.lax.dynamic_update_slice_in_dim(values, drawn, at, 0)

    level, member = jax.random.uniform(group, (2,), minval=2.0**-53)
    highest = -ndtri(-jnp.expm1(jnp.log(level) / untried)) if width is None else width
    values = jnp.full(size + 1, -jnp.inf)
    values = values.at[-1].set(jnp.where(untried > 0, jnp.sqrt(unseen) * highest, -jnp.inf))
    values = jax.lax.fori_loop(0, -(-ledger.tried // stride), draw, values)

    slot = best(tie, values, untried)
    return jax.lax.cond(
        slot < size,
        lambda: ledger.order[slot],
        lambda: ledger.order[ledger.tried + jnp.int32(member * untried)],
    )
