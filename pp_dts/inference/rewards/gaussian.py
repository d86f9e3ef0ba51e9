"""`rewards="exact"`: Gaussian rewards, section 3.1.1."""

from pp_dts.inference.evidence import Sites
from pp_dts.model.axes import Array, Float, Scalar


def gaussian_sites(
    rewards: Float[Array, "*n"], weights: Float[Array, "*n"], sigma: Scalar
) -> Sites:
    """A Gaussian reward is its own site. They sum to Ĝ and B̂ of section 3.1.1."""
    scales = weights**0.5 / sigma
    return Sites(scales, scales * rewards, rewards)
