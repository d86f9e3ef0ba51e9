"""A running summary of rewards."""

from typing import NamedTuple

from pp_dts.model.axes import Array, Float


class Tally(NamedTuple):
    """The rewards so far, which say what evidence does not of σ, and when a prior is relearned."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    within: float = 0.0  # the sum of squares that folding has left out of the evidence
    due_weight: float = 0.0  # the weight at which it next is
    due_squares: float = 0.0  # and the squares that bring that forward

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
        return Tally(*(each * factor for each in self))._replace(mean=self.mean)
