"""A user's draws, in whatever form they come, as one checked and labelled Dataset."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions
from pp_dts.model.draws import DIMS, dims_of
from pp_dts.model.inputs import real_array, refuse_masked
from pp_dts.model.model import Model
from pp_dts.tables.names import match_columns


class Malformed(InputError):
    """What was given does not have the form of draws of this model."""


class Draws(NamedTuple):
    """Chains laid end to end. A sampler need give only θ."""

    theta: np.ndarray  # (draws, actions, d)
    centre: np.ndarray | None  # (draws, d) or (draws, groups, d)
    psi: np.ndarray | None  # (draws, L, d) or (draws, groups, L, d)

    def centre_of(self, column: int) -> np.ndarray | None:
        """The draws of one group's centre, (draws, d)."""
        if self.centre is None or self.centre.ndim == 2:
            return self.centre
        return self.centre[:, column]


def flatten(draws: xr.Dataset) -> Draws:
    """Lay the chains of a Dataset end to end. Its axes must be in the package's order."""

    def read(variable: str) -> Any:
        if variable not in draws:
            return None
        values = draws[variable].to_numpy()
        return values.reshape(-1, *values.shape[2:])

    return Draws(*map(read, DIMS))


def end_to_end(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """The chains of several Datasets, of any lengths, as one chain."""
    first = parts[0]
    flat = [flatten(part)._asdict() for part in parts]
    if any(part.keys() != first.keys() for part in parts):
        raise Malformed("A sampler must return the same variables from every call.")
    arrays = {
        name: (first[name].dims, np.concatenate([each[str(name)] for each in flat])[None])
        for name in first
    }
    return _numbered(xr.Dataset(arrays, first.drop_dims(["chain", "draw"]).coords))


def of_actions(draws: xr.Dataset, model: Model, kept: np.ndarray) -> xr.Dataset:
    """The draws of the actions at the positions `kept`, and of their groups."""
    groups = np.unique(model.grouping.of_action[kept])
    return draws.isel(action=kept, group=groups, missing_dims="ignore")


def as_dataset(given: Any, model: Model, name: str, columns: Sequence[str] | None) -> xr.Dataset:
    """Finite draws, with the model's labels and in its order.

    Args:
        given: θ as an array, or a Dataset or a mapping that holds `theta`, and perhaps `centre` and
            either `psi` or the program's sites `psi_1` .. `psi_L`.
        model: that they are draws of.
        name: what an error calls them.
        columns: the features' names, if the model has none of its own.
    """
    variables = given if isinstance(given, Mapping) else {"theta": given}
    if variables.get("theta") is None:
        raise Malformed(
            f"{name} must give an array (draws, K, d), or a Dataset or a dict that holds theta."
        )
    _refuse_misspelt(variables, name)
    dims = dims_of(model)
    names = model.features or columns

    def read(variable: str, axes: tuple[str, ...]) -> np.ndarray:
        return _array(variables[variable], axes, model, f"{variable} of {name}", names)

    arrays = {each: read(each, dims[each]) for each in DIMS if variables.get(each) is not None}
    sites = [f"psi_{level + 1}" for level in range(model.prior.levels)]
    as_levels = "psi" not in arrays and all(site in variables for site in sites)
    levels = [read(site, dims["centre"]) for site in sites] if as_levels else []
    lengths = {array.shape[:2] for array in (*arrays.values(), *levels)}
    if len(lengths) > 1:
        raise Malformed(f"The variables of {name} differ in (chains, draws): {sorted(lengths)}.")
    if levels:
        arrays["psi"] = np.stack(levels, axis=-2)

    labels = _labels(model)
    used = {axis for variable in arrays for axis in dims[variable][2:]}
    coords = {axis: own for axis, own in labels.items() if axis in used}
    return _numbered(xr.Dataset({each: (dims[each], arrays[each]) for each in arrays}, coords))


def _refuse_misspelt(variables: Mapping[Any, Any], name: str) -> None:
    """Other variables are ignored, so one such as `center` would pass without being judged."""
    missing = [variable for variable in DIMS if variable not in variables]
    for variable in map(str, variables):
        for meant in difflib.get_close_matches(variable.lower(), missing, 1, cutoff=0.8):
            raise Malformed(f"{name} gives {variable!r}. If that is {meant}, name it {meant!r}.")


def _numbered(draws: xr.Dataset) -> xr.Dataset:
    """With coordinates for the chains and the draws, as ArviZ expects."""
    return draws.assign_coords({axis: np.arange(draws.sizes[axis]) for axis in ("chain", "draw")})


def _labels(model: Model) -> dict[str, Any]:
    """The coordinates of each axis but the chains and the draws."""
    return {
        "action": model.actions.array(),
        "group": model.grouping.labels,
        "level": np.arange(1, model.prior.levels + 1),
        "feature": list(model.features or range(model.prior.dim)),
    }


def _array(
    given: Any, dims: tuple[str, ...], model: Model, name: str, features: Sequence[str] | None
) -> np.ndarray:
    """One variable with the axes `dims`, of which the first, the chains', may be left out."""
    labels = _labels(model)
    shape = tuple(len(labels[axis]) for axis in dims[2:])
    wanted = ", ".join(f"{axis}: {size}" for axis, size in zip(dims[2:], shape, strict=True))
    wanted = f"{name} must have axes (chain, draw, {wanted}), where chain may be left out"

    # ArviZ calls an axis that was given no name theta_dim_0, and so on. Those go by position.
    if isinstance(given, xr.DataArray) and not any("dim_" in str(axis) for axis in given.dims):
        sizes = tuple(given.sizes.get(axis) for axis in dims[2:])
        if {"chain", *given.dims} != set(dims) or sizes != shape:
            raise Malformed(f"{wanted}, not {dict(given.sizes)}.")
        for axis in dims[2:]:
            if axis in given.coords:
                order = _order(axis, given[axis].to_numpy(), model, f"{axis} of {name}", features)
                given = given if (np.diff(order) > 0).all() else given.isel({axis: order})
        given = given.transpose(*dims, missing_dims="ignore").to_numpy()

    refuse_masked(given, name)
    try:
        values = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Malformed(f"{name} must be a rectangular array of numbers: {error}") from None
    if values.ndim not in (len(dims) - 1, len(dims)) or values.shape[-len(shape) :] != shape:
        raise Malformed(f"{wanted}, not the shape {values.shape}.")
    if not values.size:
        raise Malformed(f"{name} holds no draws.")
    chains = len(values) if values.ndim == len(dims) else 1
    # A copy, since a sampler may write its next draws into the same array.
    return real_array(values.reshape(-1, *shape), name).reshape(chains, -1, *shape)


def _order(
    axis: str, labels: np.ndarray, model: Model, name: str, features: Sequence[str] | None
) -> np.ndarray:
    """The indices that put a labelled axis in the model's order."""
    try:
        if axis == "action":
            return model.actions.ordering(labels, name)
        if axis == "group":
            return Actions(model.grouping.labels).ordering(labels, name)
        if labels.dtype.kind in "iuf":  # counted from 0 or from 1
            return np.argsort(labels, kind="stable")
        names = features if axis == "feature" else [f"psi_{i + 1}" for i in range(len(labels))]
        if not names:
            return np.arange(len(labels))
        order = match_columns(list(map(str, labels)), names, name)
    except InputError as error:
        raise Malformed(str(error)) from None
    if -1 in order:
        raise Malformed(
            f"{name} has the labels {labels[:50].tolist()}, and lacks {names[order.index(-1)]!r}. "
            "Rename them, or drop them to go by position."
        )
    return np.array(order)
