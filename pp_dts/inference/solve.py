"""From the actions' evidence up to the centre, and then up the chain."""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.chain.draws import PriorDraws
from pp_dts.inference.chain.fallback import FOR_CHOICES, PRECISE, degenerate, falls_back, in_use
from pp_dts.inference.chain.identity import IdentityLatents, condition_as_identity
from pp_dts.inference.chain.linear import GaussianLatents, LinearChain, condition
from pp_dts.inference.chain.particles import Particles, twist
from pp_dts.inference.evidence import Rows
from pp_dts.inference.method import WEIGHTED, Method
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.model.axes import Array, Float
from pp_dts.model.prior import DiffusionPrior, action_root

Weighted = Particles | PriorDraws
Latents = GaussianLatents | IdentityLatents | Weighted
Matched = tuple[LinearChain, Normal]  # the moment-matched chain, and its prior of the centre


class Solution(NamedTuple):
    """All that the way up leaves."""

    method: Method  # that ran
    rows: Rows  # the actions' evidence, folded
    crossed: Float[Array, "k d+1"]  # the same rows, as evidence on the centre
    centre_evidence: Evidence
    centre_prior: Normal  # under the moment-matched chain
    latents: Latents
    particle_ess: float | None


@np.errstate(all="ignore")  # a `Posterior` refuses what is not finite
def solve(
    prior: DiffusionPrior,
    matched: Matched,
    rows: Rows,
    seed: int,
    method: Method,
    standing: Particles | None = None,
    for_choices: bool = False,
) -> Solution:
    """Pool the evidence on the centre, (8), and take it through the chain seam.

    `standing` are the particles that an agent chooses by. Fresh particles have the same target and
    more precision, but they may not decide between particles and moments in their place. Shared
    draws give way to particles unless they are precise, or will do `for_choices`.
    """
    rows = rows.folded()
    chain, centre_prior = matched
    part = method.chain
    crossed = rows.crossed(action_root(prior))[0]
    pooled = combine(crossed)

    weighted: Weighted | None = None
    enough = FOR_CHOICES if for_choices and part == "draws" else PRECISE
    if part == "draws":
        weighted = PriorDraws(prior, chain, pooled, enough)
    if part == "particles" or (weighted and method.fallback and not weighted.ess >= enough):
        drawn = twist(seed, prior, chain, pooled, method.particles)
        if standing and degenerate(method, min(standing.ess, drawn.ess)):
            drawn = standing._replace(evidence=drawn.evidence, conditionals=drawn.conditionals)
        if not (weighted and weighted.ess > drawn.ess):
            weighted = drawn
            part = "particles"
    if weighted and not weighted.ess >= enough and falls_back(method, weighted.ess):
        part = "moments"

    latents: Latents
    method = in_use(method, part)
    ess = float(weighted.ess) if weighted else None
    if weighted and method.chain in WEIGHTED:
        latents = weighted
    elif method.chain == "identity":
        latents = condition_as_identity(prior, pooled)
    else:
        latents = condition(chain, pooled)
    return Solution(method, rows, crossed, pooled, centre_prior, latents, ess)
