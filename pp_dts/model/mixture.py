"""A mixture of Gaussians: the rival of a diffusion prior, and a prior whose posterior is known."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pp_dts.model.axes import Array, Float
from pp_dts.model.inputs import whole_number


class Mixture(NamedTuple):
    """Component j has the probability `weights[j]`, and is N(`means[j]`, `covariances[j]`)."""

    weights: Float[Array, "components"]
    means: Float[Array, "components d"]
    covariances: Float[Array, "components d d"]

    def sample(self, draws: int = 1000, seed: int = 0) -> Float[np.ndarray, "m d"]:
        """Independent draws, (draws, d)."""
        rng = np.random.default_rng(whole_number(seed, "seed", least=0))
        counts = rng.multinomial(whole_number(draws, "draws"), self.weights)
        parts = map(rng.multivariate_normal, self.means, self.covariances, counts)
        return rng.permutation(np.vstack(list(parts)))

    def given(
        self, contexts: Float[Array, "n d"], rewards: Float[Array, "n"], sigma: float
    ) -> "Mixture":
        """The posterior of θ after the `rewards` N(contexts @ θ, σ²), which is a mixture again."""
        shared = contexts @ self.covariances  # the covariance of the rewards with θ
        total = shared @ contexts.T + sigma**2 * np.eye(len(rewards))
        misfit = rewards - self.means @ contexts.T
        precision = np.linalg.inv(total)
        pulls = (precision @ misfit[..., None])[..., 0]
        log_likelihoods = -(np.vecdot(misfit, pulls) + np.linalg.slogdet(total)[1]) / 2
        return Mixture(
            special.softmax(special.xlogy(1, self.weights) + log_likelihoods),
            self.means + (pulls[:, None] @ shared)[:, 0],
            self.covariances - shared.mT @ precision @ shared,
        )
