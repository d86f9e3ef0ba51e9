"""Draws of the actions' own effects, for rewards that are not Gaussian.

An action is θ = c + S ε, with the centre c, Σ_1 = S Sᵀ and a standard normal effect ε. A reward
sees ε only along the direction xS of its context. So an action with few rewards needs few numbers
in each draw, and the rest of its effect keeps its prior and is drawn when it is asked for.
"""

from typing import NamedTuple

import numpy as np

from pp_dts.model.axes import Array, Float, Int


class Effects(NamedTuple):
    """Each row is one direction of one action's ε. Those of one action are orthonormal."""

    actions: Int[Array, "u"]
    directions: Float[Array, "u r"]
    values: Float[Array, "u N"]  # of direction · ε, in each draw

    @classmethod
    def none(cls, rank: int, count: int) -> "Effects":
        """No directions, for `count` draws and a root S of `rank` columns."""
        return cls(np.zeros(0, int), np.zeros((0, rank)), np.zeros((0, count)))

    def of(self, action: int) -> tuple[Float[Array, "k r"], Float[Array, "k N"]]:
        """One action's directions and values."""
        own = self.actions == action
        return self.directions[own], self.values[own]

    def seeing(
        self, action: int, loads: Float[Array, "n r"], rng: np.random.Generator
    ) -> "Effects":
        """With any new directions that an action's rows xS see, drawn from their prior."""
        known = self.directions[self.actions == action]
        new = directions_of(loads, known)
        if not len(new):
            return self
        return Effects(
            np.append(self.actions, np.full(len(new), action)),
            np.vstack([self.directions, new]),
            np.vstack([self.values, rng.standard_normal((len(new), self.values.shape[1]))]),
        )


def directions_of(
    loads: Float[Array, "n r"], known: Float[Array, "_ r"] | None = None
) -> Float[Array, "k r"]:
    """Orthonormal directions that, with those already `known`, span the rows of `loads`."""
    known = loads[:0] if known is None else known
    missing = loads.shape[1] - len(known)
    if not missing:
        return loads[:0]
    lengths = np.linalg.norm(loads, axis=1, keepdims=True)
    rest = loads / np.where(lengths > 0, lengths, 1.0)
    for _ in range(2):  # the second pass takes out what the first leaves by rounding
        rest = rest - (rest @ known.T) @ known
    _, sizes, directions = np.linalg.svd(np.linalg.qr(rest, mode="r"), full_matrices=False)
    return directions[sizes > 1e-12][:missing]
