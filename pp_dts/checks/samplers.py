"""What can be judged: the package's methods, and any function that returns draws."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.inference.draws import DIMS
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.reference import Nuts
from pp_dts.model.history import History
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model

Sampler = Callable[[Model, History, int, int], xr.Dataset]  # (model, history, draws, seed)
Judged = str | Method | Nuts | Sampler


class Draws(NamedTuple):
    """Chains laid end to end."""

    theta: np.ndarray  # (draws, K, d)
    centre: np.ndarray | None  # (draws, d); a user's sampler need not give it


def name_of(method: Judged) -> str:
    """What a table calls it."""
    if isinstance(method, Nuts):
        return "collapsed nuts" if method.collapsed else "nuts"
    return getattr(method, "__name__", type(method).__name__) if callable(method) else str(method)


def check_method(method: Any, model: Model) -> None:
    """Refuse at once a method that could not run on this model."""
    if callable(method):
        try:
            inspect.signature(method).bind(model, None, 0, 0)
        except TypeError as error:
            raise InputError(
                f"The sampler {name_of(method)!r} must take (model, history, draws, seed): {error}."
            ) from None
    elif not (isinstance(method, Nuts) or method == "nuts"):
        resolve(method, model)


def named(methods: Any, model: Model) -> dict[str, Judged]:
    """Check a list of methods, or a mapping from names to methods."""
    if not isinstance(methods, Mapping):
        listed = list(methods) if isinstance(methods, list | tuple) else [methods]
        methods = {name_of(method): method for method in listed}
        if len(methods) < len(listed):
            raise InputError("Two methods have one name; pass a mapping that gives each its own.")
    if not methods:
        raise InputError("methods must hold at least one method.")
    for method in methods.values():
        check_method(method, model)
    return {str(name): method for name, method in methods.items()}


def read_draws(returned: Any, model: Model, name: str, least: int) -> Draws:
    """Check what a sampler returned, and put its actions in the model's order."""
    if not isinstance(returned, xr.Dataset) or "theta" not in returned:
        raise InputError(f"The sampler {name!r} must return an xarray.Dataset that holds theta.")
    sizes = {"action": len(model.actions), "feature": model.prior.dim}

    def read(variable: str) -> np.ndarray:
        array, dims = returned[variable], DIMS[variable]
        if set(array.dims) != set(dims) or any(array.sizes[d] != sizes[d] for d in dims[2:]):
            wanted = ", ".join(f"{d}: {sizes[d]}" if d in sizes else d for d in dims)
            raise InputError(
                f"{variable} of {name!r} must have axes ({wanted}), not {dict(array.sizes)}."
            )
        values = array.transpose(*dims).to_numpy()
        return real_array(values.reshape(-1, *values.shape[2:]), f"{variable} of {name!r}")

    theta = read("theta")
    if len(theta) < least:
        raise InputError(f"The sampler {name!r} gave {len(theta)} draws, and {least} are needed.")
    if "action" in returned.coords:
        labels = returned["action"].to_numpy()
        theta = theta[:, model.actions.ordering(labels, f"action of {name!r}")]
    return Draws(theta, read("centre") if "centre" in returned else None)
