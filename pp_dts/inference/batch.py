"""A fast method on a whole history."""

from typing import Any

import numpy as np

from pp_dts.inference import online
from pp_dts.inference.chain import match
from pp_dts.inference.grouping import group
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.solve import gather, solve
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.tracing import key_from, padded


def fit_fast(model: Model, data: Observations, method: str | Method, seed: int) -> Posterior:
    """Both seams, one after the other."""
    method, key = resolve(method, model), key_from(seed)
    _check_size(model, data)
    matched = match(model.prior)[0]
    diagnostics: dict[str, Any] = {}
    if method.rewards == "ep" and method.single_pass:
        learner = online.Learner(model.prior, model.reward, Method("ep", "moments"))
        belief = online.start(learner, key, len(model.actions), padded(len(data.rewards), 1024))
        evidence, actions = online.action_evidence(online.replay(learner, belief, data))
    else:
        groups, actions = group(data)
        seam = Method(method.rewards, ridge=method.ridge, sweeps=method.sweeps)  # compiled once
        evidence, diagnostics, _ = gather(model.prior, model.reward, matched, groups, seam)
    solution = solve(model.prior, matched, evidence, key, method)
    return Posterior(model, method, actions, solution, diagnostics, seed, data)


def ep_sites(model: Model, data: Observations) -> tuple[np.ndarray, np.ndarray]:
    """EP's weight and target for each row of the history, or zeros where it found none."""
    _check_size(model, data)
    arguments = match(model.prior)[0], group(data)[0], Method("ep")
    sites = np.array(gather(model.prior, model.reward, *arguments)[2])
    weights, targets = sites[:, np.argsort(np.argsort(data.actions, kind="stable"))]
    found = np.isfinite(weights * targets)
    return np.where(found, weights, 0.0), np.where(found, targets, 0.0)


def evidence_size(model: Model, tried: int) -> int:
    """The numbers that a fit holds for its tried actions."""
    return 4 * padded(tried) * model.prior.dim**2


def _check_size(model: Model, data: Observations) -> None:
    tried = len(np.unique(data.actions))
    check_memory(
        evidence_size(model, tried),
        f"The evidence of {tried} tried actions in {model.prior.dim} dimensions",
        "Use fewer features or actions",
    )
