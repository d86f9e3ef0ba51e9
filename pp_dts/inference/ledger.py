"""The agent's record of each action's evidence, at most d rows an action, in one shared pool.

Crossing Σ_1 turns an action's evidence into rows (w, e) about the centre c, and those rows are
all that a choice needs. Given c, the score x·θ is normal with

    mean      x·c + Σ (w·Σ_1 x)(e - w·c)
    variance  xᵀΣ_1 x - Σ (w·Σ_1 x)²

which is (5) by Woodbury's identity. An observation appends one row. Once an action has d rows,
further ones are folded into that block.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from pp_dts.inference.recursion import Evidence, combine
from pp_dts.model.tracing import padded

STRIDE = 512  # rows scored at a time, so that a round's cost follows the rows in use


class Ledger(NamedTuple):
    """Tried actions hold slots 0 .. tried-1. Row 0 of the pool stays zero, as "no row"."""

    raw: Array  # (rows, d + 1): evidence on θ, with its target in the last column
    lifted: Array  # (rows, d + 1): the same evidence on the centre, (w, e)
    owners: Array  # (rows,): each row's slot
    places: Array  # (slots, d): each slot's rows
    counts: Array  # (slots,): each slot's observations
    order: Array  # the action in each slot, and then the untried ones
    slots: Array  # the inverse of order
    actions: Array  # K; order and slots may be longer, to leave room
    tried: Array
    used: Array  # rows


class Entry(NamedTuple):
    """One action's part of the ledger: (d, d + 1) blocks, zero past its last row."""

    raw: Array
    lifted: Array
    count: Array


def empty(actions: int, dim: int, rounds: int) -> Ledger:
    """A ledger with room for `rounds` observations."""

    def room(size: int) -> int:
        return padded(size) if size < STRIDE else -(-size // STRIDE) * STRIDE

    width = padded(actions)
    slots, rows = room(min(width, rounds)), room(min(width * dim, rounds) + 1)
    return Ledger(
        raw=jnp.zeros((rows, dim + 1)),
        lifted=jnp.zeros((rows, dim + 1)),
        owners=jnp.zeros(rows, jnp.int32),
        places=jnp.zeros((slots, dim), jnp.int32),
        counts=jnp.zeros(slots, jnp.int32),
        order=jnp.arange(width, dtype=jnp.int32),
        slots=jnp.arange(width, dtype=jnp.int32),
        actions=jnp.int32(actions),
        tried=jnp.int32(0),
        used=jnp.int32(1),
    )


def enrol(ledger: Ledger, action: Array) -> tuple[Ledger, Array]:
    """Give an action the next slot if it has none. Returns its slot."""
    was = ledger.slots[action]
    slot = jnp.minimum(was, ledger.tried)
    pair = jnp.stack([ledger.order[slot], jnp.int32(action)])
    swapped = jnp.stack([was, slot])
    return ledger._replace(
        order=ledger.order.at[swapped].set(pair),
        slots=ledger.slots.at[pair].set(swapped),
        tried=jnp.maximum(ledger.tried, slot + 1),
    ), slot


def read(ledger: Ledger, slot: Array) -> Entry:
    """One action's rows."""
    places = ledger.places[slot]
    return Entry(ledger.raw[places], ledger.lifted[places], ledger.counts[slot])


def write(ledger: Ledger, slot: Array, entry: Entry) -> Ledger:
    """Store an action's rows after one more observation."""
    dim = len(entry.raw)
    grows = entry.count <= dim
    places = jnp.where(jnp.arange(dim) == entry.count - 1, ledger.used, ledger.places[slot])
    return ledger._replace(
        raw=ledger.raw.at[places].set(entry.raw),
        lifted=ledger.lifted.at[places].set(entry.lifted),
        owners=ledger.owners.at[places[jnp.minimum(entry.count, dim) - 1]].set(slot),
        places=ledger.places.at[slot].set(places),
        counts=ledger.counts.at[slot].set(entry.count),
        used=ledger.used + grows,
    )


def predict(entry: Entry, covariance: Array, context: Array) -> tuple[Array, Array, Array]:
    """(a, b, v) such that the action's score is N(a·c + b, v), given the centre c."""
    spread = covariance @ context
    loads = entry.lifted[:, :-1] @ spread
    pulled = loads @ entry.lifted
    return context - pulled[:-1], pulled[-1], jnp.maximum(context @ spread - loads @ loads, 0.0)


def extend(entry: Entry, root: Array, raw: Array, lifted: Array) -> Entry:
    """Add one row, given in both forms. `root` is that of Σ_1."""

    def append() -> tuple[Array, Array]:
        here = (jnp.arange(len(root)) == entry.count)[:, None]
        return jnp.where(here, raw, entry.raw), jnp.where(here, lifted, entry.lifted)

    def fold() -> tuple[Array, Array]:
        # Lifting the block afresh keeps rounding errors from building up over a long run.
        rows = jnp.vstack([entry.raw, raw])
        block = jnp.column_stack(combine(rows[:, :-1], rows[:, -1]))
        return block, lift(block, root)

    return Entry(*jax.lax.cond(entry.count < len(root), append, fold), entry.count + 1)


def lift(raw: Array, root: Array) -> Array:
    """The evidence that `cross` gives, in a form that keeps zero rows zero."""
    noise = jnp.linalg.qr(jnp.vstack([jnp.eye(len(root)), (raw[:, :-1] @ root).T]), mode="r")
    return solve_triangular(noise, raw, trans="T")


def corrections(
    ledger: Ledger, centre: Array, size: int, locate: Callable[[Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """The two sums above, for `size` scores. `locate` maps rows' slots to (score, Σ_1 x)."""
    stride = min(STRIDE, len(ledger.owners))
    residual = jnp.append(-centre, 1.0)

    def add(chunk: Array, sums: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(ledger.lifted, chunk * stride, stride)
        at, spread = locate(jax.lax.dynamic_slice_in_dim(ledger.owners, chunk * stride, stride))
        loads = (rows[:, :-1] * spread).sum(1)
        terms = jnp.stack([loads * (rows * residual).sum(1), loads**2], axis=1)
        return sums.at[at].add(terms, mode="promise_in_bounds")

    sums = jax.lax.fori_loop(0, -(-ledger.used // stride), add, jnp.zeros((size, 2)))
    return sums[:, 0], sums[:, 1]


def as_evidence(rows: Array) -> Evidence:
    """Split off the last column as the targets."""
    return Evidence(rows[..., :-1], rows[..., -1])
