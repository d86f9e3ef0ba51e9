"""A closed form that is to serve as the truth is held to the program, as any reference is."""

from typing import Any

import numpy as np

from pp_dts.inference.posterior import Posterior
from pp_dts.inference.solution import Solution
from pp_dts.model.by_group import UNTRIED, seed_of
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.reference.proof import (
    POINTS,
    gap_faults,
    hidden,
    points_of,
    program_gap,
    with_one_untried,
)


class _Recording(np.random.Generator):
    """A generator that keeps a copy of the normal noise that it gives out."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self.noise: list[np.ndarray] = []

    def standard_normal(self, *shape: Any, **options: Any) -> Any:
        self.noise.append(super().standard_normal(*shape, **options))
        return self.noise[-1].copy()


def faults_of(exact: Posterior, model: Model, data: Observations) -> list[str]:
    """Why it is no truth, if it is not.

    The draws are those that `sample` gives. A draw's density is that of the noise which made it.
    """
    positions = with_one_untried(model, np.unique(data.actions))
    draws = exact.sample(POINTS, 0, model.actions.array()[positions])
    groups, places = model.grouping.locate(positions)
    idle = hidden(model.prior)
    log_density = np.zeros(POINTS)
    for group, at in rows_by(groups):
        rng = _Recording(seed_of(0, group))
        exact.parts[group if group in exact.parts else UNTRIED].draw(POINTS, places[at], rng)
        of_levels, _, *of_actions = rng.noise  # the second is the centre's, which has no variance
        log_density -= ((of_levels * ~idle[1:]) ** 2).sum((1, 2)) / 2
        log_density -= ((np.concatenate(of_actions) * ~idle[0]) ** 2).sum((0, 2)) / 2
    return gap_faults(program_gap(model, data, points_of(model, positions, draws, log_density)))


def is_close(ours: Posterior, theirs: Posterior) -> bool:
    """Whether two closed forms are the same, up to rounding."""

    def moments(of: Solution) -> list[np.ndarray]:
        gain, offset, _ = of.conditionals
        mean, root = of.centre
        return [of.tried, gain, offset, of.conditionals.covariance, mean, root @ root.T]

    return (
        ours.model.actions == theirs.model.actions
        and ours.model.groups == theirs.model.groups
        and ours.parts.keys() == theirs.parts.keys()
        and all(
            one.shape == other.shape
            and np.allclose(one, other, atol=1e-7 * np.abs(other).max(initial=0))
            for group, part in ours.parts.items()
            for one, other in zip(moments(part), moments(theirs.parts[group]), strict=True)
        )
    )
