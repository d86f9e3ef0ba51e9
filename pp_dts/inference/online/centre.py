"""The posterior of the centre, kept up to date. There is a kind for each kind of chain seam."""

import numpy as np

from pp_dts.inference.chain.draws import PriorDraws
from pp_dts.inference.chain.identity import IdentityLatents, condition_as_identity
from pp_dts.inference.chain.particles import Particles
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Conditional, Evidence, combine, descend
from pp_dts.inference.solve import Solution
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.compiling import Bound
from pp_dts.model.links import Links
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import padded


class Centre:
    """The Gaussian kind: exact under linear links, and otherwise that of the moment-matched chain.

    Attributes:
        moments: that Gaussian. The other kinds keep it too, since EP's sites are fitted under it.
        worn: whether it can no longer follow the evidence, and must be made anew.
    """

    moments: Normal
    worn = False

    def __init__(self, solution: Solution) -> None:
        self._prior = solution.centre_prior
        self._evidence = solution.centre_evidence
        seen = len(solution.rows.actions)
        self.moments = self._prior.given(self._evidence) if seen else self._prior

    def condition(self, evidence: Evidence) -> None:
        """Take `evidence` as all that there is."""
        self.moments = self._prior.given(evidence)

    def absorb(self, row: Float[Array, "d+1"]) -> None:
        """Take in one more row (w, e) of evidence."""
        self.moments = self.moments.given_row(row)

    def draw(self, rng: np.random.Generator, count: int) -> Float[Array, "m d"]:
        """`count` independent draws of the centre."""
        mean, root = self.moments
        return mean + rng.standard_normal((count, len(mean))) @ root.T


class NonGaussianCentre(Centre):
    """A kind that keeps its evidence, since no Gaussian sums that up."""

    def condition(self, evidence: Evidence) -> None:
        super().condition(evidence)
        self._follow(evidence)

    def absorb(self, row: Float[Array, "d+1"]) -> None:
        super().absorb(row)
        self._follow(combine(self._evidence.table, row[None]))

    def _follow(self, evidence: Evidence) -> None:
        self._evidence = evidence


class IdentityCentre(NonGaussianCentre):
    """The paper's approximation: each draw goes up the chain and down through the links."""

    def __init__(self, solution: Solution, prior: DiffusionPrior) -> None:
        super().__init__(solution)
        self._chain = prior
        self._descend = Bound(_centres, prior.links)

    def draw(self, rng: np.random.Generator, count: int) -> Float[Array, "m d"]:
        conditionals = condition_as_identity(self._chain, self._evidence).conditionals
        size = 1 if count == 1 else padded(count, least=256)  # few shapes, to compile seldom
        noise = rng.standard_normal((self._chain.levels, size, self._chain.dim))
        return np.asarray(self._descend(conditionals, noise))[:count]


def _centres(
    links: Links, conditionals: Conditional, noise: Float[Array, "L m d"]
) -> Float[Array, "m d"]:
    return descend(conditionals, links, noise)[1]


class WeightedCentre(NonGaussianCentre):
    """Draws, which new evidence reweights exactly. They are worn once a quarter of them count."""

    def __init__(
        self, solution: Solution, centres: Float[Array, "N d"], log_weights: Float[Array, "N"]
    ) -> None:
        super().__init__(solution)
        self.centres = centres
        self.log_weights = log_weights
        self._weighed = self._evidence.log_likelihood(centres)

    def draw(self, rng: np.random.Generator, count: int) -> Float[Array, "m d"]:
        return self.centres[pick(self.log_weights, rng, count)]

    def _follow(self, evidence: Evidence) -> None:
        before = self._weighed
        self._weighed = evidence.log_likelihood(self.centres)
        self._evidence = evidence
        self.log_weights = self.log_weights + (self._weighed - before)
        self.worn = not effective_share(self.log_weights) >= 1 / 4


class SharedCentre(NonGaussianCentre):
    """The draws of the prior that all groups share, weighed anew by each change of evidence."""

    def __init__(self, solution: Solution, weighed: PriorDraws) -> None:
        super().__init__(solution)
        self.weighed = weighed

    def draw(self, rng: np.random.Generator, count: int) -> Float[Array, "m d"]:
        return self.weighed.centres[rng.choice(self.weighed.picks, count)]

    def _follow(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.weighed = self.weighed.given(evidence)
        self.worn = not self.weighed.ess >= self.weighed.enough


def centre_of(solution: Solution, prior: DiffusionPrior) -> Centre:
    """The kind that goes on from a solution."""
    match solution.latents:
        case PriorDraws() as weighed:
            return SharedCentre(solution, weighed)
        case Particles(centres=centres, log_weights=log_weights):
            return WeightedCentre(solution, centres, log_weights)
        case IdentityLatents():
            return IdentityCentre(solution, prior)
    return Centre(solution)


def pick(log_weights: Float[Array, "N"], rng: np.random.Generator, count: int) -> Int[Array, "m"]:
    """The places of `count` independent picks from weighted draws."""
    sums = np.exp(log_weights - log_weights.max()).cumsum()
    return sums[:-1].searchsorted(sums[-1] * rng.random(count))


def effective_share(log_weights: Float[Array, "N"]) -> float:
    """Kish's effective sample size, over the number of draws."""
    weights = np.exp(log_weights - log_weights.max())
    return weights.sum() ** 2 / (weights @ weights) / len(weights)
