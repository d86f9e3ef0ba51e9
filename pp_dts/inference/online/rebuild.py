"""From evidence to a belief that can choose. Loading, forgetting and growing all come this way."""

from collections.abc import Iterator

import jax
import numpy as np

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import given
from pp_dts.inference.online import archive, ledger
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.recursion import Evidence
from pp_dts.model.compiling import BARELY, compiled
from pp_dts.model.history import Observations, take
from pp_dts.model.tracing import to_numpy


def rebuild(
    learner: Learner, actions: int, rows: Rows, kept: Observations, room: int
) -> tuple[Belief, Evidence]:
    """A belief in NumPy, with `room` rows and no particles yet, and the evidence on the centre."""
    dim, folded = rows.dim, rows.folded()
    lifted = np.concatenate(list(_lifted(folded, learner.prior.roots[0])))

    # Removed actions have no place in the ledger, but what they say of the centre stays.
    pooled = Evidence.of(np.linalg.qr(np.vstack([lifted, np.zeros((dim, dim + 1))]), "r")[:dim])
    live = folded.actions >= 0
    tried, counts = np.unique(rows.actions[rows.actions >= 0], return_counts=True)
    blank = ledger.empty(actions, dim, room, np)
    filled = ledger.fill(blank, tried, counts, folded.values[live, :-1], lifted[live])

    observations = None
    if learner.method.rewards == "mle":
        kept = take(kept, kept.actions >= 0)
        kept = kept._replace(actions=np.searchsorted(tried, kept.actions))
        observations = archive.fill(archive.empty(len(blank.counts), dim, room, np), kept, lifted)
    centre, evidence = to_numpy(given(learner.start, pooled)), pooled if learner.pools else None
    return Belief(filled, centre, np.int64(0), evidence, observations, None), pooled


def _lifted(folded: Rows, root: np.ndarray) -> Iterator[np.ndarray]:
    counts, done = np.unique_counts(folded.actions).counts, 0
    for tried, blocks in folded.blocks():
        used = np.arange(folded.dim) < counts[done : (done := done + len(tried)), None]
        yield np.asarray(_lift(blocks, root))[: len(tried)][used]


_lift = compiled(jax.vmap(ledger.lift, (0, None)), BARELY)
