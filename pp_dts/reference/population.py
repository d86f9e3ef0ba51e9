"""Particles in the model's own variables, and the way to the coordinates that the kernels use."""

from typing import NamedTuple

import numpy as np

from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.prior import DiffusionPrior
from pp_dts.reference.collapse import Completion
from pp_dts.reference.frame import noise_of
from pp_dts.reference.moves import State
from pp_dts.reference.proof import hidden


class Population(NamedTuple):
    """Weighted particles in independent runs of one size. A run's particles are neighbours.

    `theta` holds the tried actions, in the order of their positions. It is None where θ is
    integrated out, as it can be under Gaussian rewards.
    """

    psi: Float[Array, "N L d"]
    centres: Float[Array, "N d"]
    theta: Float[Array, "N tried d"] | None
    log_weights: Float[Array, "N"]
    runs: int

    @property
    def run(self) -> Int[Array, "N"]:
        """The number of the run that each particle belongs to."""
        return np.arange(self.runs).repeat(len(self.centres) // self.runs)


def population_of(
    state: State, runs: int, to: Completion | None, rng: np.random.Generator
) -> Population:
    """Equally weighted particles. What the data do not see of θ is drawn from its prior."""
    theta = None
    if to is not None:
        unseen = rng.standard_normal((len(to.tried), *state.centre.shape))
        theta = to.theta(np.arange(len(to.tried)), state.centre, state.own.T, unseen).swapaxes(0, 1)
    log_weights = np.zeros(len(state.centre))
    return Population(state.psi.swapaxes(0, 1), state.centre, theta, log_weights, runs)


def coordinates_of(
    population: Population,
    prior: DiffusionPrior,
    to: Completion | None,
    own_size: int,
    rng: np.random.Generator,
) -> tuple[Float[Array, "L N d"], Float[Array, "u N"]]:
    """The levels' noise e and the long u. Coordinates that have no effect get their prior."""
    noise = noise_of(prior, population.psi.swapaxes(0, 1))
    noise = np.where(hidden(prior)[1:, None], rng.standard_normal(noise.shape), noise)
    own = rng.standard_normal((own_size, len(population.centres)))
    if own_size:
        assert to is not None and population.theta is not None, "these rewards need θ"
        own[: to.seen.sum()] = to.own(population.theta.swapaxes(0, 1), population.centres)
    return noise, own
