"""log p(rewards | contexts, actions) of a fast posterior.

The recursion carries each likelihood only up to a factor that is free of the parameters. The log
evidence is the sum of the logs of those factors, from the rows up to the top of the chain. Each is
read off at the posterior mean, where the misfits are small and so little is lost to rounding.
"""

from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, cross
from pp_dts.inference.rewards import ep
from pp_dts.inference.scores import posterior_scores
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.observing import log_normaliser
from pp_dts.model.rewards import is_gaussian


def below_centre(
    model: Model, data: Observations, sites: Sites, rows: Rows, summed: Evidence, centre: Normal
) -> float:
    """The log of the factor that makes the `summed` evidence the likelihood of the centre.

    It is exact for Gaussian rewards, and otherwise EP's value. `rows` are the sites' folded rows,
    and `centre` is the Gaussian posterior under which the sites were fitted.
    """
    root = model.prior.roots[0]
    folded = Evidence.of(rows.values[:, :-1])
    mean, variance = posterior_scores(rows, root, data.contexts, data.actions)[0].moments(centre)

    # From the likelihood to the sites.
    total = log_normaliser(model, data)
    if not is_gaussian(model.reward):
        total += ep.log_scales(model.reward, data, ep.Sweep(sites, mean, variance))

    # From the sites to each action's folded rows.
    fitted = posterior_scores(rows, root, folded.rows, rows.actions)[0].moments(centre)[0]
    total += ((fitted - folded.targets) ** 2).sum() / 2
    total -= ((sites.scales * mean - sites.targets) ** 2).sum() / 2

    # From those to the evidence on the centre, (8).
    crossed, normaliser = rows.crossed(root)
    total += normaliser + Evidence.of(crossed).log_likelihood(centre.mean)
    return float(total - summed.log_likelihood(centre.mean))


def above_centre(summed: Evidence, prior: Normal) -> float:
    """The log of the `summed` evidence, averaged over a Gaussian `prior` of the centre: (9)."""
    crossing = cross(summed, prior.root)
    return float(crossing.log_normaliser + crossing.evidence.log_likelihood(prior.mean))
