"""Thompson sampling where each action's prior is a mixture of Gaussians."""

import numpy as np

from pp_dts.agent.chooser import arg_max
from pp_dts.inference.rewards.gaussian import gaussian_sites
from pp_dts.inference.rewards.tilted import Tilted, log_mass, site
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.mixture import Mixture
from pp_dts.model.model import Model
from pp_dts.model.rewards import is_gaussian, noise_sd


class MixtureTs:
    """A Kalman filter for each action and component, weighted by how well it has predicted."""

    def __init__(self, model: Model, prior: Mixture, seed: int) -> None:
        fields = np.log(prior.weights), prior.means, prior.covariances
        self.log_weights, self.means, self.covariances = (
            np.repeat(field[None], len(model.actions), axis=0) for field in fields
        )
        self._family = model.reward
        self._rng = np.random.default_rng(seed)

    def select(self, context: np.ndarray) -> int:
        """Draw each action's component, and then its score."""
        picks = (self.log_weights + self._rng.gumbel(size=self.log_weights.shape)).argmax(1)
        own = np.arange(len(picks)), picks
        variance = np.vecdot((self.covariances[own] @ context[..., None])[..., 0], context)
        noise = np.sqrt(variance.clip(0)) * self._rng.standard_normal(len(picks))
        return arg_max((np.vecdot(self.means[own], context) + noise)[None], self._rng)[0]

    @np.errstate(all="ignore")
    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        """Exact for Gaussian rewards. Otherwise each component keeps its moments."""
        shared = self.covariances[action] @ context  # the covariance of θ with the score
        mean = self.means[action] @ context
        variance = (shared @ context).clip(0)
        if is_gaussian(self._family):
            scales, targets, _ = gaussian_sites(reward, 1.0, noise_sd(self._family))
            total = variance + scales**-2
            self.log_weights[action] -= ((reward - mean) ** 2 / total + np.log(total)) / 2
        else:
            tilted = Tilted(np.full_like(mean, reward), mean, variance, np.ones_like(mean))
            likelihood = likelihood_of(self._family)
            scales, targets, _ = site(likelihood, tilted)
            self.log_weights[action] += log_mass(likelihood, tilted)
        gains = shared * (scales / (1 + scales**2 * variance))[:, None]
        self.means[action] += gains * (targets - scales * mean)[:, None]
        self.covariances[action] -= gains[:, :, None] * (scales * shared.T).T[:, None]
