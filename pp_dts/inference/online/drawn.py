"""A belief that is weighted draws of the centre and of the tried actions' effects.

It mirrors the ledger. Given a draw, with the values v of an action's directions q, a score has

    mean      x·c + Σ (q·xS) v
    variance  ‖xS‖² - Σ (q·xS)²
"""

import numpy as np
from scipy import sparse

from pp_dts.inference.online.ledger import Tried, at_centres, sum_by
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import Observations, take
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.prior import action_root
from pp_dts.montecarlo.draws import Draws, fewest_effective
from pp_dts.montecarlo.effects import Effects
from pp_dts.montecarlo.weights import effective_size


class DrawnBelief:
    """A `Belief` that each observation weighs by its true likelihood.

    Attributes:
        draws: as they are weighed now.
        stale: whether they are worth too few, so that it must be made anew.
    """

    alike = True

    def __init__(self, model: Model, draws: Draws, ess: float, rng: np.random.Generator) -> None:
        """The `draws` are worth `ess`. `rng` draws the effects that no reward has seen yet."""
        assert draws.effects is not None
        effects = take(draws.effects, draws.effects.actions >= 0)  # not those of removed actions
        self.draws = draws._replace(effects=effects)
        self.tried = Tried(np.unique(effects.actions), len(model.actions))
        self.stale = False
        self._fewest = fewest_effective(draws, ess)
        self._weights = draws.weights
        self._likelihood = likelihood_of(model.reward)
        self._root = action_root(model.prior)
        self._rng = rng

    def learn(self, context: Float[Array, "d"], action: int, reward: float, weight: float) -> None:
        """Weigh the draws by one observation."""
        row = Observations(context[None], *map(np.atleast_1d, (action, reward, weight)))
        self.tried.slot(action)
        self.draws = self.draws.observing(row, self._likelihood, self._root, self._rng)
        self._weights = self.draws.weights
        self.stale |= not effective_size(self._weights) >= self._fewest

    def draw(self, rng: np.random.Generator, count: int) -> Int[Array, "m"]:
        """The places of independent picks among the draws."""
        return self._weights.cumsum()[:-1].searchsorted(rng.random(count))

    def scores(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """See `Belief.scores`."""
        columns, gains, variance = self._gains(contexts)
        mean = sum_by(columns, gains * self._effects.values[:, draws].T, variance.shape[1])
        if contexts.shape[1] > 1:
            mean = mean + at_centres(contexts, self.draws.centres[draws])
        return mean, np.sqrt(variance)

    def scores_apart(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """`scores` with a column for each action, and with nothing left out."""
        mean, sd = self.scores(contexts, draws)
        if contexts.shape[1] > 1:
            return mean, sd
        slots = self.tried.slots
        return mean[:, slots] + at_centres(contexts, self.draws.centres[draws]), sd[:, slots]

    def given_centre(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """See `Belief.given_centre`. Each score is regressed on the centre, over all the draws."""
        weights = self._weights
        centres = self.draws.centres
        design = np.column_stack([np.ones(len(centres)), centres - weights @ centres])
        # In the units of each feature, so that none is lost beside the others.
        design /= np.sqrt(weights @ design**2).clip(1e-300)
        weighted = weights[:, None] * design
        inverse = np.linalg.pinv(design.T @ weighted, rtol=1e-12, hermitian=True)
        means = []
        sds = []
        for context, own in zip(contexts, np.split(draws, len(contexts)), strict=True):
            shifts, variance = self._in_every_draw(context)
            moments = shifts @ weighted
            slopes = moments @ inverse
            residual = shifts**2 @ weights - np.vecdot(slopes, moments)
            means.append(design[own] @ slopes.T)
            sds.append(np.sqrt(variance + residual.clip(0)))
        mean = np.vstack(means)
        if contexts.shape[1] > 1:
            mean = mean + at_centres(contexts, centres[draws])
        return mean, np.array(sds)

    def moments(
        self, context: Float[Array, "#K d"]
    ) -> tuple[Float[Array, "columns"], Float[Array, "columns"]]:
        """The mean and standard deviation of each action's score, whatever the centre is."""
        shifts, variance = self._in_every_draw(context)
        columns = self.tried.slots if len(context) == 1 else slice(None)
        scores = shifts[columns] + context @ self.draws.centres.T
        mean = scores @ self._weights
        return mean, np.sqrt(variance[columns] + (scores - mean[:, None]) ** 2 @ self._weights)

    @property
    def _effects(self) -> Effects:
        assert self.draws.effects is not None
        return self.draws.effects

    def _gains(
        self, contexts: Float[Array, "#m #K d"]
    ) -> tuple[Int[Array, "u"], Float[Array, "#m u"], Float[Array, "#m columns"]]:
        """Each direction's column of `Belief.scores` and its q·xS, and each column's variance."""
        actions, directions, _ = self._effects
        own = contexts @ self._root
        if contexts.shape[1] == 1:
            columns = self.tried.slots[actions]
            size = self.tried.count + 1
            gains = own[:, 0] @ directions.T
        else:
            columns = actions
            size = contexts.shape[1]
            gains = np.vecdot(own[:, actions], directions)
        variance = np.vecdot(own, own) - sum_by(columns, gains**2, size)
        return columns, gains, variance.clip(0)

    def _in_every_draw(
        self, context: Float[Array, "#K d"]
    ) -> tuple[Float[Array, "columns N"], Float[Array, "columns"]]:
        """Each column's mean in every draw, less x·c, and its variance."""
        columns, gains, variance = self._gains(context[None])
        places = columns, np.arange(len(columns))
        by_column = sparse.coo_array((gains[0], places), (variance.shape[1], len(columns)))
        return by_column.tocsr() @ self._effects.values, variance[0]
