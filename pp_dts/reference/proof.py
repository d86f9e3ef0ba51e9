"""The proof, made on every run, that a sampler's density is that of `program`.

A reference changes variables and integrates parts out, always with a constant Jacobian. So at any
draws, completed to the whole of θ, its log density and the program's differ by one constant. The
program is run as it stands, and not through code that was compiled from it earlier.
"""

import threading
from typing import NamedTuple

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer.util import log_density

from pp_dts.model import program
from pp_dts.model.axes import Array, Bool, Float, Int, Scalar
from pp_dts.model.draws import as_sites
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.slots import slots_of
from pp_dts.model.tracing import float64, rounded_up
from pp_dts.reference.collapse import Completion
from pp_dts.reference.moves import State

POINTS = 16
TOGETHER = 2**18  # context values, beyond which the points are taken one by one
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


def of_groups(model: Model, parts: dict[int, Points]) -> Points:
    """The points of some groups, each given by its number, as points of the whole model."""
    members = dict(rows_by(model.grouping.of_action))
    actions = np.concatenate([members[group][part.actions] for group, part in parts.items()])
    order = np.argsort(actions)
    _, theta, centre, psi, log_density = zip(*parts.values(), strict=True)
    # A model of these actions alone numbers its groups as they first appear among them.
    first = np.argsort([members[group][part.actions[0]] for group, part in parts.items()])
    centres, psis = (np.stack(each, axis=1)[:, first] for each in (centre, psi))
    if len(parts) == 1:
        centres = centres[:, 0]
        psis = psis[:, 0]
    return Points(actions[order], np.hstack(theta)[:, order], centres, psis, sum(log_density))


def evenly(count: int) -> Int[Array, "m"]:
    """Which of `count` draws to take."""
    return np.arange(POINTS) * count // POINTS


def with_one_untried(model: Model, tried: Int[Array, "tried"]) -> Int[Array, "K"]:
    """The `tried` positions and, if there is one, an action's that stands for all the others."""
    untried = np.setdiff1d(np.arange(len(tried) + 1), tried)[0]
    return np.union1d(tried, [untried]) if untried < len(model.actions) else tried


def hidden(prior: DiffusionPrior) -> Bool[Array, "L+1 d"]:
    """Which coordinates of the noise of θ, ψ_1 .. ψ_L have no effect."""
    return ~prior.roots.any(axis=1)


def completed(model: Model, to: Completion, state: State, log_density: Float[Array, "N"]) -> Points:
    """Draws of the collapsed model, where `log_density` is that of the whole state."""
    actions = with_one_untried(model, to.tried)
    seen = to.seen.sum()
    slots = slots_of(to.tried, actions)
    noise, own, psi, centre, _ = map(np.asarray, state)
    unseen = np.random.default_rng(0).standard_normal((len(slots), *centre.shape))
    unseen *= ~to.is_seen(slots) & to.root[slots].any(axis=1, keepdims=True)

    idle = (noise**2 * hidden(model.prior)[1:, None]).sum((0, 2)) + (own[seen:] ** 2).sum(0)
    log_density = np.asarray(log_density) + idle / 2 - (unseen**2).sum((0, 2)) / 2
    theta = to.theta(slots, centre, own.T, unseen)
    return Points(actions, theta.swapaxes(0, 1), centre, psi.swapaxes(0, 1), log_density)


@float64
def program_gap(model: Model, data: Observations, points: Points) -> float:
    """How much the difference between the two log densities varies over the points."""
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
    for derived in ["centre", *(n.removesuffix("_noise") for n in sites if n.endswith("_noise"))]:
        del sites[derived]

    def theirs(one: dict[str, Array]) -> Scalar:
        return log_density(program.program, arguments, {}, one)[0]

    step = POINTS if rows.contexts.size <= TOGETHER else 1
    with _HANDLERS, handlers.block():
        found = [
            np.asarray(
                jax.vmap(theirs)({name: site[at : at + step] for name, site in sites.items()})
            )
            for at in range(0, POINTS, step)
        ]
    return float(np.ptp(np.concatenate(found) - points.log_density))


def gap_faults(gap: float) -> list[str]:
    """Why a sampler with this gap is no truth, if it is not."""
    fault = f"its log density is not the program's: over its draws they part by {gap:.3g}"
    return [] if gap <= LARGEST_GAP else [fault]
