"""The marginal likelihood of the two-level model, and its maximum in Σ_1.

Actions differ only in the first q coordinates. So all but q rows of an action's triangular
evidence speak of the centre alone, and are pooled once, before the search.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from pp_dts.inference.evidence import Rows

LARGEST_ROOT = 1e4


class Split(NamedTuple):
    """Rows (r, z) of evidence."""

    own: np.ndarray  # (actions, q, d + 1)
    common: np.ndarray  # (d + 1, d + 1)

    @classmethod
    def of(cls, rows: Rows, varying: int) -> "Split":
        """Split the actions' evidence, of which the first `varying` coordinates vary."""
        own, common = [], np.zeros((rows.dim + 1, rows.dim + 1))
        for blocks in rows.folded().blocks():
            triangles: Any = np.linalg.qr(blocks, mode="r")
            own.append(triangles[:, :varying].copy())
            common = _reduce(common, triangles[:, varying:])
        return cls(np.concatenate(own), common)


class Terms(NamedTuple):
    """-2 log p(evidence) = volume + misfit, with each term's derivative in Σ_1."""

    volume: float
    misfit: float
    volume_slope: np.ndarray
    misfit_slope: np.ndarray
    mean: np.ndarray  # of the centre's posterior
    spread: np.ndarray  # a root of its covariance


class Maximum(NamedTuple):
    """Where the search ended."""

    root: np.ndarray  # of Σ_1, (q, q)
    terms: Terms
    converged: bool


def terms(evidence: Split, root: np.ndarray, wide: float) -> Terms:
    """For actions N(centre, root rootᵀ) around a centre N(0, wide² I).

    The derivatives come from the posterior, by Fisher's identity.
    """
    (own, common), varying = evidence, len(root)
    dim, loads = len(common) - 1, own[..., :varying] @ root
    noise = np.linalg.cholesky(np.eye(varying) + loads @ loads.mT)
    lifted = own / noise if varying == 1 else np.linalg.solve(noise, own)
    pooled = _reduce(np.vstack([common, np.eye(dim, dim + 1) / wide]), lifted)
    spread = linalg.solve_triangular(pooled[:dim, :dim], np.eye(dim), check_finite=False)
    mean = spread @ pooled[:dim, dim]

    seen, flat = lifted[..., :varying], lifted.reshape(-1, dim + 1)
    gradients = (seen * (lifted @ np.append(-mean, 1.0))[..., None]).sum(1)
    shared = ((flat[:, :dim] @ spread).reshape(*seen.shape[:2], dim).mT @ seen).reshape(
        len(own) * dim, varying
    )
    diagonals = np.append(np.diagonal(noise, 0, 1, 2), wide * np.diag(pooled)[:dim])
    return Terms(
        2 * np.log(np.abs(diagonals)).sum(),
        pooled[dim, dim] ** 2,
        flat[:, :varying].T @ flat[:, :varying] - shared.T @ shared,
        -gradients.T @ gradients,
        mean,
        spread,
    )


def maximise(
    evidence: Split,
    start: np.ndarray,
    wide: float,
    tick: Callable[[], None],
    profile: tuple[float, float] | None = None,
    precision: float = 1e-14,
) -> Maximum:
    """Maximise over Σ_1, until a step gains less than `precision` of the value.

    With `profile`, the degrees of freedom and the sum of squares left within the actions, σ is
    maximised out too, and Σ_1 and `wide` are in units of it.
    """
    freedom, within = profile or (0, 0.0)
    count, first = len(evidence.own), terms(evidence, start, wide)
    if not start.size:
        return Maximum(start, first, True)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        tick()
        root = flat.reshape(start.shape)
        volume, misfit, volume_slope, misfit_slope, *_ = terms(evidence, root, wide)
        gain, weight = misfit - first.misfit, 1.0
        if profile:
            weight = freedom / (within + misfit)
            gain = freedom * np.log((within + misfit) / (within + first.misfit))
        slope = 2 * (volume_slope + weight * misfit_slope) @ root
        return (volume - first.volume + gain) / count, slope.ravel() / count

    found = optimize.minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-LARGEST_ROOT, LARGEST_ROOT),
        options={"ftol": precision, "gtol": 1e-8, "maxiter": 1000, "maxcor": 30},
    )
    root = found.x.reshape(start.shape)
    # The optimiser may stop on rounding, so judge the slope: the gain from rescaling Σ_1.
    flat = np.abs(found.jac.reshape(root.shape) @ root.T).max() < max(1e-4, 30 * precision**0.5)
    return Maximum(root, terms(evidence, root, wide), bool(flat))


def _reduce(first: np.ndarray, blocks: np.ndarray) -> Any:
    return np.linalg.qr(np.vstack([first, blocks.reshape(-1, first.shape[1])]), mode="r")
