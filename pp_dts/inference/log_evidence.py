"""log p(rewards | contexts, actions) of a fast posterior.

The recursion carries each likelihood only up to a factor that is free of the parameters. The log
evidence is the sum of the logs of those factors, from the rows up to the top of the chain. Each is
read off at the posterior mean, where the misfits are small and so little is lost to rounding.
"""

from typing import Any

import numpy as np
from scipy import special

from pp_dts.inference.chain.moments import match
from pp_dts.inference.chain.particles import Particles
from pp_dts.inference.evidence import Sites
from pp_dts.inference.normal import given
from pp_dts.inference.recursion import Evidence
from pp_dts.inference.rewards import ep
from pp_dts.inference.scores import Scores
from pp_dts.inference.solve import Solution
from pp_dts.model.history import Observations, take
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import is_gaussian, log_normaliser
from pp_dts.model.slots import slots_of
from pp_dts.model.tracing import to_numpy


def log_evidence(model: Model, data: Observations, sites: Sites, solution: Solution) -> float:
    """Exact for Gaussian rewards and linear links, and otherwise EP's or the particles' value."""
    prior, pooled, start = model.prior, solution.centre_evidence, match(model.prior)[1]
    centre, slots = to_numpy(given(start, pooled)), slots_of(solution.tried, data.actions)
    mean, variance = Scores.of(data.contexts, solution.conditionals, slots).moments(centre)

    # From the likelihood to the sites.
    by_ep = solution.method.rewards == "ep" and len(slots) > 0
    total = ep.log_scales(model.reward, data, ep.Sweep(sites, mean, variance)) if by_ep else 0.0
    if not (by_ep and is_gaussian(model.reward)):  # there EP has integrated the whole density
        total += log_normaliser(model.reward, data.rewards, data.weights)

    # From the sites to each action's d rows of evidence.
    tried = slice(len(solution.tried))
    own, conditionals = take(solution.evidence, tried), take(solution.conditionals, tried)
    theta = conditionals.gain @ centre.mean + conditionals.offset
    total += (
        (_misfit(own, theta) ** 2).sum() - ((sites.weights * mean - sites.targets) ** 2).sum()
    ) / 2

    # From those to the evidence on the centre, (8).
    total += sum(_averaged(own, centre.mean, prior.roots[0])) - pooled.log_likelihood(centre.mean)

    # From that to the top of the chain, (9).
    total += sum(_averaged(pooled, *start))
    if isinstance(solution.latents, Particles):
        total -= surprise(prior, pooled, solution.latents)
    return float(total)


def surprise(prior: DiffusionPrior, evidence: Evidence, particles: Particles) -> float:
    """The log evidence under the moment-matched Gaussian, less the particles' estimate of it.

    If the model is right and the particles have found its modes, this exceeds t with a probability
    of exp(-t) at most, by Markov's inequality.
    """
    zero, count = np.zeros(prior.dim), len(particles.log_weights)
    estimate = special.logsumexp(particles.log_weights) - np.log(count)
    estimate += _averaged(particles.evidence, zero, prior.roots[1:])[0]  # of every proposal
    estimate += _averaged(take(particles.evidence, -1), zero, prior.roots[-1])[1]
    return float(sum(_averaged(evidence, *match(prior)[1])) - estimate)


def _misfit(evidence: Evidence, points: np.ndarray) -> np.ndarray:
    return (evidence.rows @ points[..., None])[..., 0] - evidence.targets


def _averaged(evidence: Evidence, mean: np.ndarray, root: Any) -> tuple[float, float]:
    """The log of a likelihood's average over N(mean, root @ rootᵀ), summed over any stack of them.

    It comes as two terms: one that is free of the mean, and the evidence on the mean.
    """
    left, sizes, _ = np.linalg.svd(evidence.rows @ root)
    shrink = 1 / np.hypot(1, sizes)
    misfit = shrink * (_misfit(evidence, mean)[..., None, :] @ left)[..., 0, :]
    return np.log(shrink).sum(), -(misfit**2).sum() / 2
