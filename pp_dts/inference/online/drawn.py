"""A belief that is weighted draws of the centre and of every tried action's θ."""

import numpy as np
from scipy import special

from pp_dts.inference.online.centre import effective_share, pick
from pp_dts.inference.online.ledger import Tried, at_centres
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model


class DrawnBelief:
    """A `Belief` that each observation reweights exactly. It is stale once a quarter count."""

    alike = True

    def __init__(
        self,
        model: Model,
        centres: Float[Array, "N d"],
        theta: dict[int, Float[Array, "N d"]],
        rng: np.random.Generator,
    ) -> None:
        """The draws have equal weights, and `theta` has them for each tried action."""
        self.centres = centres
        self.theta = theta
        self.log_weights = np.zeros(len(centres))
        self._likelihood = likelihood_of(model.reward)
        self._root = model.prior.roots[0]
        tried = np.array([action for action in theta if action >= 0], int)
        self.tried = Tried(tried, len(model.actions))
        self.stale = False
        self._rng = rng

    def learn(self, context: Float[Array, "d"], action: int, reward: float, weight: float) -> None:
        """Reweight the draws by one observation."""
        if self.tried.slots[action] < 0:
            self.tried.slot(action)
            noise = self._rng.standard_normal(self.centres.shape)
            self.theta[action] = self.centres + noise @ self._root.T
        self.log_weights += weight * self._likelihood.log(self.theta[action] @ context, reward)
        self._worn_to(effective_share(self.log_weights))

    def _worn_to(self, share: float) -> None:
        self.stale |= not share >= 1 / 4

    def draw(self, rng: np.random.Generator, count: int) -> Int[Array, "m"]:
        """The places of independent picks among the draws."""
        return pick(self.log_weights, rng, count)

    def scores(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """See `Belief.scores`. Only an untried action has any noise of its own left."""
        centres = self.centres[draws]
        positions = self.tried.positions
        theta = np.stack([*(self.theta[action][draws] for action in positions), centres], axis=1)
        sd = np.linalg.norm(contexts @ self._root, axis=2)
        if contexts.shape[1] == 1:
            untried = np.arange(len(positions) + 1) == len(positions)
            return np.vecdot(contexts, theta - centres[:, None]), sd * untried
        mean = at_centres(contexts, centres)
        mean[:, positions] += np.vecdot(contexts[:, positions], theta[:, :-1] - centres[:, None])
        return mean, sd * (self.tried.slots < 0)

    def given_centre(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """See `Belief.given_centre`. Each score is regressed on the centre, over all the draws."""
        centres = self.centres
        shares = special.softmax(self.log_weights)
        design = np.column_stack([np.ones(len(centres)), centres - shares @ centres])
        # In the units of each feature, so that none is lost beside the others.
        design /= np.sqrt(shares @ design**2).clip(1e-300)
        fit = np.linalg.pinv(np.sqrt(shares)[:, None] * design) * np.sqrt(shares)
        means = []
        sds = []
        for context, own in zip(contexts, np.split(draws, len(contexts)), strict=True):
            scores, sd = self.scores(context[None], np.arange(len(centres)))
            fitted = design @ (fit @ scores)
            means.append(fitted[own])
            sds.append(np.sqrt(sd[0] ** 2 + shares @ (scores - fitted) ** 2))
        return np.vstack(means), np.array(sds)
