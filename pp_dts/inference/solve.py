"""From the actions' evidence to a posterior's arrays: up to the centre, and then up the chain."""

from typing import NamedTuple

import numpy as np

from pp_dts.inference.chain.fallback import degenerate, in_use
from pp_dts.inference.chain.identity import IdentityLatents, condition_as_identity
from pp_dts.inference.chain.linear import GaussianLatents, LinearChain, condition
from pp_dts.inference.chain.particles import Particles, twist
from pp_dts.inference.evidence import Rows, pool_rows
from pp_dts.inference.method import Method
from pp_dts.inference.recursion import Conditional, Evidence
from pp_dts.model.compiling import BARELY, compiled
from pp_dts.model.history import take
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import key_from, to_numpy

Latents = GaussianLatents | IdentityLatents | Particles


class Solution(NamedTuple):
    """A posterior's arrays. Each tried action has a slot, and the last stands for the others."""

    method: Method  # that ran
    tried: np.ndarray
    evidence: Evidence  # by slot
    conditionals: Conditional  # by slot
    centre_evidence: Evidence
    latents: Latents
    particle_ess: float | None


def solve(
    prior: DiffusionPrior,
    matched: LinearChain,
    rows: Rows,
    seed: int,
    method: Method,
    standing: Particles | None = None,
) -> Solution:
    """Pool the evidence on the centre, (8), and take it through the chain seam.

    `standing` are the particles that an agent chooses by. A fresh set has the same target and
    more precision, but it may not decide between particles and moments in their place.
    """
    rows = rows.folded()
    tried, evidence = rows.by_slot()
    pooled, conditionals = pool_rows(rows, prior.roots[0])
    conditionals = take(conditionals, np.arange(len(evidence.rows)).clip(max=len(tried)))
    ess = None

    latents: Latents
    if method.chain == "particles":
        drawn = to_numpy(draw_particles(key_from(seed), prior, matched, pooled, method.particles))
        if standing and (degenerate(method, standing.ess) or degenerate(method, drawn.ess)):
            drawn = standing._replace(evidence=drawn.evidence, conditionals=drawn.conditionals)
        latents, ess = drawn, float(drawn.ess)
    method = in_use(method, ess)
    if method.chain == "identity":
        latents = _as_identity(prior, pooled)
    elif method.chain != "particles":
        latents = _condition(matched, pooled)
    return Solution(method, tried, evidence, conditionals, pooled, to_numpy(latents), ess)


draw_particles = compiled(twist, static_argnames="count")
_as_identity = compiled(condition_as_identity, BARELY)
_condition = compiled(condition, BARELY)
