"""Turn a record's recent rows into evidence, and refit the sites of those that it has kept."""

from typing import Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference import signs
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.method import WEIGHTED, Method
from pp_dts.inference.online.belief import SinglePassBelief
from pp_dts.inference.online.centre import Centre
from pp_dts.inference.online.parts import parts_of
from pp_dts.inference.online.record import Record, Settled
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.inference.rewards.seam import gather
from pp_dts.inference.solve import Matched, solve
from pp_dts.model.history import LIGHTEST, Observations, join, take
from pp_dts.model.model import Model
from pp_dts.model.rewards import noise_sd

LEAST_WAIT = 16  # rows, before a refit that nothing else calls for
LONG_WAIT = 4096  # rows, where a refit only bounds the memory and the time to load
RESTART = 8  # rows, which taken one by one cost about as much as starting a group anew
BATCH = 64  # a batch gets a refit if it adds one part in this many


def is_due(record: Record, batch: int) -> bool:
    """Whether to settle the recent rows, of which the last `batch` came at once.

    That costs time in proportion to the settled ones, so the wait grows with them.
    """
    settled = record.settled
    method = record.method
    wait = max(LONG_WAIT, settled.size // 4)
    groups = record.model.grouping
    if groups.several:  # each refits itself, and all would start anew
        wait = max(settled.size, LONG_WAIT if record.keep is None else LEAST_WAIT)
        wait = 1 if batch > RESTART * min(len(groups.labels), settled.size + 1) else wait
    elif batch * BATCH > settled.size:
        wait = 1
    elif method.rewards == "ep":
        wait = max(LEAST_WAIT, settled.size)
    elif method.chain in WEIGHTED:  # whose signs of error are looked at as the rounds double
        wait = min(wait, max(LEAST_WAIT, settled.rounds))
    return record.recent is not None and record.recent.total >= wait


def settle(record: Record) -> Record:
    """The same knowledge with no recent rows. Its evidence is what `fit` finds for those kept."""
    model, method, *_ = record
    fixed, kept, old, *_ = record.settled
    fixed = take(fixed, fixed.values.any(axis=1))
    old = take(old, kept.weights >= LIGHTEST)
    record = record._replace(
        settled=record.settled._replace(fixed=fixed, kept=kept.weighty(), sites=old)
    )
    data = join(record.settled.kept, record.unsettled)
    if model.grouping.several and method.rewards == "ep":  # whose sites depend on the centre
        sites = Sites.none(len(data.rewards))
        diagnostics = dict[str, Any]()
        for _, part, at in parts_of(record):
            for whole, own in zip(sites, _refit(part)[0], strict=True):
                whole[at] = own
    else:
        sites, diagnostics = _refit(record)

    # Gaussian evidence is exact, so the observations behind it are of no further use.
    keep = 0 if method.rewards == "exact" else record.keep
    cut = 0 if keep is None else max(len(data.rewards) - keep, 0)
    early = slice(cut)
    late = np.arange(cut, len(data.rewards))  # a copy, which frees the rest
    fixed, squares = join(fixed, Rows.of(take(data, early), take(sites, early))).fold()
    tally = record.tally
    if tally:
        tally = tally._replace(within=tally.within + float(noise_sd(model.reward) ** 2 * squares))
    settled = Settled(fixed, take(data, late), take(sites, late), record.rounds, diagnostics)
    return record._replace(settled=settled, recent=None, tally=tally)


def _refit(record: Record) -> tuple[Sites, dict[str, Any]]:
    """The sites of the kept rows and the recent ones, and the diagnostics."""
    model, method, matched = record[:3]
    fixed, kept, old, *_ = record.settled
    recent = record.unsettled
    data = join(kept, recent)
    if method.rewards == "ep" and method.single_pass:
        sites = join(old, single_pass(model, matched, record.settled.rows, recent))
        diagnostics: dict[str, Any] = {}
    else:
        sites, diagnostics = gather(model, method, data, fixed, matched[1], old)
    if not np.isfinite(sites).all():
        raise InputError(f"The evidence is not finite, so nothing was learned: {OVERFLOW}")
    if method.rewards == "ep" and (
        method.single_pass or record.keep is not None or len(fixed.actions)
    ):
        rows = join(fixed, Rows.of(data, sites))
        stale = rows.folded() if method.single_pass else fixed
        diagnostics |= signs.of_sites(model, matched[1], rows, data, stale)
    return sites, diagnostics


@np.errstate(all="ignore")  # the caller refuses what is not finite
def single_pass(model: Model, matched: Matched, rows: Rows, data: Observations) -> Sites:
    """EP's sites from visiting each observation once, in order, after the evidence `rows`."""
    solution = solve(model.prior, matched, rows, 0, Method("ep", "moments"))
    belief = SinglePassBelief(model, solution, Centre(solution))
    sites = [belief.learn(*row) for row in zip(*data, strict=True)]
    return Sites(*np.reshape(sites, (-1, 3)).T)
