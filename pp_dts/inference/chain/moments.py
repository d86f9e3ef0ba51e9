"""`chain="moments"`: the linear chain that has the prior's means and covariances."""

from typing import NamedTuple

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.chain.linear import LinearChain
from pp_dts.inference.normal import MOMENT_DRAWS, Normal, square
from pp_dts.model.axes import Array, Float, Key
from pp_dts.model.compiling import compiled
from pp_dts.model.inputs import check_memory
from pp_dts.model.prior import DiffusionPrior, draw_latents, once_for_each
from pp_dts.model.tracing import key_from

MATCHING_DRAWS = 2**12, 2**14  # the fewest and the most prior draws behind each regression
MATCHED = 2**22  # numbers in those, between the two


class Matched(NamedTuple):
    """The linear chain that has a prior's moments, and the prior of the centre under it."""

    chain: LinearChain
    centre: Normal


@once_for_each
def match(prior: DiffusionPrior) -> Matched:
    """`linearise`, and the centre's prior under it."""
    chain = linearise(prior)
    return Matched(chain, chain.centre())


def linearise(prior: DiffusionPrior) -> LinearChain:
    """The prior's own chain if it is linear, and otherwise the one with the same moments.

    Each link is regressed on its input over prior draws, and what the regression misses is kept
    as noise on the level below. For f_1 that is noise on the centre, which all actions share:
    it is never part of Σ_1. The draws are seeded alike always, so the result is the prior's own.
    """
    if prior.linear:
        matrices = np.stack([f.matrix for f in prior.links])
        offsets = np.stack([f.offset for f in prior.links])
        return LinearChain(matrices, offsets, prior.roots[1:], np.zeros_like(prior.roots[0]))

    floats = MOMENT_DRAWS * prior.levels * prior.dim
    check_memory(floats, "The prior's draws", "Use fewer levels or features")
    levels = map(_regress, *map(np.asarray, _inputs_and_outputs(prior, key_from(0))))
    matrices, offsets, missed = map(np.stack, zip(*levels, strict=True))
    from_above = np.concatenate([missed[1:], np.zeros_like(missed[:1])])
    roots = np.stack([square(both) for both in np.dstack([prior.roots[1:], from_above])])
    return LinearChain(matrices, offsets, roots, missed[0])


@compiled
def _inputs_and_outputs(
    prior: DiffusionPrior, key: Key
) -> tuple[Float[Array, "L m d"], Float[Array, "L m d"]]:
    draws = int(np.clip(MATCHED // (prior.levels * prior.dim), *MATCHING_DRAWS))
    psi = draw_latents(prior, key, draws)[0].swapaxes(0, 1)
    return psi, jax.lax.map(lambda level: prior.links(*level), (np.arange(prior.levels), psi))


def _regress(
    psi: Float[Array, "m d"], values: Float[Array, "m d"]
) -> tuple[Float[Array, "d d"], Float[Array, "d"], Float[Array, "d d"]]:
    """The least-squares matrix and offset, and a root of the residuals' covariance."""
    if not np.isfinite(values).all():
        raise InputError("A link returned NaN or infinity at a draw from the prior.")
    inputs = psi - psi.mean(0)
    outputs = values - values.mean(0)
    scale = np.linalg.norm(inputs, axis=0)
    # A coordinate that is constant up to rounding explains nothing.
    scale = np.where(scale > 1e-13 * np.linalg.norm(psi, axis=0), scale, np.inf)
    scaled = inputs / scale
    inverse = np.linalg.pinv(scaled.T @ scaled, rtol=1e-13, hermitian=True)
    matrix = (outputs.T @ scaled) @ inverse / scale
    return matrix, *Normal.of(values - psi @ matrix.T)
