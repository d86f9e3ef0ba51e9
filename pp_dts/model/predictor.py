"""A user's diffusion network, in any convention, as the noise predictor that a `Denoiser` needs.

With a = √ᾱ and s = √(1 - ᾱ), a noisy point is x = a · clean + s · noise, and its velocity is
a · noise - s · clean (Salimans and Ho, 2022). So given x, any one of the three fixes the others.
"""

import warnings
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.model.axes import Array, Float, Index
from pp_dts.model.compiling import compiled
from pp_dts.model.tracing import Skeleton, split_arrays

CONVENTIONS = ("noise", "clean", "velocity")
# Under "mixed" a network gets float32, but its tables stay float64. Under "float32" nothing does,
# which is the last resort: JAX can fail on a NumPy array that it has seen in both precisions.
PRECISIONS = ("float64", "mixed", "float32")


class ImportedPredictor(eqx.Module):
    """The noise that a network's output implies, once the implied clean point is clipped."""

    network: Callable[[Float[Array, "d"], Index], Any]
    alpha_bars: Float[Array, "steps"]  # of the whole schedule
    bounds: Float[Array, "2 d"] | None  # the lowest and the highest clean point
    predicts: str = eqx.field(static=True)
    precision: str = eqx.field(static=True)

    def __call__(self, point: Float[Array, "d"], step: Index) -> Float[Array, "d"]:
        alpha_bar = jnp.asarray(self.alpha_bars)[step]
        noise = self.as_noise(self.output(point, step), point, alpha_bar)
        if self.bounds is None:
            return noise
        # The higher the clean point, the lower the noise.
        highest, lowest = (point - alpha_bar**0.5 * self.bounds) / (1 - alpha_bar) ** 0.5
        return jnp.clip(noise, lowest, highest)

    def output(self, point: Float[Array, "d"], step: Index) -> Float[Array, "d"]:
        """What the network itself returns."""
        value = _call(self.network, point, step, self.precision)
        if jnp.shape(value) != point.shape:
            raise ValueError(f"the predictor returned the shape {jnp.shape(value)}")
        return jnp.asarray(value) + jnp.zeros_like(point)  # in the point's precision

    def outputs(self, points: Float[Array, "m d"], step: Index) -> Float[Array, "m d"]:
        """`output` at each of many points, compiled once for all steps."""
        return _outputs(*split_arrays(self), points, np.int64(step))

    def as_noise(
        self, output: Float[Array, "*m d"], point: Float[Array, "*m d"], alpha_bar: Any
    ) -> Float[Array, "*m d"]:
        """The noise that the network's `output` at a point implies, with nothing clipped."""
        signal = alpha_bar**0.5
        sd = (1 - alpha_bar) ** 0.5
        if self.predicts == "clean":
            return (point - signal * output) / sd
        if self.predicts == "velocity":
            return sd * point + signal * output
        return output


def _call(network: Any, point: Float[Array, "d"], step: Index, precision: str) -> Any:
    if precision == "float64":
        return network(point, step)
    network, narrow, step = jax.tree.map(_narrowed, (network, point, step))
    with jax.enable_x64(precision == "mixed"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype")  # as a table is rounded
        return network(narrow, step)


def _narrowed(leaf: Any) -> Any:
    """An array of 64 bits as one of 32, and anything else as it is."""
    narrow = {"float64": np.float32, "int64": np.int32}.get(str(getattr(leaf, "dtype", "")))
    return leaf.astype(narrow) if narrow else leaf


def _each_output(
    arrays: list[Array], skeleton: Skeleton, points: Float[Array, "m d"], step: Index
) -> Float[Array, "m d"]:
    return jax.vmap(skeleton.fill(arrays).output, (0, None))(points, step)


_outputs = compiled(_each_output, static_argnums=1)
