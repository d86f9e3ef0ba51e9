"""A record in the form that chooses fast: its settled part rebuilt, and its recent rows replayed.

A cache is a function of its record alone, so a lost one comes back the same. Compiled code
overwrites its arrays, so it is never the only copy of anything, and is never saved.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference import strain
from pp_dts.inference.chain.fallback import falls_back
from pp_dts.inference.chain.particles import Particles
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.method import Method
from pp_dts.inference.online.cloud import Cloud
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.online.rebuild import rebuild
from pp_dts.inference.online.record import (
    FIRST_ROOM,
    Recent,
    Record,
    Settled,
    as_table,
    from_table,
)
from pp_dts.inference.online.staleness import Anchors
from pp_dts.inference.solve import draw_particles
from pp_dts.model.compiling import Bound
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.tracing import key_from, padded, to_numpy

BATCH = 32  # rows taken in by one compiled call


class Cache(NamedTuple):
    """A belief, and the part of a record that it stands for."""

    belief: Belief
    anchors: Anchors | None  # under EP
    feed: Callable[..., Any]
    particles: Particles | None = None  # the cloud's whole paths, as they were drawn
    diagnostics: dict[str, Any] = {}  # noqa: RUF012
    stale: bool = False  # whether the sites are due to be refitted, or at least checked
    model: Model | None = None
    settled: Settled | None = None
    seen: Recent | None = None


def advance(cache: Cache | None, record: Record, leave: int = 0) -> tuple[Cache, np.ndarray]:
    """The cache of `record`, from one that is used up, and the last `leave` rows or fewer.

    Those are left for the caller to take in.
    """
    if cache and cache.model is not record.model:
        cache = _widened(cache, record.model)
    rows = record.since(cache.seen) if cache and cache.settled is record.settled else None
    if cache is None or rows is None:
        cache, rows = start(record), record.since(None)
    assert rows is not None
    if len(rows) > leave:
        cache, rows = replay(cache, record.learner, rows)[0], rows[:0]
    return Cache(*cache[:-1], record.recent), rows


def _widened(cache: Cache, model: Model) -> Cache | None:
    """With added actions, if they fit: what `start` would give, but sooner."""
    book, count = cache.belief.ledger, len(model.actions)
    if padded(count) != len(book.order):
        return None
    belief = cache.belief._replace(ledger=book._replace(actions=_placed(np.int32(count))))
    return cache._replace(belief=belief, model=model)


def start(record: Record, more: int = 0) -> Cache:
    """The cache of a record's settled part, with room for `more` rows than it would take."""
    learner, settled, actions = record.learner, record.settled, len(record.model.actions)
    belief, pooled = rebuild(learner, actions, settled.rows, settled.kept, settled.room + more)
    belief, anchors = belief._replace(rounds=np.int64(settled.rounds)), None
    if learner.method.rewards == "ep":
        anchors = Anchors.of(belief, pooled, learner.prior.covariances[0])
    belief, anchors = _placed((belief, anchors))
    cache = Cache(belief, anchors, _feeder(learner), model=record.model, settled=settled)
    if learner.method.chain != "particles":
        return cache
    key = key_from(record.seed)  # that of `fit`, so that both draw the same particles from a log
    return _renew(cache, learner, Cloud(None, None, jax.random.key_data(key), None, None), key)


def replay(cache: Cache, learner: Learner, rows: np.ndarray) -> tuple[Cache, Sites]:
    """Take in rows in order, and say what sites they got. Batching them changes nothing."""
    sites, done = np.zeros((3, len(rows))), 0
    while done < len(rows):
        packet = np.zeros((BATCH, rows.shape[1]))
        packet[: len(rows) - done] = rows[done : done + BATCH]
        belief, anchors, report = cache.feed(cache.belief, cache.anchors, packet)
        report = np.asarray(report)
        count, worn, stale = map(int, report[:, -1])
        sites[:, done : done + count], done = report[:, :count], done + count
        cache = cache._replace(belief=belief, anchors=anchors, stale=cache.stale or bool(stale))
        if worn:
            cache = _renew(cache, learner, belief.cloud, belief.cloud.next_key(belief.rounds))
    return cache, Sites(*sites)


def single_pass(learner: Learner, actions: int, rows: Rows, data: Observations) -> Sites:
    """EP's sites from visiting each observation once, in order, after the evidence `rows`."""
    matched = learner.matched, learner.start
    learner = Learner(learner.prior, learner.family, Method("ep", "moments"), matched)
    room = padded(len(rows.actions) + len(data.actions), least=FIRST_ROOM)
    belief = rebuild(learner, actions, rows, data, room)[0]
    return replay(Cache(_placed(belief), None, _feeder(learner)), learner, as_table(data))[1]


def _renew(cache: Cache, learner: Learner, cloud: Cloud, key: Array) -> Cache:
    """Draw the particles anew, here and not in the compiled loop, which then compiles quickly."""
    belief, method = cache.belief, learner.method
    evidence, centre, rounds = to_numpy((belief.evidence, belief.centre, belief.rounds))
    drawn = draw_particles(key, learner.prior, learner.matched, evidence, method.particles)
    fresh, belief = to_numpy(drawn), belief._replace(cloud=cloud.renewed(drawn, _placed(rounds)))
    diagnostics = {"particle_ess": float(fresh.ess)}
    if falls_back(method, fresh.ess):
        diagnostics["looseness"] = strain.looseness(learner.start, centre)
    return cache._replace(belief=belief, particles=fresh, diagnostics=diagnostics)


def _placed(tree: Any) -> Any:
    return jax.device_put(tree, may_alias=False)


def _feeder(learner: Learner) -> Callable[..., Any]:
    return Bound(_feed, learner, donate_argnums=(1, 2))


def _feed(learner: Learner, belief: Belief, anchors: Anchors | None, packet: Array) -> Any:
    """Take in rows until one has no weight, or the particles wear out.

    The report's columns are the sites, and then (rows taken, worn, stale).
    """
    count = (packet[:, 2] > 0).sum()

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        belief, anchors, sites, at, worn, stale = carry
        context, action, reward, weight = from_table(packet[at])
        belief, site = learner.learn(belief, context, action, reward, weight)
        if anchors is not None:
            anchors, moved = anchors.check(belief, learner.prior.covariances[0], context, action)
            stale |= moved
        if belief.archive is not None:
            stale |= ~jnp.isfinite(belief.archive.gram).all()
        if belief.cloud is not None:
            worn = belief.cloud.is_due(learner.method, belief.rounds)
        return belief, anchors, sites.at[:, at].set(jnp.stack(site)), at + 1, worn, stale

    first = belief, anchors, jnp.zeros((3, BATCH)), 0, False, False
    belief, anchors, sites, *flags = jax.lax.while_loop(
        lambda carry: (carry[3] < count) & ~carry[4], step, first
    )
    return belief, anchors, jnp.column_stack([sites, jnp.array(flags, float)])
