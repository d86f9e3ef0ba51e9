"""The fast form of each action's evidence, at most d rows an action, in one shared pool.

Crossing Σ_1 turns an action's evidence into rows (w, e) about the centre c, and those rows are
all that a choice needs. Given c, the score x·θ is normal with

    mean      x·c + Σ (w·Σ_1 x)(e - w·c)
    variance  xᵀΣ_1 x - Σ (w·Σ_1 x)²

which is (5) by Woodbury's identity. An observation appends one row. Once an action has d rows,
further ones are folded into that block.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference.evidence import Rows
from pp_dts.inference.linalg import solve_transposed, triangle
from pp_dts.inference.recursion import combine
from pp_dts.model.inputs import check_memory
from pp_dts.model.tracing import padded

STRIDE = 512  # rows scored at a time, so that a round's cost follows the rows in use
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Ledger(NamedTuple):
    """Tried actions hold slots 0 .. tried-1. Row 0 of the pool stays zero, as "no row"."""

    raw: Array  # (rows, d + 1): evidence on θ, with its target in the last column
    lifted: Array  # (d + 1, rows): the same evidence on the centre, (w, e), a column for each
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
    seen: Array  # observations


def empty(actions: int, dim: int, rounds: int, xp: Any = jnp) -> Ledger:
    """A ledger with room for `rounds` observations, in the array library `xp`."""

    def room(size: int) -> int:
        return padded(size) if size < STRIDE else -(-size // STRIDE) * STRIDE

    width = padded(actions)
    slots, rows = room(min(width, rounds)), room(min(width * dim, rounds) + 1)
    check_memory(max(width, rows * dim), "An agent's record", "Use fewer actions or features")
    return Ledger(
        raw=xp.zeros((rows, dim + 1)),
        lifted=xp.zeros((dim + 1, rows)),
        owners=xp.zeros(rows, xp.int32),
        places=xp.zeros((slots, dim), xp.int32),
        counts=xp.zeros(slots, xp.int32),
        order=xp.arange(width, dtype=xp.int32),
        slots=xp.arange(width, dtype=xp.int32),
        actions=xp.int32(actions),
        tried=xp.int32(0),
        used=xp.int32(1),
    )


def fill(blank: Any, tried: np.ndarray, counts: np.ndarray, raw: Any, lifted: Any) -> Ledger:
    """Write into an empty NumPy ledger min(count, d) rows for each tried action, in order."""
    used, count = len(raw) + 1, len(tried)
    owners, places = np.nonzero(np.arange(blank.places.shape[1]) < counts[:, None])
    blank.raw[1:used], blank.lifted[:, 1:used], blank.owners[1:used] = raw, lifted.T, owners
    blank.places[owners, places], blank.counts[:count] = np.arange(1, used), counts
    blank.order[:] = np.append(tried, np.delete(blank.order, tried))
    blank.slots[blank.order] = np.arange(len(blank.order))
    return blank._replace(tried=np.int32(count), used=np.int32(used))


def enrol(ledger: Ledger, action: Array) -> tuple[Ledger, Array]:
    """Count one more observation of an action, and give it a slot and a row if it needs them."""
    # Each value is read back from the array just written: XLA copies a whole array if its old
    # contents might still be wanted, and then a round would cost O(K).
    was = ledger.slots[action]
    swapped = jnp.stack([was, jnp.minimum(was, ledger.tried)])
    order = ledger.order.at[swapped].set(jnp.stack([ledger.order[swapped[1]], jnp.int32(action)]))
    slots = ledger.slots.at[order[swapped]].set(swapped)
    slot = slots[action]
    counts = ledger.counts.at[slot].add(1)
    grows = counts[slot] <= ledger.places.shape[1]
    return ledger._replace(
        order=order,
        slots=slots,
        tried=jnp.maximum(ledger.tried, slot + 1),
        counts=counts,
        places=ledger.places.at[slot, counts[slot] - 1].set(ledger.used, mode="drop"),
        owners=ledger.owners.at[jnp.where(grows, ledger.used, 0)].set(slot),
        used=ledger.used + grows,
    ), slot


def read(ledger: Ledger, slot: Array) -> Entry:
    """An enrolled action's rows, which do not yet hold its newest observation."""
    places, count = ledger.places[slot], ledger.counts[slot] - 1
    blank = jnp.zeros((len(places), len(places) + 1))
    raw, lifted = jax.lax.cond(
        count > 0, lambda: (ledger.raw[places], ledger.lifted[:, places].T), lambda: (blank, blank)
    )
    return Entry(raw, lifted, count)


