"""`chain="draws"`: importance sampling, with draws of the prior that every group shares.

The chain is run once, however many groups there are. A group then only weighs those draws by its
evidence on the centre. Σ_1 bounds what one action can say of its centre, which protects the
weights. Where they are too uneven all the same, the group gets particles of its own.
"""

import numpy as np
from scipy import special

from pp_dts.inference.chain.fallback import PRECISE
from pp_dts.inference.chain.linear import LinearChain, condition
from pp_dts.inference.chain.particles import Particles
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Conditional, Evidence
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.prior import SHARED_DRAWS, DiffusionPrior, shared_draws

COUNTS = SHARED_DRAWS // 8, SHARED_DRAWS  # that are weighed; the first serve most groups
PICKS = 1024  # of them, which an agent chooses by


class PriorDraws:
    """The shared draws under one group's evidence. The weights are not kept, as groups are many.

    Attributes:
        centres: the draws that are weighed, (N, d).
        ess: how many independent draws of the posterior they are worth.
        picks: the places of `PICKS` of them, by their weights.
    """

    def __init__(
        self, prior: DiffusionPrior, chain: LinearChain, on_centre: Evidence, enough: float
    ) -> None:
        """Only the first of the draws are weighed, if those are well over `enough`."""
        self._psi, centres = shared_draws(prior)
        self._prior = prior
        self._chain = chain
        self.enough = enough
        said = on_centre.table.any(axis=1)
        self._on_centre = on_centre
        self._rows = Evidence.of(on_centre.table[said])
        for count in COUNTS if said.any() else COUNTS[1:]:  # every untried group shares that error
            self.centres = centres[:count]
            log_weights = self.log_weights
            top = log_weights.max()
            weights = np.exp(log_weights - top)
            self.ess = float(weights.sum() ** 2 / (weights @ weights))
            if self.ess >= min(8 * enough, PRECISE):
                break
        self.picks = evenly_by(weights, PICKS).astype(np.uint16)
        self._log_mean = top + np.log(weights.mean())

    @property
    def log_weights(self) -> Float[Array, "N"]:
        """Each draw's log likelihood."""
        misfit = (self.centres @ self._rows.rows.T - self._rows.targets).T
        return -np.einsum("kn,kn->n", misfit, misfit) / 2

    @property
    def evidence(self) -> Evidence:
        """That on each ψ_ℓ under the moment-matched chain, as for particles."""
        return condition(self._chain, self._on_centre).evidence

    @property
    def conditionals(self) -> Conditional:
        """Those of the moment-matched chain, likewise."""
        return condition(self._chain, self._on_centre).conditionals

    def given(self, on_centre: Evidence) -> "PriorDraws":
        """The same draws under other evidence."""
        return PriorDraws(self._prior, self._chain, on_centre, self.enough)

    def log_evidence(self, prior: DiffusionPrior) -> float:
        """The log of the centre's likelihood, averaged over the prior."""
        return float(self._log_mean)

    def centre(self, seed: int) -> Normal:
        """The weighted moments of the centre, which need no seed."""
        return Normal.of(self.centres, special.softmax(self.log_weights))

    def particles(self, seed: int, count: int) -> Particles:
        """So many of the draws, by their weights and in a random order."""
        rng = np.random.default_rng([seed, 16])
        at = rng.permutation(evenly_by(special.softmax(self.log_weights), count, rng.random()))
        return Particles(self._psi[at], self.centres[at], np.zeros(count), self.ess, None, None)  # type: ignore[arg-type]


def evenly_by(weights: Float[Array, "N"], count: int, start: float = 0.5) -> Int[Array, "m"]:
    """Systematic resampling: the places of `count` picks, evenly spaced in cumulative weight."""
    sums = weights.cumsum()
    return sums[:-1].searchsorted(sums[-1] * (start + np.arange(count)) / count)
