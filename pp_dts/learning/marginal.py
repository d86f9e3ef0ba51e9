"""The marginal likelihood of the two-level model, and the scales that do best under it.

An action is θ = m + C u + V v. All share u ~ N(0, diag(shared²)), and each has its own
v ~ N(0, root rootᵀ), of q coordinates. So all but q rows of an action's evidence speak of u alone,
and are pooled once, before the search.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Evidence, cross, triangle
from pp_dts.learning.hyperprior import Hyperprior, Scales
from pp_dts.model.axes import Array, Bool, Float

FARTHEST = 30.0  # of any number that the search moves
LEAST_NOISE = 1e-8  # σ, in the rewards' units


class Split(NamedTuple):
    """Rows of evidence on (v, u), with their targets last."""

    own: list[Float[Array, "_ _ columns"]]  # stacks of actions that have k ≤ q rows each
    common: Float[Array, "shared shared"]  # on u alone
    in_v: Bool[Array, "q"]  # which coordinates they have: not those that no score depends on
    in_u: Bool[Array, "p"]

    @classmethod
    def of(cls, rows: Rows, varying: Float[Array, "d q"], centre: Normal) -> "Split":
        """From folded `rows`. `varying` is V, and the `centre`'s prior is N(m, C Cᵀ)."""
        in_v = varying.any(0)
        in_u = centre.root.any(0)
        count = int(in_v.sum())
        basis = np.column_stack([varying[:, in_v], centre.root[:, in_u], -centre.mean])
        own = defaultdict(list)
        common = [np.zeros((basis.shape[1] - count,) * 2)]
        for places in rows.groups():
            block = rows.values[places, :-2] @ basis
            block[..., -1] += rows.values[places, -2]
            if places.shape[1] > count:
                block = triangle(block)
                common.append(block[:, count:, count:].reshape(-1, len(common[0])))
            own[min(places.shape[1], count)].append(block[:, :count])
        stacks = [np.concatenate(blocks) for height, blocks in own.items() if height]
        return cls(stacks, triangle(np.concatenate(common)), in_v, in_u)


class Noise(NamedTuple):
    """What Gaussian rewards say of σ, besides their rows of evidence at σ = 1."""

    weight: float  # of all observations
    within: float  # the sum of squares that no θ could explain


class Deviance(NamedTuple):
    """-2 log p(evidence), up to a constant, with its derivatives in the scales and in log σ."""

    value: float
    slope: Scales
    noise_slope: float


class Maximum(NamedTuple):
    """Where the search ended."""

    numbers: Float[Array, "P"]  # which the hyperprior unpacks
    sigma: float
    gain: float  # in -2 log posterior, from the start
    converged: bool


def deviance(evidence: Split, scales: Scales, sigma: float, noise: Noise) -> Deviance:
    """The recursion's way up. The derivatives come from the posterior, by Fisher's identity."""
    root = scales.root[evidence.in_v]
    sds = scales.shared[evidence.in_u]
    count = len(root)
    size = len(sds)
    padded = np.pad(root[:, root.any(0)], [(0, size), (0, 0)])
    crossings = [cross(Evidence.of(block / sigma), padded) for block in evidence.own]
    tables = [crossing.evidence.table for crossing in crossings]
    on_centre = [table[..., count:].reshape(-1, size + 1) for table in tables]
    u_prior = np.eye(size, size + 1) / sds[:, None]
    pooled = triangle(np.vstack([evidence.common / sigma, u_prior, *on_centre]))
    shared_root = linalg.solve_triangular(pooled[:size, :size], np.eye(size), check_finite=False)
    shared_mean = shared_root @ pooled[:size, size]

    slope = np.zeros((count, count))  # in root rootᵀ
    for table in tables:
        rows = table[..., :count]
        shared = table[..., count:-1]
        residuals = table[..., -1:] - shared @ shared_mean[:, None]
        loads = shared @ shared_root
        unexplained = rows - residuals @ (residuals.mT @ rows) - loads @ loads.mT @ rows
        slope += np.tensordot(rows, unexplained, ([0, 1], [0, 1]))

    # The share of each shared effect's prior variance that its posterior second moment leaves.
    spare = 1 - ((shared_root**2).sum(1) + shared_mean**2) / sds**2
    slopes = Scales(np.zeros_like(scales.root), np.zeros_like(scales.shared))
    slopes.root[evidence.in_v] = 2 * slope @ root
    slopes.shared[evidence.in_u] = 2 * spare / sds

    misfit = pooled[size, size] ** 2 + noise.within / sigma**2
    volume = np.log(np.abs(np.diag(pooled)[:size]) * sds).sum() + noise.weight * np.log(sigma)
    volume -= sum(crossing.log_normaliser for crossing in crossings)
    # Scaling σ and all the scales alike changes only the units, and that gives the slope in σ.
    fitted = np.vdot(slopes.root, scales.root) / 2 + spare.sum()
    return Deviance(2 * volume + misfit, slopes, 2 * (noise.weight - misfit - fitted))


def maximise(
    evidence: Split,
    prior: Hyperprior,
    first: Float[Array, "P"],
    tick: Callable[[], None],
    precision: float,
    noise: Noise | None = None,
    sigma: float = 1.0,
) -> Maximum:
    """From the `first` numbers and `sigma`, until a step gains under `precision` an action.

    Without `noise`, σ stays as it is.
    """
    actions = max(sum(map(len, evidence.own)), 1)
    pace = (actions / noise.weight) ** 0.5 if noise else 0.0  # makes log σ as stiff as the rest

    def objective(numbers: Float[Array, "_"], origin: float) -> tuple[float, Float[Array, "_"]]:
        tick()
        own = numbers[:-1]
        log_sigma = np.log(sigma) + pace * numbers[-1]
        found = deviance(evidence, prior.unpack(own), np.exp(log_sigma), noise or Noise(0.0, 0.0))
        penalty, gradient = prior.penalty(own, found.slope)
        noise_penalty, noise_slope = prior.noise_penalty(log_sigma)
        gradient = np.append(gradient, pace * (found.noise_slope + noise_slope))
        return (found.value + penalty + noise_penalty) / actions - origin, gradient / actions

    origin = objective(np.append(first, 0.0), 0.0)[0]
    start = np.append(prior.near(first), 0.0)
    low, high = np.full((2, len(start)), FARTHEST) * [[-1], [1]]
    low[-1], high[-1] = np.log(np.array([LEAST_NOISE, 1 / LEAST_NOISE]) / sigma) / (pace or 1.0)
    found = optimize.minimize(
        objective,
        start,
        origin,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        options={"ftol": precision, "gtol": 1e-8, "maxiter": 1000, "maxcor": 30},
    )
    # The optimiser may stop on rounding, so judge the slope. At a variance of zero it need not be.
    steepest = np.abs(found.jac * np.abs(found.x).clip(max=1)).max()
    return Maximum(
        found.x[:-1],
        float(sigma * np.exp(pace * found.x[-1])),
        -found.fun * actions,
        bool(steepest < max(1e-4, 30 * precision**0.5)),
    )
