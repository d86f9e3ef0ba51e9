"""What a choice needs, and how one observation changes it. A test holds it equal to `fit`.

An observation changes the evidence on the centre by one row, so nothing here grows with K.
Gaussian rewards give that row exactly, and one step of EP gives a Gaussian stand-in for it.
"""

from typing import Protocol

import numpy as np

from pp_dts.inference.evidence import Sites
from pp_dts.inference.online.centre import Centre
from pp_dts.inference.online.ledger import Ledger, Tried
from pp_dts.inference.online.staleness import Anchors
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.inference.rewards import mle
from pp_dts.inference.rewards.seam import gaussian_sites
from pp_dts.inference.rewards.tilted import Tilted, site
from pp_dts.inference.solve import Solution
from pp_dts.model.axes import Array, Float, Int, Shaped
from pp_dts.model.history import Observations, take
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.rewards import noise_sd


class Belief(Protocol):
    """A posterior that learns in place, one observation at a time."""

    tried: Tried
    stale: bool  # whether it must be made anew, from a refit of all its rows
    alike: bool  # whether all actions have one centre, so that the untried ones are alike

    def learn(
        self, context: Float[Array, "d"], action: int, reward: float, weight: float
    ) -> object:
        """Take in one observation."""

    def draw(self, rng: np.random.Generator, count: int) -> Shaped[Array, "m ..."]:
        """Independent draws of what ties the actions together, such as centres."""

    def scores(
        self, contexts: Float[Array, "#m #K d"], draws: Shaped[Array, "m ..."]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """The means and standard deviations of the scores, which are independent given a draw.

        There is a column for each action. But if they are `alike` and share the context, there is
        one for each slot and a last one for every untried action, and x·c, which all share, is left
        out.
        """

    def given_centre(
        self, contexts: Float[Array, "#m #K d"], draws: Shaped[Array, "m ..."]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """`scores`, but given only each draw's centre. That differs where a draw holds θ too."""


class ExactBelief:
    """A ledger and a centre, under Gaussian rewards."""

    alike = True

    def __init__(self, model: Model, solution: Solution, centre: Centre) -> None:
        self.ledger = Ledger(model.prior, len(model.actions), solution.rows, solution.crossed)
        self.centre = centre
        self.tried = self.ledger.tried
        self.stale = False
        self.draw = centre.draw
        self.scores = self.ledger.scores
        self.given_centre = self.scores
        self._sigma = noise_sd(model.reward)
        self._likelihood = likelihood_of(model.reward)

    def learn(self, context: Float[Array, "d"], action: int, reward: float, weight: float) -> Sites:
        """Take in one observation, and return its site."""
        line, variance = self.ledger.predict(action, context)
        own = self._site(line, variance, reward, weight)
        on_theta = np.concatenate([own.scales * context, [own.targets]])
        # This is `cross` for the one new row, given the action's earlier ones.
        on_centre = own.scales * line
        on_centre[-1] += own.targets
        on_centre /= (1 + own.scales**2 * variance) ** 0.5
        self.ledger.append(action, on_theta, on_centre)
        self.centre.absorb(on_centre)
        self.stale |= self.centre.worn
        return own

    def _site(
        self, line: Float[Array, "d+1"], variance: float, reward: float, weight: float
    ) -> Sites:
        return gaussian_sites(reward, weight, self._sigma)


class SinglePassBelief(ExactBelief):
    """Under EP. Each site is fitted once, against the belief as it then stands."""

    def _site(
        self, line: Float[Array, "d+1"], variance: float, reward: float, weight: float
    ) -> Sites:
        mean, root = self.centre.moments
        loads = line[:-1] @ root
        tilted = np.array(
            [[reward], [line[:-1] @ mean - line[-1]], [variance + loads @ loads], [weight]]
        )
        return take(site(self._likelihood, Tilted(*tilted)), 0)


class EpBelief(SinglePassBelief):
    """Under EP with refits: the belief is stale once it has moved far from the last one."""

    def __init__(
        self, model: Model, solution: Solution, centre: Centre, rows: Int[Array, "n"]
    ) -> None:
        """`rows` holds the action of each row that a refit would visit."""
        super().__init__(model, solution, centre)
        self._anchors = Anchors(self.ledger, centre.moments.mean, solution.centre_evidence, rows)

    def learn(self, context: Float[Array, "d"], action: int, reward: float, weight: float) -> Sites:
        own = super().learn(context, action, reward, weight)
        self.stale |= self._anchors.moved(self.centre.moments.mean, context, action)
        return own


class MleBelief(ExactBelief):
    """Section 3.1.2: each observation moves its action's MLE, and so replaces all its evidence."""

    def __init__(
        self, model: Model, solution: Solution, centre: Centre, data: Observations, ridge: float
    ) -> None:
        super().__init__(model, solution, centre)
        self.maxima = mle.Maxima(self._likelihood, data, ridge)
        # G and B of the centre, since rows cannot be subtracted.
        self._gram = solution.crossed.T @ solution.crossed

    def learn(self, context: Float[Array, "d"], action: int, reward: float, weight: float) -> Sites:
        data, theta = self.maxima.add(context, action, reward, weight)
        sites = mle.laplace(self._likelihood, data, theta)
        table = np.column_stack([sites.scales[:, None] * data.contexts, sites.targets])
        old = self.ledger.on_centre[self.ledger.rows_of(action)]
        new = self.ledger.replace(
            action, combine(table) if len(table) > len(theta) else Evidence.of(table)
        )
        self._gram += new.T @ new - old.T @ old
        finite = np.isfinite(self._gram).all()
        if finite:
            self.centre.condition(_factor(self._gram))
        self.stale |= self.centre.worn or not finite
        return take(sites, -1)


def _factor(gram: Float[Array, "d+1 d+1"]) -> Evidence:
    """Rows for the G and B in `gram`, which is [R z]ᵀ[R z]. G may be singular."""
    scale = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))
    values, vectors = np.linalg.eigh((gram / np.outer(scale, scale))[:-1, :-1])
    sizes = np.sqrt(np.where(values > 1e-13, values, 0.0))
    targets = (gram[:-1, -1] / scale[:-1]) @ vectors / np.where(sizes > 0, sizes, np.inf)
    return Evidence((vectors * sizes).T * scale[:-1], targets)
