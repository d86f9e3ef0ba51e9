"""How a prior was learned from a log, which is what an agent needs to go on learning it."""

from dataclasses import dataclass

from pp_dts.model.axes import Array, Bool, Float
from pp_dts.tables.schema import Schema


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """The standard coordinates of `learning.standard`, and the prior's last estimate in them."""

    layout: Schema  # which features belong to one column
    constant: Float[Array, "d"]  # the θ that makes every score 1, or else zeros
    means: Float[Array, "d"]  # of the features
    sds: Float[Array, "d"]
    scales: Float[Array, "d"]  # the sd, or the range of a feature of two values
    varies: Bool[Array, "d"]  # whether each feature's effect differs between actions
    root: Float[Array, "q q"]  # of Σ_1
    offset: float = 0.0  # a typical score
    unit: float = 1.0  # of the scores: the sd of Gaussian rewards, and otherwise 1
    weight: float = 0.0  # of the rows that it was learned from

    def __eq__(self, other: object) -> bool:
        """Compiled code never reads it, so another one need not compile anything."""
        return isinstance(other, Learned)

    def __hash__(self) -> int:
        return hash(Learned)
