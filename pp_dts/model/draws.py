"""Draws as users get them: an xarray Dataset that ArviZ reads."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model

if TYPE_CHECKING:
    import xarray as xr

FEWER_ACTIONS = "Ask for some of the actions with actions=[...]"
DIMS = {
    "theta": ("chain", "draw", "action", "feature"),
    "centre": ("chain", "draw", "feature"),
    "psi": ("chain", "draw", "level", "feature"),
}


def dataset(
    model: Model, theta: np.ndarray, centre: np.ndarray, psi: np.ndarray, positions: np.ndarray
) -> "xr.Dataset":
    """Name the axes of arrays that start with (chain, draw)."""
    import xarray as xr  # which a choice need not wait for

    chains, draws, levels, dim = psi.shape
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(draws),
        "action": model.actions.array()[positions],
        "feature": list(model.features) if model.features else np.arange(dim),
        "level": np.arange(1, levels + 1),
    }
    arrays = zip(DIMS.items(), (theta, centre, psi), strict=True)
    return xr.Dataset({name: (dims, array) for (name, dims), array in arrays}, coords)


def chosen(model: Model, actions: Any) -> np.ndarray:
    """The positions of the labels in `actions`, or of every action if that is None."""
    if actions is None:
        check_memory(len(model.actions) * model.prior.dim, "A row for every action", FEWER_ACTIONS)
        return np.arange(len(model.actions))
    return model.actions.positions(actions, "actions")
