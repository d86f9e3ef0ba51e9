"""The posterior that an agent's choices come from, read off its cache."""

import numpy as np

from pp_dts.inference.online import ledger
from pp_dts.inference.online.cache import Cache
from pp_dts.inference.online.record import Record
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.solve import solve
from pp_dts.model.history import join, take


def posterior_of(record: Record, cache: Cache) -> Posterior:
    """`cache` is that of `record`, and is left as it is."""
    learner, belief, recent = record.learner, cache.belief, record.unsettled
    settled, diagnostics = record.settled.rows, dict(record.settled.diagnostics)
    rows = join(take(settled, settled.actions < 0), ledger.held(belief.ledger))
    standing = None
    if cache.particles is not None and belief.cloud is not None:
        standing = cache.particles._replace(log_weights=np.array(belief.cloud.log_weights))
    if belief.archive is not None:
        failures = diagnostics.get("mle_failures", 0) + int(belief.archive.failures)
        diagnostics["mle_failures"] = failures
    if learner.method.rewards == "ep":
        diagnostics["awaiting_refit"] = len(recent.rewards)
    seed, data = record.seed, join(record.settled.kept, recent)
    solution = solve(learner.prior, learner.matched, rows, seed, learner.method, standing)
    return Posterior(record.model, solution, diagnostics, seed, data)
