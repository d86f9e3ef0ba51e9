"""Fitting a diffusion (DDPM) to standardised points: the noise network and each step's variance."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from pp_dts.learning.diffusion import assemble
from pp_dts.model.axes import Array, Float, Index, Int, Key, Scalar
from pp_dts.model.denoiser import NoiseNetwork
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import key_from

BATCH = 256
CHECKS = 40  # of the held-out loss
EVALUATED = 8192  # noisy points behind each loss
AVERAGED = 500  # steps, over which the weights are averaged, since Adam's own are noisy


class Diffusion(NamedTuple):
    """A trained one. Its step t has the points √ᾱ_t x + √(1 - ᾱ_t) ε, for standard normal ε."""

    network: NoiseNetwork
    bars: Float[Array, "L"]  # ᾱ, the least noisy first
    missed: Float[Array, "L d d"]  # the second moment of the network's errors at each step
    correlation: Float[Array, "d d"]  # of the points
    losses: pd.DataFrame

    def left_open(self, step: int) -> Float[Array, "d d"]:
        """The covariance of a clean point about the network's estimate of it from this step."""
        return (1 / self.bars[step] - 1) * self.missed[step]

    def as_prior(
        self, spread: Float[Array, "..."] | float, mean: Float[Array, "d"], scale: Float[Array, "d"]
    ) -> DiffusionPrior:
        """The prior whose centre is the estimate from step 0, for points of this mean and scale.

        Each reverse step gets the covariance that fits it best, which is exact for Gaussian data.
        """
        bars = self.bars
        identity = np.eye(len(mean))
        before = np.append(1.0, bars[:-1])
        betas = 1 - bars / before
        reverse = [
            beta * (1 - last) / (1 - bar) * identity + beta**2 / ((1 - bar) * (1 - beta)) * error
            for beta, last, bar, error in zip(betas, before, bars, self.missed, strict=True)
        ]
        top = bars[-1] * self.correlation + (1 - bars[-1]) * identity
        return assemble(self.network, betas, [*reverse[1:], top], spread, mean, scale)


class Training(NamedTuple):
    """What one step of Adam hands to the next."""

    network: NoiseNetwork
    adam: optax.OptState
    averaged: NoiseNetwork


def fit_diffusion(
    used: Float[Array, "used d"],
    held: Float[Array, "held d"],
    noises: Float[Array, "L"],
    steps: int,
    width: int,
    seed: int,
    report: Callable[[int], None],
) -> Diffusion:
    """The network with the least loss on the `held` points, among so many `steps` of Adam.

    `noises` has each level's ratio of noise to signal, and `report` is told the steps so far.
    """
    bars = 1 / (1 + noises**2)
    correlation = np.atleast_2d(np.cov(used.T))
    first = _initial(np.random.default_rng([seed, 1]), correlation, bars, width)
    key = key_from(seed)
    with jax.enable_x64(False):  # twice as fast, and the noise of training is far larger
        training, checking = jax.random.split(key)
        first = jax.tree.map(jnp.asarray, first)
        marks = np.unique(np.linspace(0, steps, CHECKS + 1).astype(int))
        carry = Training(first, _adam.init(first), first)
        networks = []
        rows = []
        for span in zip([0, *marks], marks, strict=False):
            carry = _descend(carry, used, bars, training, np.array(span), steps)
            averaged = carry.averaged
            networks.append(averaged)
            both = (float(_evaluate(averaged, p, bars, checking, EVALUATED)) for p in (used, held))
            rows.append((span[1], *both))
            report(int(span[1]))
        losses = pd.DataFrame(rows, columns=["step", "training", "held_out"])
        best = networks[losses["held_out"].idxmin()]
        errors = np.asarray(_errors_by_step(best, used, bars, key), float)
    network = jax.tree.map(lambda weights: np.asarray(weights, float), best)
    return Diffusion(network, bars, errors.mT @ errors / EVALUATED, correlation, losses)


def _initial(
    rng: np.random.Generator, correlation: Float[Array, "d d"], bars: Float[Array, "L"], width: int
) -> NoiseNetwork:
    dim = len(correlation)
    signal = bars[:, None, None]
    return NoiseNetwork(
        linear=np.sqrt(1 - signal)
        * np.linalg.inv(signal * correlation + (1 - signal) * np.eye(dim)),
        gains=np.ones((len(bars), width)),
        embedding=np.tile(rng.normal(0, 1.5, width), (len(bars), 1)),
        first=rng.normal(0, 2 / np.sqrt(dim), (width, dim)),
        hidden=rng.normal(0, np.sqrt(2 / width), (2, width, width)),
        biases=np.zeros((2, width)),
        last=np.zeros((dim, width)),
    )


def _errors(
    network: NoiseNetwork,
    points: Float[Array, "n d"],
    bars: Float[Array, "L"],
    steps: Int[Array, "m"],
    key: Key,
) -> Float[Array, "m d"]:
    """Noise less its prediction, for a random point at each of `steps`."""
    pick, blur = jax.random.split(key)
    clean = jax.random.choice(pick, points, steps.shape)
    noise = jax.random.normal(blur, clean.shape)
    signal = bars[steps][:, None]
    return noise - jax.vmap(network)(jnp.sqrt(signal) * clean + jnp.sqrt(1 - signal) * noise, steps)


def _loss(
    network: NoiseNetwork, points: Float[Array, "n d"], bars: Float[Array, "L"], key: Key, size: int
) -> Scalar:
    pick, rest = jax.random.split(key)
    steps = jax.random.randint(pick, (size,), 0, len(bars))
    return (_errors(network, points, bars, steps, rest) ** 2).mean()


@jax.jit
def _errors_by_step(
    network: NoiseNetwork, points: Float[Array, "n d"], bars: Float[Array, "L"], key: Key
) -> Float[Array, "L m d"]:
    steps = jnp.arange(len(bars))[:, None].repeat(EVALUATED, axis=1)
    return jax.lax.map(lambda own: _errors(network, points, bars, own, key), steps)


_evaluate = jax.jit(_loss, static_argnames="size")
_adam = optax.scale_by_adam()


@jax.jit
def _descend(
    carry: Training,
    points: Float[Array, "n d"],
    bars: Float[Array, "L"],
    key: Key,
    span: Int[Array, "2"],
    total: Index,
) -> Training:
    """The training steps numbered in `span`, under a cosine schedule."""

    def step(number: Index, carry: Training) -> Training:
        network, state, averaged = carry
        slope = jax.grad(_loss)(network, points, bars, jax.random.fold_in(key, number), BATCH)
        change, state = _adam.update(
            eqx.tree_at(lambda n: n.linear, slope, 0 * slope.linear), state
        )
        rate = 3e-3 * (1 + jnp.cos(jnp.pi * number / total))
        network = jax.tree.map(lambda weights, step: weights - rate * step, network, change)
        share = jnp.maximum(1 / AVERAGED, 9 / (number + 10))
        return Training(network, state, optax.incremental_update(network, averaged, share))

    return jax.lax.fori_loop(span[0], span[1], step, carry)
