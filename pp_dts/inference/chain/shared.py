"""`chain="draws"`: importance sampling, with draws of the prior that every group shares.

The chain is run once, however many groups there are. A group then only weighs those draws by its
evidence on the centre. Σ_1 bounds what one action can say of its centre, which protects the
weights. Where they are too uneven all the same, the group gets particles of its own.
"""

import numpy as np

from pp_dts.inference.recursion import Evidence
from pp_dts.model.prior import DiffusionPrior, once_for_each, shared_draws
from pp_dts.montecarlo.draws import Draws

FIRST = 4096  # of the shared draws, which serve most groups


def weigh_shared(prior: DiffusionPrior, evidence: Evidence, enough: float) -> Draws:
    """The shared draws under one group's evidence: the first few, if those are worth `enough`."""
    every = _unweighed(prior).given(evidence.table)
    first = every._replace(
        centres=every.centres[:FIRST],
        log_factors=every.log_factors[:FIRST],
        families=every.families[:FIRST],
    )
    # Without evidence they stand for all the untried groups, which would share the error of a few.
    return first if len(every.evidence) and first.ess() >= enough else every


@once_for_each
def _unweighed(prior: DiffusionPrior) -> Draws:
    psi, centres = shared_draws(prior)
    count = len(centres)
    nothing = np.zeros((0, prior.dim + 1))
    return Draws(psi, centres, np.zeros(count), np.arange(count), nothing, shared=True)
