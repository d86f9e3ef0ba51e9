"""A closed form that is to serve as the truth is held to the program, as any reference is."""

import numpy as np

from pp_dts.inference.posterior import Posterior
from pp_dts.inference.solution import Solution
from pp_dts.model.by_group import UNTRIED
from pp_dts.model.history import Observations, take
from pp_dts.model.model import Model
from pp_dts.model.slots import slots_of
from pp_dts.reference.proof import (
    POINTS,
    Points,
    gap_faults,
    hidden,
    of_groups,
    program_gap,
    with_one_untried,
)


def faults_of(exact: Posterior, model: Model, data: Observations) -> list[str]:
    """Why it is no truth, if it is not."""
    parts = {group: _points(part) for group, part in exact.parts.items() if group != UNTRIED}
    if not model.grouping.several:
        return gap_faults(program_gap(model, data, parts[0]))
    points = of_groups(model, parts or {0: _points(exact.group(model.grouping.labels[0]).parts[0])})
    return gap_faults(program_gap(model, data, points))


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


def _points(exact: Solution) -> Points:
    """A draw's density is that of the noise which made it."""
    prior = exact.model.prior
    actions = with_one_untried(exact.model, exact.tried)
    rng = np.random.default_rng(0)
    idle, *idle_levels = hidden(prior)
    own = rng.standard_normal((len(actions), POINTS, prior.dim)) * ~idle
    noise = rng.standard_normal((prior.levels, POINTS, prior.dim)) * ~np.array(idle_levels)[:, None]

    mean = np.zeros(noise.shape[1:])
    psi = np.empty(noise.shape)
    for index, link in reversed(list(enumerate(prior.links))):
        psi[index] = take(exact.latents.conditionals, index).draw(mean, noise[index])
        mean = psi[index] @ link.matrix.T + link.offset
    gain, offset, root = take(exact.conditionals, slots_of(exact.tried, actions))
    theta = mean @ gain.mT + offset[:, None] + own @ root.mT

    log_density = -((noise**2).sum((0, 2)) + (own**2).sum((0, 2))) / 2
    return Points(actions, theta.swapaxes(0, 1), mean, psi.swapaxes(0, 1), log_density)
