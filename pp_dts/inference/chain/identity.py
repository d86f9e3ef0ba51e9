"""`chain="identity"`: the paper's approximation, section 3.2.1."""

from typing import NamedTuple

import jax
import numpy as np

from pp_dts.inference.normal import MOMENT_DRAWS, Normal
from pp_dts.inference.recursion import Conditional, Evidence, ascend, descend
from pp_dts.model.axes import Array, Float, Key, LatentDraws
from pp_dts.model.compiling import Bound, compiled
from pp_dts.model.links import Links
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import key_from, padded


class IdentityLatents(NamedTuple):
    """Evidence goes up as if each link were the identity; draws use the real one."""

    links: Links
    evidence: Evidence  # on each ψ_ℓ
    conditionals: Conditional

    def draw(self, count: int, rng: np.random.Generator) -> LatentDraws:
        """Independent draws of ψ and the centre."""
        return descend_by(descender(self.links), self.conditionals, count, rng)

    def centre(self, seed: int) -> Normal:
        """A Monte Carlo estimate of the centre's moments."""
        return Normal.of(np.array(_many_centres(self, key_from(seed, 2))))


def descender(links: Links) -> Bound:
    """`descend` through these links, compiled."""
    return Bound(_descend, links)


def descend_by(
    descender: Bound, conditionals: Conditional, count: int, rng: np.random.Generator
) -> LatentDraws:
    """`count` draws of ψ and the centre, made in few shapes so as to compile seldom."""
    levels, dim = conditionals.offset.shape
    size = 1 if count == 1 else padded(count, least=256)
    psi, centres = descender(conditionals, rng.standard_normal((levels, size, dim)))
    return np.asarray(psi)[:count], np.asarray(centres)[:count]


def _descend(links: Links, conditionals: Conditional, noise: Float[Array, "L m d"]) -> LatentDraws:
    return descend(conditionals, links, noise)


@compiled
def _many_centres(latents: IdentityLatents, key: Key) -> Float[Array, "m d"]:
    levels, dim = latents.conditionals.offset.shape
    noise = jax.random.normal(key, (levels, MOMENT_DRAWS, dim))
    return descend(latents.conditionals, latents.links, noise)[1]


def condition_as_identity(prior: DiffusionPrior, evidence: Evidence) -> IdentityLatents:
    """Run the recursion with every W removed, those of linear links included, as the paper does."""
    roots = prior.roots[1:]
    identities = np.broadcast_to(np.eye(prior.dim), roots.shape)
    return IdentityLatents(prior.links, *ascend(evidence, identities, 0 * roots[:, 0], roots))
