"""Diffusion Thompson sampling, with every fast posterior checked against MCMC.

Names load on first use, so that `pp-dts --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # what an editor sees; a test holds it to the table below
    from pp_dts.agent.agent import Agent as Agent
    from pp_dts.checks.calibrate import Calibration as Calibration
    from pp_dts.checks.calibrate import Calibrations as Calibrations
    from pp_dts.checks.calibrate import calibrate as calibrate
    from pp_dts.checks.compare import Comparison as Comparison
    from pp_dts.checks.compare import compare as compare
    from pp_dts.errors import AccuracyWarning as AccuracyWarning
    from pp_dts.errors import InputError as InputError
    from pp_dts.evaluation.evaluate import Evaluation as Evaluation
    from pp_dts.evaluation.evaluate import evaluate as evaluate
    from pp_dts.experiments import policies as policies
    from pp_dts.experiments.bounds import regret_bound as regret_bound
    from pp_dts.experiments.environment import Environment as Environment
    from pp_dts.experiments.simulate import Simulation as Simulation
    from pp_dts.experiments.simulate import simulate as simulate
    from pp_dts.files.logs import Log as Log
    from pp_dts.files.logs import read_log as read_log
    from pp_dts.fitting import fit as fit
    from pp_dts.inference.method import Method as Method
    from pp_dts.inference.posterior import Posterior as Posterior
    from pp_dts.learning.diffusion import prior_from_noise_predictor as prior_from_noise_predictor
    from pp_dts.learning.empirical_bayes import EmpiricalBayes as EmpiricalBayes
    from pp_dts.learning.empirical_bayes import empirical_bayes as empirical_bayes
    from pp_dts.learning.training import TrainedDiffusion as TrainedDiffusion
    from pp_dts.learning.training import train_diffusion as train_diffusion
    from pp_dts.model.compiling import cache_compiled_code as cache_compiled_code
    from pp_dts.model.history import History as History
    from pp_dts.model.links import Affine as Affine
    from pp_dts.model.model import Model as Model
    from pp_dts.model.prior import DiffusionPrior as DiffusionPrior
    from pp_dts.model.problems import Problem as Problem
    from pp_dts.model.problems import draw_problem as draw_problem
    from pp_dts.model.problems import paper_problem as paper_problem
    from pp_dts.model.program import program as program
    from pp_dts.model.rewards import Bernoulli as Bernoulli
    from pp_dts.model.rewards import Gaussian as Gaussian
    from pp_dts.model.rewards import Poisson as Poisson
    from pp_dts.model.rewards import RewardFamily as RewardFamily
    from pp_dts.reference.nuts import Nuts as Nuts
    from pp_dts.reference.nuts import NutsPosterior as NutsPosterior
    from pp_dts.reference.posterior import Reference as Reference
    from pp_dts.reference.smc import Smc as Smc
    from pp_dts.reference.smc import SmcPosterior as SmcPosterior

_HOMES = {
    "errors": ["AccuracyWarning", "InputError"],
    "model.compiling": ["cache_compiled_code"],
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
    "agent.agent": ["Agent"],
    "experiments.environment": ["Environment"],
    "experiments.simulate": ["Simulation", "simulate"],
    "experiments": ["policies"],
    "experiments.bounds": ["regret_bound"],
    "learning.empirical_bayes": ["EmpiricalBayes", "empirical_bayes"],
    "learning.diffusion": ["prior_from_noise_predictor"],
    "learning.training": ["TrainedDiffusion", "train_diffusion"],
    "evaluation.evaluate": ["Evaluation", "evaluate"],
    "files.logs": ["Log", "read_log"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULES)


def _load(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = f"{__name__}.{_MODULES[name]}"
    if name == "policies":
        return importlib.import_module(f"{home}.{name}")
    return getattr(importlib.import_module(home), name)


if not TYPE_CHECKING:  # which would take any misspelt name for Any
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
