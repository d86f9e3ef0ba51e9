"""The field's benchmark for diffusion posteriors: 25 modes, seen through a few noisy projections.

It is that of Cardoso, Janati, Le Corff and Moulines (2024). With one action, Σ_1 = 0 and Gaussian
rewards, (1) is a linear inverse problem under a diffusion prior.
"""

import itertools
from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.errors import InputError
from pp_dts.learning.diffusion import assemble
from pp_dts.model.history import History
from pp_dts.model.inputs import whole_number
from pp_dts.model.mixture import Mixture
from pp_dts.model.model import Model
from pp_dts.model.rewards import Gaussian

SPACING = 8.0  # of the modes, which have unit variance
BETAS = np.linspace(1e-4, 0.02, 1000)  # the usual schedule of Ho, Jain and Abbeel (2020)


@dataclass(frozen=True, repr=False)
class ModesProblem:
    """The result of `modes_problem`.

    Attributes:
        model: one action, under a diffusion whose noise predictor is exact.
        history: the observations.
        prior: the `Mixture` that the diffusion generates, but for its finite number of steps.
        posterior: the `Mixture` that is the exact posterior under that prior.
    """

    model: Model
    history: History
    prior: Mixture
    posterior: Mixture

    def __repr__(self) -> str:
        return f"ModesProblem({self.model!r}, {self.history!r})"


class MixtureNoise(eqx.Module):
    """The expected noise in a point, where the clean points are a mixture of unit Gaussians."""

    log_weights: np.ndarray
    means: np.ndarray
    bars: np.ndarray  # ᾱ at each step

    def __call__(self, point: Array, step: Array) -> Array:
        bar = jnp.asarray(self.bars)[step]
        means = jnp.sqrt(bar) * self.means  # the noisy points are again such a mixture
        shares = jax.nn.softmax(self.log_weights + means @ point - (means**2).sum(1) / 2)
        return jnp.sqrt(1 - bar) * (point - shares @ means)


def modes_problem(
    dim: int = 8, observations: int = 1, seed: int = 0, levels: int = 100
) -> ModesProblem:
    """A posterior with up to 25 separate modes, which is known exactly.

    The modes are at (8i, 8j, 8i, 8j, ...) for i and j from -2 to 2, with random weights. The
    contexts' singular values are uniform on (0, 1), and σ is uniform below the largest of them.

    Args:
        dim: d, an even number. The benchmark has 8, 80 and 800.
        observations: at most d. The benchmark has 1, 2 and 4.
        seed: fixes the weights, the contexts, σ and the rewards.
        levels: L, taken evenly from the usual 1000 steps.
    """
    count = whole_number(observations, "observations")
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    if whole_number(dim, "dim", least=2) % 2 or count > dim:
        raise InputError(f"dim must be even, and no less than observations, not {dim}.")
    if whole_number(levels, "levels", least=2) > len(BETAS):
        raise InputError(f"levels must be at most {len(BETAS)}, not {levels}.")
    means = SPACING * np.tile(list(itertools.product(range(-2, 3), repeat=2)), dim // 2)
    weights = rng.dirichlet(np.full(len(means), 0.5))  # squared normals, over their sum
    prior = Mixture(weights, means, np.tile(np.eye(dim), (len(means), 1, 1)))

    left, _, right = np.linalg.svd(rng.standard_normal((count, dim)), full_matrices=False)
    sizes = rng.random(count)
    contexts = left * sizes @ right
    sigma = float(rng.random() * sizes.max())
    rewards = rng.normal(contexts @ prior.sample(1, int(rng.integers(2**31)))[0], sigma)

    bars = np.cumprod(1 - BETAS)[np.linspace(0, len(BETAS) - 1, levels).astype(int)]
    betas = 1 - bars / np.append(1.0, bars[:-1])
    noise = MixtureNoise(np.log(weights), means, bars)
    covariances = [variance * np.eye(dim) for variance in (*betas[1:], 1.0)]
    chain = assemble(noise, betas, covariances, 0.0, np.zeros(dim), np.ones(dim))
    history = History(contexts, np.zeros(count, int), rewards)
    posterior = prior.given(contexts, rewards, sigma)
    return ModesProblem(Model(chain, Gaussian(sigma), 1), history, prior, posterior)
