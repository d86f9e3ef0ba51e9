"""Diffusion Thompson sampling, with every fast posterior checked against MCMC.

The names in `__init__.pyi` load on first use, so that `pp-dts --help` does not wait for JAX.
"""

import importlib
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "policies":  # a module, which its package does not import
        return importlib.import_module("pp_dts.experiments.policies")
    return _load(name)
