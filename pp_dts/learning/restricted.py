"""lme4's estimate: the Σ_1 and σ of highest likelihood, under a wide prior of the centre.

For Gaussian rewards that is restricted maximum likelihood (REML).
"""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.normal import Normal
from pp_dts.learning.dispersion import Dispersions
from pp_dts.learning.held import Held
from pp_dts.learning.hyperprior import NoPrior
from pp_dts.learning.search import Effort, Found, Problem, by_ep, with_noise
from pp_dts.model.axes import Array, Bool, Float
from pp_dts.model.history import Observations
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian
from pp_dts.progress import Report

WIDE = 100.0  # the centre's prior sd, in root mean square rewards
WIDE_SCORE = 10.0  # the same for other families, in scores: logits or log rates
FLAT = 1e6  # and during the search under Gaussian rewards, in their residuals' sd


class Whitening(NamedTuple):
    """A basis in which the contexts have unit second moments."""

    basis: Float[Array, "d d"]
    seen: Bool[Array, "d"]  # which of its columns are not null
    free: int  # how many of its first span what the contexts show of the varying features

    @classmethod
    def of(cls, data: Observations, varies: Bool[Array, "d"]) -> "Whitening":
        """It makes the search, and "wide", free of the columns' units."""
        contexts = data.contexts * np.sqrt(data.weights / data.weights.sum())[:, None]
        scale = np.linalg.norm(contexts, axis=0)
        scale[scale == 0] = 1.0
        rows = np.asarray(np.linalg.qr(contexts / scale, mode="r"))
        basis = np.zeros((len(scale), 0))
        seen = np.zeros(0, bool)
        for group in (varies, ~varies):
            # Less what the earlier group explains.
            part = (np.eye(len(scale)) - (basis * seen) @ (rows @ basis).T @ rows)[:, group]
            _, sizes, rotation = np.linalg.svd(rows @ part)
            sizes = np.pad(sizes, (0, len(rotation) - len(sizes)))
            basis = np.hstack([basis, part @ rotation.T / np.where(sizes > 1e-10, sizes, 1.0)])
            seen = np.append(seen, sizes > 1e-10)
        return cls(basis / scale[:, None], seen, int(seen[: varies.sum()].sum()))

    def pooled(self, data: Observations) -> Float[Array, "d"]:
        """The one θ that fits all the rewards by least squares."""
        basis = self.basis[:, self.seen]
        return basis @ np.average(data.contexts @ basis * data.rewards[:, None], 0, data.weights)


def restricted(
    family: RewardFamily, data: Observations, white: Whitening, first: Dispersions, say: Report
) -> tuple[Float[Array, "d q"], Normal, Found]:
    """A root of Σ_1, whose columns are zero where it is on the boundary, and the centre's prior.

    The `first` dispersions are alike: 1, or the variance of Gaussian rewards about a pooled fit.
    """
    basis, seen, free = white
    dim = len(white.basis)
    held = Held.of(family, data)
    start = Found(np.eye(free).ravel() / 2 / max(free, 1) ** 0.5, first)
    unit = first.common**0.5
    if is_gaussian(family):
        # REML does not see what all actions share, so take that out and keep the digits.
        weight = data.weights.sum()
        pooled = white.pooled(data)
        flat = Normal(pooled, FLAT * unit * basis[:, seen])
        prior = NoPrior(free, int(seen.sum()))
        problem = Problem(Gaussian(1.0), held, unit * basis[:, :free], flat, prior)
        found = with_noise(problem, start, unit, Effort(1, 0.0, 1e-14), say)
        centre = Normal(0 * pooled, WIDE * np.sqrt(data.weights @ data.rewards**2 / weight) * basis)
    else:
        centre = Normal(np.zeros(dim), WIDE_SCORE * basis)
        problem = Problem(family, held, basis[:, :free], centre, NoPrior(free, dim))
        found = by_ep(problem, start, Effort(60, 1e-4, 1e-10), say)

    # A spread that an action's rows could not tell from zero by a wide margin is zero.
    directions, sizes, _ = np.linalg.svd(problem.prior.unpack(found.numbers).root)
    each = data.weights.sum() / len(np.unique(data.actions))
    zero = (unit * sizes) ** 2 / found.dispersions.common * each < 1e-6
    return problem.varying @ (directions * sizes * ~zero), centre, found
