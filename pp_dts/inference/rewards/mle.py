"""`rewards="mle"`: a Gaussian at each action's maximum likelihood estimate, section 3.1.2.

Departure from the paper: the maximum in (10) does not exist for an action with fewer than d
observations, or with separable ones. So ridge · ‖θ‖² / 2 is subtracted while looking for it.
The ridge is not added to Ĝ of (11), and an untried action gives no evidence.
"""

from typing import Any

import numpy as np

from pp_dts.inference.evidence import Sites
from pp_dts.model.axes import Array, Float
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations, join, take
from pp_dts.model.likelihood import Likelihood, likelihood_of
from pp_dts.model.rewards import RewardFamily
from pp_dts.progress import ticker

MAX_STEPS = 300
TOLERANCE = 1e-12  # on the log-likelihood still to be gained


@np.errstate(all="ignore")  # a step that overflows is shortened
def maximise(
    likelihood: Likelihood, data: Observations, ridge: float, start: Float[Array, "d"]
) -> tuple[Float[Array, "d"], bool]:
    """θ̂ of (10) for one action's rows, by damped Newton steps, and whether they converged."""
    contexts, _, rewards, weights = data
    theta = start
    best = -np.inf
    step = 0 * start
    length = 1.0
    penalty = ridge * np.eye(len(start))
    for _ in range(MAX_STEPS):
        trial = theta + length * step
        scores = contexts @ trial
        value = weights @ likelihood.log(scores, rewards) - ridge * (trial @ trial) / 2
        if not value >= best - 1e-13 * abs(best):
            length /= 4
            continue
        slope, curvature = likelihood.derivatives(scores, rewards)
        gradient = (weights * slope) @ contexts - ridge * trial
        try:
            step = np.linalg.solve(
                (contexts.T * (weights * curvature)) @ contexts + penalty, gradient
            )
        except np.linalg.LinAlgError:  # the ridge is lost in the rounding of huge contexts
            break
        theta = trial
        best = value
        length = 1.0
        if abs(gradient @ step) <= TOLERANCE:
            return theta + step, True
    return theta, False


def laplace(likelihood: Likelihood, data: Observations, theta: Float[Array, "d"]) -> Sites:
    """The sites of one action's rows that sum to Ĝ of (11) and B̂ = Ĝ θ̂, where θ̂ is `theta`."""
    scores = data.contexts @ theta
    scales = np.sqrt(data.weights * likelihood.derivatives(scores, data.rewards)[1])
    return Sites(scales, scales * scores, scores)


class Maxima:
    """Each action's observations and its θ̂, kept up to date one observation at a time."""

    def __init__(self, likelihood: Likelihood, data: Observations, ridge: float) -> None:
        self._likelihood = likelihood
        self._ridge = ridge
        self.failures = 0
        self._none = take(data, slice(0)), np.zeros(data.contexts.shape[1])
        self._actions = {
            action: (take(data, rows), self._none[1]) for action, rows in rows_by(data.actions)
        }

    def add(
        self, context: Float[Array, "d"], action: int, reward: float, weight: float
    ) -> tuple[Observations, Float[Array, "d"]]:
        """Take in one observation, and return all of its action's, with their θ̂."""
        data, theta = self._actions.get(action, self._none)
        data = join(data, Observations([context], [action], [reward], [weight]))
        theta, converged = maximise(self._likelihood, data, self._ridge, theta)
        self._actions[action] = data, theta
        self.failures += not converged
        return data, theta


def at_maxima(
    family: RewardFamily, data: Observations, ridge: float
) -> tuple[Sites, dict[str, Any]]:
    """Every row's site, and how many actions' searches failed."""
    likelihood = likelihood_of(family)
    sites = np.zeros((3, len(data.actions)))
    failures = 0
    start = np.zeros(data.contexts.shape[1])
    say = ticker()
    for number, (_, rows) in enumerate(rows_by(data.actions), 1):
        own = take(data, rows)
        theta, converged = maximise(likelihood, own, ridge, start)
        sites[:, rows] = laplace(likelihood, own, theta)
        failures += not converged
        say(f"Maximum likelihood: action {number:,}")
    return Sites(*sites), {"mle_failures": failures}
