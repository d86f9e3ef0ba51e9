"""log p(rewards | contexts, actions) of a fast posterior.

The recursion carries each likelihood only up to a factor that is free of the parameters. The log
evidence is the sum of the logs of those factors, from the rows up to the top of the chain. Each is
read off at the posterior mean, where the misfits are small and so little is lost to rounding.
"""

from pp_dts.inference.evidence import Sites
from pp_dts.inference.recursion import Evidence, cross
from pp_dts.inference.rewards import ep
from pp_dts.inference.scores import posterior_scores
from pp_dts.inference.solve import Solution, Weighted
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import log_normaliser


def log_evidence(model: Model, data: Observations, sites: Sites, solution: Solution) -> float:
    """Exact for Gaussian rewards and linear links, and otherwise EP's or the particles' value."""
    rows = solution.rows
    root = model.prior.roots[0]
    pooled = solution.centre_evidence
    centre = solution.centre_prior.given(pooled)
    folded = Evidence.of(rows.values[:, :-1])
    mean, variance = posterior_scores(rows, root, data.contexts, data.actions)[0].moments(centre)

    # From the likelihood to the sites.
    total = log_normaliser(model.reward, data.rewards, data.weights)
    if solution.method.rewards == "ep":
        total += ep.log_scales(model.reward, data, ep.Sweep(sites, mean, variance))

    # From the sites to each action's folded rows.
    fitted = posterior_scores(rows, root, folded.rows, rows.actions)[0].moments(centre)[0]
    total += ((fitted - folded.targets) ** 2).sum() / 2
    total -= ((sites.scales * mean - sites.targets) ** 2).sum() / 2

    # From those to the evidence on the centre, (8).
    crossed, normaliser = rows.crossed(root)
    total += normaliser + Evidence.of(crossed).log_likelihood(centre.mean)
    total -= pooled.log_likelihood(centre.mean)

    # From that to the top of the chain, (9).
    total += _under_matched_prior(solution)
    if isinstance(solution.latents, Weighted):
        total -= surprise(model.prior, solution, solution.latents)
    return float(total)


def surprise(prior: DiffusionPrior, solution: Solution, particles: Weighted) -> float:
    """The log evidence under the moment-matched Gaussian, less the particles' estimate of it.

    If the model is right and the particles have found its modes, this exceeds t with a probability
    of exp(-t) at most, by Markov's inequality.
    """
    return float(_under_matched_prior(solution) - particles.log_evidence(prior))


def _under_matched_prior(solution: Solution) -> float:
    """The log of the average of the centre's likelihood over its moment-matched prior."""
    crossing = cross(solution.centre_evidence, solution.centre_prior.root)
    return crossing.log_normaliser + crossing.evidence.log_likelihood(solution.centre_prior.mean)
