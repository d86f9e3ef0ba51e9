"""The links of a trained diffusion model (DDPM): one reverse step each."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp

from pp_dts.model.axes import Array, Float, Index, Scalar


class NoiseNetwork(eqx.Module):
    """Predicts the noise in a standardised point at a step: one network for every level.

    It learns only the departure from a Gaussian, whose best prediction is `linear[step] @ point`.
    So a prior learned from few points tends to the fitted Gaussian.
    """

    linear: Float[Array, "L d d"]
    gains: Float[Array, "L width"]
    embedding: Float[Array, "L width"]
    first: Float[Array, "width d"]
    hidden: Float[Array, "layers width width"]
    biases: Float[Array, "layers width"]
    last: Float[Array, "d width"]

    def __call__(self, point: Float[Array, "d"], step: Index) -> Float[Array, "d"]:
        linear, gain, embedding = (
            jnp.asarray(t)[step] for t in (self.linear, self.gains, self.embedding)
        )
        units = jax.nn.soft_sign(gain * (self.first @ point) + embedding)
        for weights, bias in zip(self.hidden, self.biases, strict=True):
            units = jax.nn.silu(weights @ units + bias)
        return linear @ point + self.last @ units


class Denoiser(eqx.Module):
    """The mean of one reverse step, (x - β / √(1 - ᾱ) · noise(x, step)) / √(1 - β).

    x is ψ standardised, and the result is put back in the data's units. So every level is in
    those units and the link is near the identity, as section 3.2.1 needs.
    """

    predictor: Callable[[Float[Array, "d"], Index], Float[Array, "d"]]
    step: Index  # as the predictor numbers them, from 0 for the least noisy
    beta: Scalar
    alpha_bar: Scalar
    origin: Float[Array, "d"]  # of the input: the data's mean, but zero at the top, as (1) has it
    mean: Float[Array, "d"]
    scale: Float[Array, "d"]

    def __call__(self, psi: Float[Array, "d"]) -> Float[Array, "d"]:
        return self.mean + self.scale * self.standardised((psi - self.origin) / self.scale)

    def standardised(self, x: Float[Array, "d"]) -> Float[Array, "d"]:
        """The same step, from and to the predictor's units."""
        noise = self.beta / jnp.sqrt(1 - self.alpha_bar) * self.predictor(x, self.step)
        return (x - noise) / jnp.sqrt(1 - self.beta)
