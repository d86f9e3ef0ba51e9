"""A Gaussian that has the fast fit's mean, and is not too narrow where EP is.

It is one of refinement's proposals. It also serves optimistic choices as it is, since those take
only a mean and a width, and a width that errs high costs them little. Draws would serve too, but
where clicks are separable in tens of dimensions, they would last for a few rounds each time.
"""

import numpy as np

from pp_dts.inference.evidence import Gathered, Rows, Sites
from pp_dts.inference.scores import posterior_scores
from pp_dts.inference.solution import Solution
from pp_dts.inference.solver import Solver
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.prior import action_root


def for_optimism(solver: Solver, fast: Solution, precision: float) -> Solution | None:
    """The `widened` solution, if the method may refine and the only doubt is of EP's shape."""
    causes = {doubt.cause for doubt in fast.doubts}
    of_shape = causes and causes <= {"ep_unevenness", "ep_misshapen"}
    if not (of_shape and solver.method.refine and fast.gathered.whole and not solver.samplers):
        return None
    # Under rare, separable and heavy-tailed rewards, this gave 0.96 to 1.3 times the true widths.
    rows = widened(fast, reach=3.0)
    nothing = Observations.none(solver.model.prior.dim)  # so that EP's signs are not seen again
    return solver.solve(Gathered(rows, nothing, None, {}, whole=False), precision)


@np.errstate(all="ignore")
def widened(fast: Solution, reach: float) -> Rows:
    """The fast fit's evidence, with each site flattened until it is no lighter than its likelihood.

    That is judged at `reach` standard deviations either side of the score's posterior mean. Every
    site keeps its slope at that mean, so the posterior keeps its own, and widens only where the
    likelihood is no parabola.
    """
    _, data, sites, _, _ = fast.gathered
    assert sites is not None
    root = action_root(fast.model.prior)
    scores = posterior_scores(fast.summed.rows, root, data.contexts, data.actions)[0]
    mean, variance = scores.moments(fast.gaussian_centre)
    misfit = sites.targets - sites.scales * mean

    log = likelihood_of(fast.model.reward).log
    steps = np.array([[-reach], [reach]]) * np.sqrt(variance)
    rise = data.weights * (log(mean + steps, data.rewards) - log(mean, data.rewards))
    # Over a step, a site with a share s of its precision rises by  tangent - s · bend.
    tangent = sites.scales * misfit * steps
    bend = (sites.scales * steps) ** 2 / 2
    shares = np.fmin.reduce((tangent - rise) / bend, axis=0, initial=1.0).clip(1e-3)
    scales = sites.scales * np.sqrt(shares)
    return Rows.of(data, Sites(scales, scales * mean + misfit / np.sqrt(shares), mean))
