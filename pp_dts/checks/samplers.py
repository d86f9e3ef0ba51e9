"""What can be judged: the package's methods, and any function that returns draws."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.inference.method import Method, resolve
from pp_dts.model.actions import Actions
from pp_dts.model.draws import dims_of
from pp_dts.model.history import History
from pp_dts.model.inputs import real_array
from pp_dts.model.model import Model
from pp_dts.reference.choose import is_reference
from pp_dts.reference.nuts import Nuts
from pp_dts.reference.smc import Smc

Sampler = Callable[[Model, History, int, int], xr.Dataset]  # (model, history, draws, seed)
Judged = str | Method | Nuts | Smc | Sampler
LARGEST_CALL = 2**25  # numbers of θ asked of a function at once, where only some are kept


class Draws(NamedTuple):
    """Chains laid end to end."""

    theta: np.ndarray  # (draws, actions, d)
    centre: np.ndarray | None  # (draws, d) or (draws, groups, d); a sampler need not give it

    def centre_of(self, column: int) -> np.ndarray | None:
        """The draws of one group's centre, (draws, d)."""
        return (
            self.centre if self.centre is None or self.centre.ndim == 2 else self.centre[:, column]
        )


def name_of(method: Judged) -> str:
    """What a table calls it."""
    if isinstance(method, Nuts):
        return "collapsed nuts" if method.collapsed else "nuts"
    if isinstance(method, Smc):
        return "smc"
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
    elif not is_reference(method):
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


def call(
    sampler: Sampler, model: Model, history: History, draws: int, seed: int, kept: np.ndarray
) -> xr.Dataset:
    """A function's draws, checked, for the actions at the positions `kept`.

    A function returns every action. If only some are kept, it is called for a few draws at a time.
    """
    most = draws
    if len(kept) < len(model.actions):
        most = max(1, LARGEST_CALL // (len(model.actions) * model.prior.dim))
    calls = -(-draws // most)
    parts = []
    for index in range(calls):
        asked = -(-draws // calls)
        own = seed if calls == 1 else (seed + index) % 2**31
        returned = _checked(sampler(model, history, asked, own), model, name_of(sampler), asked)
        groups = np.unique(model.grouping.of_action[kept])
        parts.append(returned.isel(action=kept, group=groups, missing_dims="ignore"))
    if calls == 1:
        return parts[0]
    theta, centre = zip(*map(flatten, parts), strict=True)
    arrays = {"theta": theta} | ({} if centre[0] is None else {"centre": centre})
    joined = {
        name: (dims_of(model)[name], np.concatenate(each)[None]) for name, each in arrays.items()
    }
    return xr.Dataset(
        joined, {name: parts[0][name] for name in ("action", "group") if name in parts[0].dims}
    )


def flatten(draws: xr.Dataset) -> Draws:
    """Lay a Dataset's chains end to end."""

    def read(variable: str) -> np.ndarray:
        values = (
            draws[variable]
            .transpose("chain", "draw", ..., "feature")
            .to_numpy()
            .astype(float, copy=False)
        )
        return values.reshape(-1, *values.shape[2:])

    return Draws(read("theta"), read("centre") if "centre" in draws else None)


def _checked(returned: Any, model: Model, name: str, asked: int) -> xr.Dataset:
    """What a function returned, with its actions labelled and in the model's order."""
    if not isinstance(returned, xr.Dataset) or "theta" not in returned:
        raise InputError(f"The sampler {name!r} must return an xarray.Dataset that holds theta.")
    sizes = {"action": len(model.actions), "feature": model.prior.dim}
    groups = model.grouping.labels
    sizes["group"] = len(groups)
    for variable in ("theta", "centre")[: 1 + ("centre" in returned)]:
        array = returned[variable]
        dims = dims_of(model)[variable]
        if set(array.dims) != set(dims) or any(array.sizes[d] != sizes[d] for d in dims[2:]):
            wanted = ", ".join(f"{d}: {sizes[d]}" if d in sizes else d for d in dims)
            raise InputError(
                f"{variable} of {name!r} must have axes ({wanted}), not {dict(array.sizes)}."
            )
        values = array.transpose(*dims).to_numpy()
        real_array(values.reshape(-1, *values.shape[2:]), f"{variable} of {name!r}")
    if not returned["theta"].size:
        raise InputError(f"The sampler {name!r} gave no draws, and was asked for {asked}.")
    axes = {"action": model.actions} | (
        {"group": Actions(groups)} if "group" in returned.dims else {}
    )
    for axis, labels in axes.items():
        if axis in returned.coords:
            order = labels.ordering(returned[axis].to_numpy(), f"{axis} of {name!r}")
            returned = returned if (np.diff(order) > 0).all() else returned.isel({axis: order})
    return returned.assign_coords({axis: labels.array() for axis, labels in axes.items()})


def enough(draws: Draws, least: int, name: str) -> Draws:
    """Refuse too few draws."""
    if len(draws.theta) < least:
        raise InputError(
            f"The sampler {name!r} gave {len(draws.theta)} draws, and {least} are needed."
        )
    return draws
