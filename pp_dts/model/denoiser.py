"""The links of a trained diffusion model (DDPM): one reverse step each."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

Weights = Any


class NoiseNetwork(eqx.Module):
    """Predicts the noise in a standardised point at a step: one network for every level.

    It learns only the departure from a Gaussian, whose best prediction is `linear[step] @ point`.
    So a prior learned from few points, or met far from them, tends to the fitted Gaussian.
    """

    linear: Weights  # (steps, d, d)
    embedding: Weights  # (steps, width)
    first: Weights  # (width, d)
    hidden: Weights  # (layers, width, width)
    biases: Weights  # (layers, width)
    last: Weights  # (d, width)

    def __call__(self, point: Array, step: Array) -> Array:
        embedding, linear = jnp.asarray(self.embedding)[step], jnp.asarray(self.linear)[step]
        units = jax.nn.soft_sign(self.first @ point + embedding)
        for weights, bias in zip(self.hidden, self.biases, strict=True):
            units = jax.nn.relu(weights @ units + bias)
        return linear @ point + self.last @ units


class Denoiser(eqx.Module):
    """The mean of one reverse step: (ψ - β / √(1 - ᾱ) · noise(ψ, step)) / √(1 - β)."""

    predictor: Any
    step: Any  # 0 for the link next to the actions
    beta: Any
    alpha_bar: Any

    def __call__(self, psi: Array) -> Array:
        noise = self.predictor(psi, self.step)
        return (psi - self.beta / jnp.sqrt(1 - self.alpha_bar) * noise) / jnp.sqrt(1 - self.beta)


class Rescaled(eqx.Module):
    """A link followed by `mean + scale * ...`, which undoes standardisation."""

    link: Any
    mean: Any
    scale: Any

    def __call__(self, psi: Array) -> Array:
        return self.mean + self.scale * self.link(psi)
