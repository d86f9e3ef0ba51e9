"""`fit`: a model and a history in, a posterior out."""

from typing import Any, Literal, overload

import numpy as np

from pp_dts.inference import online
from pp_dts.inference.chain import match
from pp_dts.inference.grouping import group
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.reference import Nuts, NutsPosterior, run_nuts
from pp_dts.inference.solve import gather, solve
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model, observe
from pp_dts.model.tracing import float64, key_from, padded

Data = History | Observations | None


@overload
def fit(  # type: ignore[overload-overlap]
    model: Model, history: Data, method: Literal["nuts"] | Nuts, seed: int = 0
) -> NutsPosterior: ...
@overload
def fit(
    model: Model, history: Data = None, method: str | Method = "auto", seed: int = 0
) -> Posterior: ...
@float64
def fit(model: Model, history: Data = None, method: Any = "auto", seed: int = 0) -> Any:
    """The posterior of model (1) given a history.

    Args:
        model: the `Model`.
        history: a `History`; None gives the prior.
        method: "auto" (the most accurate fast method for the model), "exact" (refuses a model
            with no closed form), "paper" (dTS-LL, -LN, -NL or -NN, as published), "nuts", or a
            `Method` or `Nuts` with settings of your own.
        seed: for the methods that draw random numbers.

    Returns:
        A `Posterior`, or for NUTS a `NutsPosterior`.
    """
    data, key = observe(model, history), key_from(seed)
    if isinstance(method, Nuts) or method == "nuts":
        return run_nuts(model, data, Nuts() if method == "nuts" else method, seed)
    method = resolve(method, model)
    tried = min(len(model.actions), len(np.unique(data.actions)))
    check_memory(
        4 * padded(tried) * model.prior.dim**2,
        f"The evidence of {tried} tried actions in {model.prior.dim} dimensions",
        "Use fewer features or actions",
    )

    matched = match(model.prior)[0]
    diagnostics: dict[str, Any] = {}
    if method.rewards == "ep" and method.single_pass:
        learner = online.Learner(model.prior, model.reward, Method("ep", "moments"))
        belief = online.start(learner, key, len(model.actions), padded(len(data.rewards), 1024))
        evidence, actions = online.action_evidence(online.replay(learner, belief, data))
    else:
        groups, actions = group(data)
        evidence, diagnostics = gather(model.prior, model.reward, matched, groups, method)
    solution = solve(model.prior, matched, evidence, key, method)
    return Posterior(model, method, actions, solution, diagnostics, seed)
