"""`chain="moments"`: the linear chain that has the prior's means and covariances."""

import weakref

import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.chain.linear import LinearChain
from pp_dts.inference.normal import MOMENT_DRAWS, Normal, square
from pp_dts.model.compiling import BARELY, compiled
from pp_dts.model.inputs import check_memory
from pp_dts.model.prior import DiffusionPrior, draw_latents
from pp_dts.model.tracing import float64, key_from, to_numpy

MATCHING_DRAWS = 2**14  # prior draws behind each regression
_MATCHED: dict[int, tuple[LinearChain, Normal]] = {}


@float64
def match(prior: DiffusionPrior) -> tuple[LinearChain, Normal]:
    """`linearise`, and the centre's prior under it, worked out once for each prior."""
    if id(prior) not in _MATCHED:
        floats = 0 if prior.linear else MOMENT_DRAWS * prior.levels * prior.dim
        check_memory(floats, "The prior's draws", "Use fewer levels or features")
        _MATCHED[id(prior)] = to_numpy((_match_linear if prior.linear else _match_other)(prior))
        weakref.finalize(prior, _MATCHED.pop, id(prior), None)
    return _MATCHED[id(prior)]


def _match(prior: DiffusionPrior) -> tuple[LinearChain, Normal]:
    chain = linearise(prior)
    return chain, chain.centre()


_match_linear, _match_other = compiled(_match, BARELY), compiled(_match)


def linearise(prior: DiffusionPrior) -> LinearChain:
    """The prior's own chain if it is linear, and otherwise the one with the same moments.

    Each link is regressed on its input over prior draws, and what the regression misses is kept
    as noise on the level below. For f_1 that is noise on the centre, which all actions share:
    it is never part of Σ_1. The draws are seeded alike always, so the result is the prior's own.
    """
    if prior.linear:
        matrices = jnp.stack([f.matrix for f in prior.links])
        offsets = jnp.stack([f.offset for f in prior.links])
        return LinearChain(matrices, offsets, prior.roots[1:], jnp.zeros_like(prior.roots[0]))

    def regress(level: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        index, psi = level
        values = prior.links(index, psi)
        inputs, outputs = psi - psi.mean(0), values - values.mean(0)
        scale = jnp.linalg.norm(inputs, axis=0)
        # A coordinate that is constant up to rounding explains nothing.
        scale = jnp.where(scale > 1e-13 * jnp.linalg.norm(psi, axis=0), scale, jnp.inf)
        scaled = inputs / scale
        inverse = jnp.linalg.pinv(scaled.T @ scaled, rtol=1e-13, hermitian=True)
        matrix = (outputs.T @ scaled) @ inverse / scale
        missed = Normal.of(values - psi @ matrix.T)
        return matrix, missed.mean, missed.root

    psi = draw_latents(prior, key_from(0), MATCHING_DRAWS)[0].swapaxes(0, 1)
    matrices, offsets, missed = jax.lax.map(regress, (jnp.arange(prior.levels), psi))
    from_above = jnp.concatenate([missed[1:], jnp.zeros_like(missed[:1])])
    roots = jax.vmap(square)(jnp.concatenate([prior.roots[1:], from_above], axis=-1))
    return LinearChain(matrices, offsets, roots, missed[0])
