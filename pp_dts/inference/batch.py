"""A fast method on a whole history."""

from typing import Any

import numpy as np

from pp_dts.inference import signs
from pp_dts.inference.chain.moments import match
from pp_dts.inference.evidence import Rows
from pp_dts.inference.method import Method
from pp_dts.inference.online.settle import single_pass
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.rewards.seam import gather
from pp_dts.inference.solve import solve
from pp_dts.model.axes import Array, Float
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.tracing import as_seed, padded


def fit_fast(model: Model, data: Observations, method: Method, seed: int) -> Posterior:
    """Both seams of a resolved method, one after the other."""
    seed = as_seed(seed)
    dim = model.prior.dim
    tried = len(np.unique(data.actions))
    check_memory(
        4 * padded(tried) * dim**2,
        f"The evidence of {tried} tried actions in {dim} dimensions",
        "Use fewer features or actions",
    )
    _, centre = matched = match(model.prior)
    diagnostics: dict[str, Any] = {}
    if method.rewards == "ep" and method.single_pass:
        sites = single_pass(model, matched, Rows.none(dim), data)
        rows = Rows.of(data, sites)
        diagnostics = signs.of_sites(model, centre, rows, data, stale=rows.folded())
    else:
        sites, diagnostics = gather(model, method, data, Rows.none(dim), centre)
    solution = solve(model.prior, matched, Rows.of(data, sites), seed, method)
    return Posterior(model, solution, diagnostics, seed, data, sites)


def ep_sites(model: Model, data: Observations) -> tuple[Float[Array, "n"], Float[Array, "n"]]:
    """The scale and target of EP's site for each row of the history."""
    nothing = Rows.none(model.prior.dim)
    centre = match(model.prior)[1]
    return gather(model, Method("ep"), data, nothing, centre)[0][:2]
