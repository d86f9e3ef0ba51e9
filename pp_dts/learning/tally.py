"""A running summary of rewards."""

from typing import NamedTuple

from pp_dts.model.axes import Array, Float


class Tally(NamedTuple):
    """The rewards so far, and when they call for a prior to be relearned."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    due_weight: float = 0.0  # the weight at which it next is
    due_squares: float = 0.0  # and the squares that bring that forward
    contradictions: int = 0  # that have brought it forward since it was last due
    has_rates: bool = False  # whether any reward lay between two outcomes
    has_floor: bool = True  # false for an agent of format 3, until it has relearned

    @property
    def varied(self) -> bool:
        """Whether the rewards differ by more than rounding."""
        return self.squares > 1e-24 * self.weight * self.mean**2

    def plus(self, rewards: Float[Array, "n"], weights: Float[Array, "n"]) -> "Tally":
        """With more rewards, by Chan's formula."""
        added = float(weights.sum())
        if not added:
            return self
        own = float(weights @ rewards) / added
        weight = self.weight + added
        gap = own - self.mean
        squares = float(weights @ (rewards - own) ** 2) + gap**2 * added * (self.weight / weight)
        mean = self.mean + gap * (added / weight)
        return self._replace(weight=weight, mean=mean, squares=self.squares + squares)

    def scaled(self, factor: float) -> "Tally":
        """With every weight multiplied."""
        return self._replace(
            weight=self.weight * factor,
            squares=self.squares * factor,
            due_weight=self.due_weight * factor,
            due_squares=self.due_squares * factor,
        )
