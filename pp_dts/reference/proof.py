"""The proof, made on every run, that a sampler's density is that of `program`.

A reference changes variables and integrates parts out, always with a constant Jacobian. So the log
density that it recorded for each draw, and the program's at that draw as the user gets it, differ
by one constant. What the program derives, such as the centre, must be in the draw too. The program
is run as it stands, and not through code that was compiled from it earlier.

That proves the density, and the way from the sampler's coordinates to the draws. It does not prove
that the sampler has explored them.
"""

import threading
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from numpyro import handlers
from numpyro.infer.util import log_density

from pp_dts.model import program
from pp_dts.model.axes import Array, Bool, Float, Int, Scalar
from pp_dts.model.draws import DIMS, as_sites
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import float64, rounded_up

POINTS = 16
AT_ONCE = 2**22  # numbers in memory, in work that can be done in parts
LARGEST_GAP = 0.01  # far above rounding, and a density that is off by 1% changes no verdict
_HANDLERS = threading.Lock()  # NumPyro has one stack of handlers for all threads


class Points(NamedTuple):
    """A few of a sampler's draws, with its own log density at each, up to a constant.

    That leaves out the noise which a singular covariance hides, since no draw shows it.
    """

    actions: Int[Array, "K"]  # sorted positions: every tried action, and untried ones if any
    theta: Float[Array, "m K d"]
    centre: Float[Array, "m *group d"]
    psi: Float[Array, "m *group L d"]
    log_density: Float[Array, "m"]


def evenly(count: int) -> Int[Array, "m"]:
    """The places of `POINTS` evenly spaced draws among `count`."""
    return np.arange(POINTS) * count // POINTS


def with_one_untried(model: Model, tried: Int[Array, "tried"]) -> Int[Array, "K"]:
    """The `tried` positions and, if there is one, an action's that stands for all the others."""
    untried = np.setdiff1d(np.arange(len(tried) + 1), tried)[0]
    return np.union1d(tried, [untried]) if untried < len(model.actions) else tried


def hidden(prior: DiffusionPrior) -> Bool[Array, "L+1 d"]:
    """Which coordinates of the noise of θ, ψ_1 .. ψ_L have no effect."""
    return ~prior.roots.any(axis=1)


def points_of(
    model: Model, positions: Int[Array, "K"], draws: xr.Dataset, log_density: Float[Array, "m"]
) -> Points:
    """`POINTS` draws as a user gets them, of the actions at these sorted positions.

    `log_density` must come from what made each draw, such as its noise, and not from the draw.
    """
    theta, centre, psi = (np.concatenate(draws[name].to_numpy()) for name in DIMS)
    if "group" in draws.dims:
        # A model of these actions alone numbers its groups as they first appear among them.
        order = np.argsort(np.unique(model.grouping.of_action[positions], return_index=True)[1])
        kept = order if len(order) > 1 else 0
        centre = centre[:, kept]
        psi = psi[:, kept]
    return Points(positions, theta, centre, psi, log_density)


@float64
def program_gap(model: Model, data: Observations, points: Points) -> float:
    """How much the difference between the two log densities varies over the points.

    Or, if that is more, how many standard deviations a point is from what the program derives.
    """
    # Copies of the first action that sit at its centre add a constant, and let similar problems
    # share compiled code. A copy joins that action's group.
    actions = points.actions
    centres = points.centre.reshape(POINTS, -1, model.prior.dim)
    spare = rounded_up(len(actions), 16) - len(actions)
    theta = np.hstack([points.theta, centres[:, :1].repeat(spare, axis=1)])
    groups = model.grouping.of_action[np.append(actions, actions[:1].repeat(spare))]
    rows = data._replace(actions=np.searchsorted(actions, data.actions)).padded()
    arguments = Model(model.prior, model.reward, len(groups), groups), rows

    sites = as_sites(arguments[0], theta, points.centre, points.psi)
    # The program must work out for itself all that it does not sample.
    singular = [name.removesuffix("_noise") for name in sites if name.endswith("_noise")]
    derived = {name: sites.pop(name) for name in ["centre", *singular]}

    def theirs(one: dict[str, Array]) -> tuple[Scalar, dict[str, Array]]:
        total, trace = log_density(program.program, arguments, {}, one)
        return total, {name: trace[name]["value"] for name in derived}

    step = POINTS if POINTS * rows.contexts.size <= AT_ONCE else 1
    with _HANDLERS, handlers.block():
        found = [
            jax.vmap(theirs)({name: site[at : at + step] for name, site in sites.items()})
            for at in range(0, POINTS, step)
        ]
    totals, values = jax.tree.map(lambda *parts: np.concatenate(parts), *found)
    distances = [_distance(derived[name], values[name]) for name in derived]
    return float(np.max([np.ptp(totals - points.log_density), *distances]))


def _distance(ours: Float[Array, "m *site"], theirs: Float[Array, "m *site"]) -> float:
    """The largest difference, in standard deviations. What does not vary gets room for rounding."""
    unit = theirs.std(0) + 1e-6 * np.abs(theirs).max() + 1e-300
    return (np.abs(ours - theirs) / unit).max()


def gap_faults(gap: float) -> list[str]:
    """Why a sampler with this gap is no truth, if it is not."""
    fault = f"its draws or their density are not the program's: they part by {gap:.3g}"
    return [] if gap <= LARGEST_GAP else [fault]
