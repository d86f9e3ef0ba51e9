"""Whether one Gaussian may stand in for the centre's prior, judged where the data have led.

Data that are sharp beside the whole prior need not be so beside its part near them: links that
saturate or fold leave thin ridges, and places that no centre reaches. So a path of the true chain
is fitted to the evidence, by damped Gauss-Newton steps on its noise, and the chain is linearised
along it. If the prior's shape does not matter, that local prior gives the Gaussian's posterior.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence
from pp_dts.model.axes import Array, Float, Scalar
from pp_dts.model.compiling import Bound
from pp_dts.model.prior import DiffusionPrior

STEPS = 80  # of the search along each path


def local_shift(prior: DiffusionPrior, evidence: Evidence, given: Normal, enough: float) -> float:
    """How far the true prior moves the centre from its posterior, `given`, in standard deviations.

    That is in the worst coordinate. Paths are tried until one shows a shift of `enough` or less.
    One that does not reach the data counts by how far from them it ends.
    """
    rng = np.random.default_rng(0)
    fit_path = Bound(_fit_path, prior)
    least = np.inf
    sd = np.linalg.norm(given.root, axis=1)
    sd[sd <= 1e-12 * np.abs(given.mean)] = np.inf  # the model fixes those
    # As many paths as are affordable, since under the paper's networks most of them stick.
    for _ in range(np.clip(2**19 // (prior.levels * prior.dim**2), 4, 256)):
        centres = np.asarray(fit_path(evidence, rng.standard_normal(prior.levels * prior.dim)))
        least = np.fmin(least, np.abs((centres - given.mean) / sd).max())
        if least <= enough:
            break
    return float(least)


def _fit_path(
    prior: DiffusionPrior, evidence: Evidence, noise: Float[Array, "P"]
) -> Float[Array, "2 d"]:
    """The centre of the fitted path, and the centre's posterior mean under the prior there.

    The search starts from `noise`, which is that of all the levels, end to end.
    """
    rows, targets = evidence

    def centre(noise: Float[Array, "P"]) -> Float[Array, "d"]:
        def level(
            mean: Float[Array, "d"], inputs: tuple[Any, ...]
        ) -> tuple[Float[Array, "d"], None]:
            index, root, own = inputs
            return prior.links(index, (mean + root @ own)[None])[0], None

        levels = jnp.arange(prior.levels), prior.roots[1:], noise.reshape(prior.levels, -1)
        return jax.lax.scan(level, jnp.zeros(prior.dim), levels, reverse=True)[0]

    def explaining(
        seen: Float[Array, "d P"], misfit: Float[Array, "d"], precision: Scalar
    ) -> Float[Array, "P"]:
        """The posterior mean of noise N(0, I / precision), given seen @ noise ~ N(misfit, I)."""
        return jnp.linalg.solve(precision * jnp.eye(prior.dim) + seen @ seen.T, misfit) @ seen

    def step(
        noise: Float[Array, "P"], limits: tuple[Scalar, Scalar]
    ) -> tuple[Float[Array, "P"], tuple[Float[Array, "2 d"], Scalar]]:
        longest, damping = limits
        here = centre(noise)
        slope = jax.jacrev(centre)(noise)
        misfit = targets - rows @ here
        origin = here - slope @ noise
        local = origin + slope @ explaining(rows @ slope, targets - rows @ origin, 1.0)
        # Every step is taken, since a search that only goes downhill sticks at a network's kinks.
        change = explaining(rows @ slope, misfit, damping)
        change *= jnp.minimum(1, longest / jnp.linalg.norm(change))
        return noise + change, (jnp.stack([here, local]), misfit @ misfit)

    first = 1 + ((targets - rows @ centre(noise)) ** 2).sum()
    longest = np.geomspace(2, 0.1, STEPS)  # in the noise's standard deviations
    damping = first ** np.linspace(1, -0.2, STEPS).clip(0)
    centres, misfits = jax.lax.scan(step, noise, (longest, damping))[1]
    return centres[jnp.nanargmin(misfits)]
