"""Random instances of model (1), for the command's examples, the studies and the tests."""

from collections.abc import Sequence

import jax
import numpy as np

from pp_dts.model.history import History
from pp_dts.model.links import Network
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior, draw_latents, draw_parameters
from pp_dts.model.rewards import sample_reward
from pp_dts.model.tracing import float64, key_from


def paper_prior(
    seed: int, dim: int, ranks: Sequence[int], linear: bool = True, width: int = 60
) -> DiffusionPrior:
    """Section 5's prior: unit covariances and weights uniform in [-1, 1].

    There is one level for each of `ranks`. W_ℓ keeps its first d_ℓ columns; networks are dense.
    """
    rng = np.random.default_rng([seed, 0])

    def weights(*shape: int) -> np.ndarray:
        return rng.uniform(-1, 1, shape)

    links = [
        weights(dim, dim) * (np.arange(dim) < rank)
        if linear
        else Network(weights(width, dim), weights(dim, width))
        for rank in ranks
    ]
    return DiffusionPrior(links, [1.0] * (len(links) + 1), dim)


def unit_gain_prior(
    seed: int, dim: int, levels: int, linear: bool = True, width: int = 20
) -> DiffusionPrior:
    """The same with dense links, scaled so that on average they keep a vector's length."""
    links = paper_prior(seed, dim, [dim] * levels, linear, width).links
    scaled = [
        f.matrix * np.sqrt(3 / dim)
        if linear
        else Network(f.inner, f.outer * np.sqrt(18 / width / dim))
        for f in links
    ]
    return DiffusionPrior(scaled, [1.0] * (levels + 1), dim)


@float64
def uniform_history(model: Model, rounds: int, seed: int, tried: int | None = None) -> History:
    """A log of an instance drawn from the model: uniform choice among the first `tried` actions."""
    rng = np.random.default_rng([seed, 1])
    count = tried or len(model.actions)
    contexts = rng.uniform(-1, 1, (rounds, model.prior.dim))
    actions = rng.integers(count, size=rounds)
    rewards = draw_rewards(model, key_from(seed, 4), contexts, actions)[2]
    return History(contexts, model.actions.array()[actions], rewards)


@jax.jit
def draw_rewards(
    model: Model, key: jax.Array, contexts: jax.Array, actions: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Draw all of (1) on a given design: the centre (d,), θ (K, d) and the rewards (n,)."""
    latent, own, noise = jax.random.split(key, 3)
    centre = draw_latents(model.prior, latent, 1)[1][0]
    theta = draw_parameters(model.prior, own, centre, len(model.actions))
    return centre, theta, sample_reward(model.reward, noise, (contexts * theta[actions]).sum(1))
