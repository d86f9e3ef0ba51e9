"""Diffusion Thompson sampling, with every fast posterior checked against MCMC.

Names load on first use, so that `pp-dts --help` does not wait for JAX.
"""

import importlib
from typing import Any

_HOMES = {
    "errors": ["AccuracyWarning", "InputError"],
    "model.links": ["Affine"],
    "model.prior": ["DiffusionPrior"],
    "model.rewards": ["Bernoulli", "Gaussian", "Poisson", "RewardFamily"],
    "model.history": ["History"],
    "model.model": ["Model"],
    "model.program": ["program"],
    "model.problems": ["Problem", "draw_problem", "paper_problem"],
    "fitting": ["fit"],
    "inference.method": ["Method"],
    "inference.posterior": ["Posterior"],
    "reference.posterior": ["Reference"],
    "reference.nuts": ["Nuts", "NutsPosterior"],
    "reference.smc": ["Smc", "SmcPosterior"],
    "checks.compare": ["Comparison", "compare"],
    "checks.calibrate": ["Calibration", "Calibrations", "calibrate"],
    "bandit.agent": ["Agent"],
    "bandit.environment": ["Environment"],
    "bandit.simulate": ["Simulation", "simulate"],
    "bandit": ["policies"],
    "bandit.bounds": ["regret_bound"],
    "learning.empirical_bayes": ["EmpiricalBayes", "empirical_bayes"],
    "learning.diffusion": ["prior_from_noise_predictor"],
    "learning.training": ["TrainedDiffusion", "train_diffusion"],
    "evaluation.evaluate": ["Evaluation", "evaluate"],
    "files.logs": ["Log", "read_log"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = f"{__name__}.{_MODULES[name]}"
    if name == "policies":
        return importlib.import_module(f"{home}.{name}")
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return __all__
