"""How a prior was learned from a log, which is what an agent needs to go on learning it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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
    shared: Float[Array, "terms"]  # the prior sd of each term's shared effects, over a typical one
    bounds: Float[Array, "2 d"]  # of the features' values that are not wild
    offset: float = 0.0  # a typical score
    unit: float = 1.0  # of the scores: the sd of Gaussian rewards, and otherwise 1
    weight: float = 0.0  # of the rows that it was learned from
    dispersion: float = 1.0  # the common one, of counts or rates
    kurtosis: float = 3.0  # of the residuals

    @classmethod
    def unlearned(cls, layout: Schema, **fields: Any) -> "Learned":
        """With these `fields`, the shared effects at their typical scales, and no value wild."""
        terms = 1 + len(layout.places) + len(layout.interactions)
        bounds = np.outer([-np.inf, np.inf], np.ones(len(fields["varies"])))
        defaults: dict[str, Any] = {"shared": np.ones(terms), "bounds": bounds}
        return cls(layout, **defaults | fields)

    def __eq__(self, other: object) -> bool:
        """Compiled code never reads it, so another one need not compile anything."""
        return isinstance(other, Learned)

    def __hash__(self) -> int:
        return hash(Learned)
