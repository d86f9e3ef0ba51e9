"""`chain="exact"`: the recursion on linear links. The other chains stand such links in."""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.normal import Normal, square
from pp_dts.inference.recursion import (
    Conditional,
    Evidence,
    ascend,
    conditional,
    cross,
    marginalise,
)
from pp_dts.model.axes import Array, Float, LatentDraws
from pp_dts.model.covariances import lower_root
from pp_dts.model.history import take


class LinearChain(NamedTuple):
    """Links W ψ + b, with the noise of ψ_1 .. ψ_L, and `residual` noise on the centre."""

    matrices: Float[Array, "L d d"]
    offsets: Float[Array, "L d"]
    roots: Float[Array, "L d d"]
    residual: Float[Array, "d d"]

    def centre(self) -> Normal:
        """The prior of the centre.

        Its root is upper triangular. So is a shift of the features, which only the intercept before
        them takes up, and so a shift leaves the same seed drawing the same scores.
        """
        gains = np.broadcast_to(np.eye(len(self.residual)), self.roots.shape)
        unseen = Conditional(gains, 0 * self.offsets, self.roots)
        mean, shares = marginalise(unseen, self.matrices, self.offsets)
        return Normal(mean, lower_root(np.hstack([*shares, self.residual])[::-1])[::-1].copy())


class GaussianLatents(NamedTuple):
    """The exact posterior of a linear chain."""

    chain: LinearChain
    evidence: Evidence  # on each ψ_ℓ
    conditionals: Conditional
    last: Conditional  # of the centre, given W_1 ψ_1 + b_1

    def draw(self, count: int, rng: np.random.Generator) -> LatentDraws:
        """Independent draws of ψ and the centre, from the top level down as in Algorithm 1."""
        levels, dim = self.chain.offsets.shape
        psi = rng.standard_normal((count, levels, dim))
        mean = np.zeros((count, dim))
        for level in reversed(range(levels)):
            psi[:, level] = take(self.conditionals, level).draw(mean, psi[:, level])
            mean = psi[:, level] @ self.chain.matrices[level].T + self.chain.offsets[level]
        return psi, self.last.draw(mean, rng.standard_normal((count, dim)))

    def centre(self, seed: int) -> Normal:
        """The centre's posterior moments, which are exact and so need no seed."""
        mean, shares = marginalise(self.conditionals, self.chain.matrices, self.chain.offsets)
        roots = np.hstack([*(self.last.gain @ shares), self.last.root])
        return Normal(self.last.mean(mean), square(roots))


def condition(chain: LinearChain, evidence: Evidence) -> GaussianLatents:
    """Run the recursion up a linear chain, from evidence on the centre."""
    above = cross(evidence, chain.residual).evidence
    return GaussianLatents(chain, *ascend(above, *chain[:3]), conditional(evidence, chain.residual))
