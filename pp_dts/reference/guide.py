"""A proposal that steers a deep chain towards the evidence on its centre, without gradients.

Going down the chain, a level is ψ = m + S e, where m is the link of the level above. Regression on
draws of the prior forecasts the centre from that level and m, with an error that is taken for
Gaussian. A guide draws e from its conditional given the evidence, as that forecast has it.

For a denoising diffusion the forecast is Tweedie's formula, and sharp evidence turns the guide into
the bridge of the forward process. Under linear links it is the posterior. The importance weights
correct for any guide, so a poor one costs time and not accuracy.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.model.axes import Array, Float
from pp_dts.model.compiling import compiled
from pp_dts.model.prior import DiffusionPrior, once_for_each
from pp_dts.model.tracing import to_numpy
from pp_dts.reference.diagnostics import LEAST_DRAWS
from pp_dts.reference.frame import descend

# Equal shares of the proposals come from guides that take the forecast's variance times each of
# these. The last is the prior, so that no weight exceeds four times the likelihood (Hesterberg's
# defensive mixture).
INFLATIONS = 1.0, 1.0, 3.0, np.inf


class Forecast(NamedTuple):
    """centre = (ψ above, m, 1) @ coefficients + e @ loads + N(0, residual), at each level."""

    coefficients: Float[Array, "L inputs d"]
    loads: Float[Array, "L d d"]
    residual: Float[Array, "L d d"]


class Guides(NamedTuple):
    """e = (ψ above, m, 1) @ gain + z @ root with z standard normal, by level and guide."""

    gain: Float[Array, "L guides inputs d"]
    root: Float[Array, "L guides d d"]
    inverse: Float[Array, "L guides d d"]  # of the root
    log_volume: Float[Array, "guides"]  # the roots' log determinants, summed over the levels


@once_for_each
def forecast(prior: DiffusionPrior) -> Forecast:
    """Fit the forecast by least squares, to draws of the prior that are seeded alike always."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((8, prior.levels, LEAST_DRAWS, prior.dim))
    batches = [to_numpy(descend(prior, batch)) for batch in noise]
    psi = np.concatenate([batch[0] for batch in batches], axis=1)
    means = np.concatenate([batch[1] for batch in batches], axis=1)
    centre = means[0]
    count = len(centre)

    levels = []
    below = centre  # as forecast one level down
    for level in range(prior.levels):
        top = level == prior.levels - 1
        above = np.zeros((count, 2 * prior.dim)) if top else np.c_[psi[level + 1], means[level + 1]]
        coefficients = _least_squares(above, centre)
        here = above @ coefficients[:-1] + coefficients[-1]
        loads = noise[:, level].reshape(count, -1).T @ (below - here) / count
        residual = (centre - below).T @ (centre - below) / count
        levels.append((coefficients, loads, residual))
        below = here
    return Forecast(*map(np.stack, zip(*levels, strict=True)))


def _least_squares(
    inputs: Float[Array, "N p"], outputs: Float[Array, "N d"]
) -> Float[Array, "inputs d"]:
    """The slopes and then the intercept, whatever the inputs' units and however collinear."""
    mean = inputs.mean(0)
    size = np.linalg.norm(inputs - mean, axis=0)
    size[size == 0] = 1.0
    standard = (inputs - mean) / size
    inverse = np.linalg.pinv(standard.T @ standard, rtol=1e-12, hermitian=True)
    slopes = inverse @ (standard.T @ (outputs - outputs.mean(0))) / size[:, None]
    return np.vstack([slopes, outputs.mean(0) - mean @ slopes])


def fit_guides(
    prior: DiffusionPrior, rows: Float[Array, "k d"], targets: Float[Array, "k"]
) -> Guides:
    """The guides for the evidence that rows @ centre ~ N(targets, I)."""
    coefficients, loads, residual = forecast(prior)
    misfit = -coefficients @ rows.T
    misfit[:, -1] += targets

    # Whiten the misfit by its variance given e.
    variances, axes = np.linalg.eigh(rows @ residual @ rows.T)
    inflated = 1 + np.array(INFLATIONS)[:, None] * variances[:, None].clip(1e-300)
    whiten = axes[:, None] / np.sqrt(inflated)[:, :, None]

    # Then misfit = e @ seen + N(0, I), so e has the precision I + seen seenᵀ.
    seen = (loads @ rows.T)[:, None] @ whiten
    left, sizes, _ = np.linalg.svd(seen)
    shrink = 1 / np.hypot(1, sizes)
    root = shrink[..., None] * left.mT
    gain = misfit[:, None] @ whiten @ seen.mT @ root.mT @ root
    return Guides(gain, root, left / shrink[:, :, None], np.log(shrink).sum((0, 2)))


@functools.partial(compiled, tuning=())  # the quicker compiler's code takes over twice as long
def propose(
    prior: DiffusionPrior, guides: Guides, white: Float[Array, "L N d"]
) -> tuple[Float[Array, "L N d"], Float[Array, "N d"], Float[Array, "N"]]:
    """The noise e, the centre and log(prior / proposal), from standard normal z.

    Each guide takes an equal share of the N, in order. In the last share, e is z.
    """
    count = white.shape[1]
    shares = len(guides.log_volume), -1, prior.dim

    def step(carry: tuple[Array, ...], level: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        above, mean, squares = carry
        index, prior_root, gain, root, inverse, z = level
        inputs = jnp.column_stack([above, mean, jnp.ones(count)])
        noise = inputs.reshape(*shares[:2], inputs.shape[1]) @ gain + z.reshape(shares) @ root
        noise = noise.reshape(mean.shape)
        # The z from which each guide would have drawn this e.
        undo = jnp.concatenate([inverse, -gain @ inverse], axis=1)
        each = jnp.einsum("ni,gid->ngd", jnp.hstack([noise, inputs]), undo)
        psi = mean + noise @ prior_root.T
        return (psi, prior.links(index, psi), squares + (each**2).sum(2)), noise

    top = jnp.zeros((count, prior.dim))
    start = top, top, jnp.zeros((count, shares[0]))
    levels = np.arange(prior.levels), prior.roots[1:], *guides[:3], white
    (_, centre, squares), noise = jax.lax.scan(step, start, levels, reverse=True)
    log_densities = -squares / 2 - guides.log_volume
    log_mixture = jax.nn.logsumexp(log_densities, axis=1) - np.log(shares[0])
    return noise, centre, log_densities[:, -1] - log_mixture
