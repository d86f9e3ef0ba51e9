"""The regret bounds of Theorem 4.1 and Proposition 4.2."""

from typing import Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.inputs import instance, one_of, positive_number, real_array
from pp_dts.model.model import Model
from pp_dts.model.rewards import is_gaussian, noise_sd


def regret_bound(
    model: Model,
    rounds: Any,
    *,
    c: float,
    delta: float | None = None,
    sparse: bool = False,
    version: str = "proved",
) -> np.ndarray:
    """An upper bound on the Bayes regret of dTS-LL, for contexts of unit length, (A1).

    Args:
        model: with Gaussian rewards, and a prior that meets (A2).
        rounds: n, or an array of them. The result has the same shape.
        c: the constant of the term c·n·δ, which the paper leaves open.
        delta: δ, by default 1 / n.
        sparse: use Proposition 4.2, with d_ℓ the number of W_ℓ's columns before its zero ones.
        version: "published" is (12) or (13) as printed, which holds σ = 1 in places. "proved"
            is what the argument of appendix C.5 supports: it keeps σ, and has K σ_2² / σ_1² at
            the first level, where (8) sums over the actions.
    """
    one_of(version, "version", ("proved", "published"))
    variances, ranks = _assumptions(model)
    n = real_array(rounds, "rounds")
    constant = real_array(c, "c")
    if (n < 1).any() or constant.ndim or constant < 0:
        raise InputError("rounds must be at least 1, and c one number that is not negative.")
    if delta is not None and not positive_number(delta, "delta") < 1:
        raise InputError(f"delta must lie between 0 and 1, not {delta}.")
    confidence = 1 / n if delta is None else delta

    actions = len(model.actions)
    dim = model.prior.dim
    sigma = noise_sd(model.reward)
    noise = sigma**2 if version == "proved" else 1.0
    scales = variances / np.log1p(variances / noise)
    own = scales[0] * dim * actions * np.log1p(n * variances[0] / (dim * noise))

    gains = variances[1:] / variances[:-1]
    gains[0] *= actions if version == "proved" else 1
    growth = (1 + variances.max() / sigma**2) ** np.arange(1, len(gains) + 1)
    latent = (scales[1:] * growth * (ranks if sparse else dim) * np.log1p(gains)).sum()
    return np.sqrt(2 * n * (own + latent) * np.log(1 / confidence)) + constant * n * confidence


def _assumptions(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """σ_1² .. σ_{L+1}² and d_1 .. d_L, of a model that meets (A2)."""
    instance(model, "model", Model)
    prior = model.prior
    if not (prior.linear and is_gaussian(model.reward)):
        raise InputError("The bound needs linear links and Gaussian rewards.")
    if model.grouping.several:
        raise InputError("The bound is for actions that all share one chain, with groups='all'.")
    variances = prior.covariances[:, 0, 0].copy()
    for i, (covariance, variance) in enumerate(zip(prior.covariances, variances, strict=True)):
        if not (variance > 0 and np.allclose(covariance / variance, np.eye(prior.dim), 0, 1e-9)):
            raise InputError(f"covariances[{i}] breaks (A2): it must be a positive multiple of I.")
    ranks = []
    for i in range(prior.levels):
        link = prior.links[i]
        if link.offset.any() or abs((norm := np.linalg.norm(link.matrix, 2)) - 1) > 1e-6:
            found = "an offset" if link.offset.any() else f"norm {norm:.4g}"
            raise InputError(f"links[{i}] breaks (A2): it has {found}, not a matrix of norm 1.")
        ranks.append(np.flatnonzero(link.matrix.any(0))[-1] + 1)
    return variances, np.array(ranks)
