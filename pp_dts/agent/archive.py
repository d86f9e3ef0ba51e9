"""What an agent that relearns its prior keeps beside its evidence."""

from typing import NamedTuple

import numpy as np

from pp_dts.learning.held import Totals
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.model import Model, common_dispersion


class Archive(NamedTuple):
    """Its weights are as they came, and not divided by any dispersion."""

    totals: Totals  # of the observations that have been folded
    aside: Observations  # wild rows, which do not count for now
    # How much of one observation each of the first rows still is, after forgetting. A row that may
    # be one outcome of a rate, as format 3 held those, is none.
    fades: Float[Array, "faded"]
    removed: Float[Array, "removed"]  # the dispersions of the removed actions -1, -2, ...

    @classmethod
    def none(cls, dim: int) -> "Archive":
        """Before any reward."""
        return cls(Totals.none(), Observations.none(dim), np.zeros(0), np.zeros(0))

    def fades_of(self, rows: int) -> Float[Array, "n"]:
        """Those of so many rows, of which the later ones are whole."""
        return np.pad(self.fades, (0, rows - len(self.fades)), constant_values=1.0)

    def counts_of(self, weights: Float[Array, "n"], has_rates: bool) -> Float[Array, "n"]:
        """How many observations the rows of these `weights` are, as `Held` counts them."""
        fades = self.fades_of(len(weights))
        return fades if has_rates else weights * (fades > 0)

    def of_removed(self, model: Model, count: int) -> Float[Array, "_"]:
        """The dispersions of so many removed actions, or the common one where none was kept."""
        known = self.removed[:count]
        return np.pad(known, (0, count - len(known)), constant_values=common_dispersion(model))
