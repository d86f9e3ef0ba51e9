"""Draws as users get them: an xarray Dataset that ArviZ reads, or the sites of the program."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pp_dts.model.covariances import left_inverse
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import float64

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


def as_sites(
    prior: DiffusionPrior, theta: np.ndarray, centre: np.ndarray, psi: np.ndarray
) -> dict[str, np.ndarray]:
    """Draws of θ (n, K, d), the centre (n, d) and ψ (n, L, d), by the program's sites."""
    sites = {"theta": theta, "centre": centre}
    sites |= {f"psi_{level + 1}": psi[:, level] for level in range(prior.levels)}
    for level in map(int, np.flatnonzero(prior.singular)):
        if level == 0:
            name, mean = "theta", centre[:, None]
        elif level < prior.levels:
            name, mean = f"psi_{level}", np.asarray(prior.links(level, psi[:, level]))
        else:
            name, mean = f"psi_{level}", np.zeros(prior.dim)
        sites[f"{name}_noise"] = (sites[name] - mean) @ left_inverse(prior.roots[level]).T
    return sites


@float64
def sites_of(model: Model, draws: "xr.Dataset") -> dict[str, np.ndarray]:
    """The draws in a Dataset of one chain, keyed by the program's sites."""
    return as_sites(model.prior, *(draws[name].to_numpy()[0] for name in DIMS))


def chosen(model: Model, actions: Any) -> np.ndarray:
    """The positions of the labels in `actions`, or of every action if that is None."""
    if actions is None:
        check_memory(len(model.actions) * model.prior.dim, "A row for every action", FEWER_ACTIONS)
        return np.arange(len(model.actions))
    return model.actions.positions(actions, "actions")