def write(ledger: Ledger, slot: Array, entry: Entry) -> Ledger:
    """Store an enrolled action's rows."""

    def store(row: Array, pool: tuple[Array, Array]) -> tuple[Array, Array]:
        at = ledger.places[slot, row]
        return (
            jax.lax.dynamic_update_index_in_dim(pool[0], entry.raw[row], at, 0),
            jax.lax.dynamic_update_index_in_dim(pool[1], entry.lifted[row], at, 1),
        )

    rows = jnp.minimum(entry.seen, len(entry.raw))
    raw, lifted = jax.lax.fori_loop(0, rows, store, (ledger.raw, ledger.lifted))
    return ledger._replace(raw=raw, lifted=lifted)


def predict(entry: Entry, covariance: Array, context: Array) -> tuple[Array, Array, Array]:
    """(a, b, v) such that the action's score is N(a·c + b, v), given the centre c."""
    spread = covariance @ context
    loads = entry.lifted[:, :-1] @ spread
    pulled = loads @ entry.lifted
    return context - pulled[:-1], pulled[-1], jnp.maximum(context @ spread - loads @ loads, 0.0)


def extend(entry: Entry, root: Array, raw: Array, lifted: Array) -> Entry:
    """Add one row, given in both forms. `root` is that of Σ_1."""

    def append() -> tuple[Array, Array]:
        here = (jnp.arange(len(root)) == entry.seen)[:, None]
        return jnp.where(here, raw, entry.raw), jnp.where(here, lifted, entry.lifted)

    def fold() -> tuple[Array, Array]:
        # Lifting the block afresh keeps rounding errors from building up over a long run.
        rows = jnp.vstack([entry.raw, raw])
        block = jnp.column_stack(combine(rows[:, :-1], rows[:, -1]))
        return block, lift(block, root)

    block, lifted_block = jax.lax.cond(entry.seen < len(root), append, fold)
    return Entry(block, lifted_block, entry.seen + 1)


def lift(raw: Array, root: Array) -> Array:
    """The evidence that `cross` gives, in a form that keeps zero rows zero."""
    noise = triangle(jnp.vstack([jnp.eye(len(root)), (raw[:, :-1] @ root).T]))
    return solve_transposed(noise, raw)


def corrections(
    ledger: Ledger, centre: Array, size: int, locate: Callable[[Array], tuple[Array, Any]]
) -> list[Array]:
    """The two sums above, for `size` scores.

    `locate` maps rows' slots to the scores that they add to, and to Σ_1 x, feature by feature.
    """
    stride = min(STRIDE, len(ledger.owners))

    def add(chunk: Array, sums: list[Array]) -> list[Array]:
        def part(array: Array, *row: int) -> Array:
            at, shape = (*map(jnp.int32, row), jnp.int32(chunk * stride)), (*[1] * len(row), stride)
            return jax.lax.dynamic_slice(array, at, shape, allow_negative_indices=False).ravel()

        *columns, targets = (part(ledger.lifted, row) for row in range(len(centre) + 1))
        at, spread = locate(part(ledger.owners))
        loads = inner(columns, spread)
        terms = loads * (targets - inner(columns, centre)), loads**2
        return [
            total.at[at].add(term, **UNCHECKED) for total, term in zip(sums, terms, strict=True)
        ]

    return jax.lax.fori_loop(0, -(-ledger.used // stride), add, [jnp.zeros(size)] * 2)


def inner(first: Any, second: Any) -> Array:
    """Σ_j first[j] · second[j], spelled out: XLA fuses this, but not a short reduction."""
    return functools.reduce(operator.add, (first[j] * second[j] for j in range(len(first))))


def held(ledger: Ledger) -> Rows:
    """The evidence on θ, in NumPy."""
    used = int(ledger.used)
    raw, owners = np.array(ledger.raw)[1:used], np.array(ledger.owners)[1:used]
    return Rows(np.array(ledger.order, int)[owners], np.pad(raw, [(0, 0), (0, 1)]))
