"""Turn a record's recent rows into evidence, and refit the sites of those that it has kept."""

from typing import Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference import strain
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.online.cache import single_pass
from pp_dts.inference.online.record import Record, Settled
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.inference.rewards import ep
from pp_dts.inference.rewards.seam import gather
from pp_dts.model.history import LIGHTEST, Observations, join, take


def settle(record: Record) -> Record:
    """The same knowledge with no recent rows. Its evidence is what `fit` finds for those kept."""
    method, (fixed, kept, sites, *_) = record.learner.method, record.settled
    fixed, sites = take(fixed, fixed.values.any(axis=1)), take(sites, kept.weights >= LIGHTEST)
    data = join(kept.weighty(), record.unsettled)
    sites, diagnostics = _refit(record, data, fixed, sites)
    if not np.isfinite(sites).all():
        raise InputError(f"The evidence is not finite, so nothing was learned: {OVERFLOW}")
    if method.rewards == "ep":
        rows = join(fixed, Rows.of(data, sites))
        stale = rows.folded() if method.single_pass else fixed
        diagnostics |= strain.of_sites(record.model, record.learner.start, rows, data, stale)

    # Gaussian evidence is exact, so the observations behind it are of no further use.
    keep = 0 if method.rewards == "exact" else record.keep
    cut = 0 if keep is None else max(len(data.rewards) - keep, 0)
    old, new = slice(cut), np.arange(cut, len(data.rewards))  # a copy, which frees the rest
    fixed = join(fixed, Rows.of(take(data, old), take(sites, old))).folded()
    settled = Settled(fixed, take(data, new), take(sites, new), record.rounds, diagnostics)
    return record._replace(settled=settled, recent=None)


def _refit(
    record: Record, data: Observations, fixed: Rows, old: Sites
) -> tuple[Sites, dict[str, Any]]:
    """A site for each row of `data`, of which the first have `old` ones."""
    model, learner, method = record.model, record.learner, record.learner.method
    if method.rewards == "ep" and method.single_pass:
        recent = take(data, slice(len(old.weights), None))
        return join(old, single_pass(learner, len(model.actions), record.settled.rows, recent)), {}
    if method.rewards == "ep":
        priors = model.prior.roots[0], learner.start
        return ep.refit(model.reward, data, fixed, *priors, method.sweeps, old)
    return gather(model, method, data, fixed, learner.start)
