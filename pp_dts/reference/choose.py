"""Which reference runs. "reference" takes the cheapest that converges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import differentiable
from pp_dts.model.rewards import is_gaussian, noise_sd
from pp_dts.model.tracing import refuse_after_fork
from pp_dts.reference.collapse import StandIns, collapse
from pp_dts.reference.frame import SHALLOW
from pp_dts.reference.importance import run_importance
from pp_dts.reference.nuts import Nuts, run_collapsed, run_plain
from pp_dts.reference.posterior import Reference
from pp_dts.reference.smc import Smc, run_smc

NAMES: dict[str, Nuts | Smc | None] = {"reference": None, "nuts": Nuts(), "smc": Smc()}
# Long enough that the worst R-hat among thousands of coordinates does not fail by chance.
FIRST = Nuts(collapsed=True, warmup=100, draws=1500, target_ess=1000, attempts=2)


def is_reference(method: Any) -> bool:
    """Whether `method` is the name or the settings of a reference."""
    return isinstance(method, Nuts | Smc) or (isinstance(method, str) and method in NAMES)


def stand_ins(model: Model, data: Observations, guess: Callable[[], StandIns]) -> StandIns:
    """The likelihood itself if it is Gaussian, and otherwise the guess, where that is finite."""
    if is_gaussian(model.reward) or not len(data.weights):
        scales = np.sqrt(data.weights) / noise_sd(model.reward)
        return scales, scales * data.rewards
    scales, targets = guess()
    found = np.isfinite(scales) & np.isfinite(targets)
    return np.where(found, scales, 0.0), np.where(found, targets, 0.0)


def run_reference(
    model: Model, data: Observations, method: Any, seed: int, guess: Callable[[], StandIns]
) -> Reference:
    """`guess` gives stand-ins for rewards that are not Gaussian. They affect only the speed."""
    refuse_after_fork()
    settings = NAMES.get(method, method)
    if not (model.prior.linear or differentiable(model.prior)):
        return _without_gradients(model, data, settings, seed, guess)
    if isinstance(settings, Nuts) and not settings.collapsed:
        return run_plain(model, data, settings, seed)

    problem = model, data, *collapse(model, data, stand_ins(model, data, guess))
    if isinstance(settings, Nuts):
        return run_collapsed(*problem, settings, seed)
    if isinstance(settings, Smc):
        return run_smc(*problem, settings, seed)

    found: Reference | None
    because = "non-linear links can give separate modes, which NUTS does not cross"
    if model.prior.linear:
        found = run_collapsed(*problem, FIRST, seed)
        if found.converged:
            found.why += ", since under linear links that is the cheapest, and it converged"
            return found
        because = f"NUTS did not converge ({'; '.join(found.faults)})"
    elif model.prior.levels > SHALLOW:
        found = run_importance(*problem, seed)
        if found and found.converged:
            found.why += ", since under a deep chain that is the cheapest, and it converged"
            return found
        faults = "; ".join(found.faults) if found else "too few of its draws count"
        because = f"importance sampling did not converge ({faults})"
    found = run_smc(*problem, Smc(), seed)
    found.why += f", since {because}"
    return found


def _without_gradients(
    model: Model,
    data: Observations,
    settings: Nuts | Smc | None,
    seed: int,
    guess: Callable[[], StandIns],
) -> Reference:
    """Importance sampling, the only reference that moves nothing."""
    lack = "NUTS and SMC need the links' gradients, which JAX cannot take"
    remedy = "write the links or the predictor with jax.numpy, with no while loop or batched=True"
    if settings is not None:
        raise InputError(f"{lack}. Use 'reference', which then tries without them, or {remedy}.")
    found = run_importance(model, data, *collapse(model, data, stand_ins(model, data, guess)), seed)
    if found is None:
        raise InputError(
            f"{lack}, and importance sampling has too few draws that count, or too little memory. "
            f"Use fewer rows, or {remedy}."
        )
    found.why += f", since {lack}"
    found.remedy = f"For SMC, {remedy}."
    return found
