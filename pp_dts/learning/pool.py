"""A prior for single actions, from a pool of past ones: a diffusion, or a mixture of Gaussians.

A diffusion that stops at some level of noise has an estimate of the clean point, and a covariance
that it leaves open. Those are the centre and Σ_1 of (1). By the law of total variance the two share
the pool's variance between them, wherever it stops. Stopping late gives a sharper prior, but needs
more data to learn and more draws to represent.
"""

import warnings
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from scipy import special, stats

from pp_dts.errors import InputError
from pp_dts.learning.denoising import Diffusion
from pp_dts.model.axes import Array, Float
from pp_dts.model.compiling import compiled
from pp_dts.model.mixture import Mixture
from pp_dts.model.prior import DiffusionPrior, replaced, shared_draws

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

FEWEST = 10  # training points
MOST_NOISE = 3.0  # at which to stop; Σ_1 is then nine tenths of a Gaussian pool's covariance
MOST_HELD = 1000  # points whose likelihood is worked out
LARGEST_FALL = 1.0  # in the log likelihood, after which later stops are not tried
FLOOR = 1e-6  # of a variance, in the pool's, so that collinear columns have a likelihood
COMPONENTS = 1, 2, 3, 5, 8, 12, 20, 30, 50
RIDGES = 0.001, 0.01, 0.04  # added to each component's variances, in the pool's


def units_of(points: Float[Array, "n d"], name: str) -> tuple[Float[Array, "d"], Float[Array, "d"]]:
    """Each column's mean and standard deviation."""
    mean = points.mean(0)
    scale = points.std(0)
    constant = scale <= 1e-12 * np.abs(mean)
    if constant.any():
        raise InputError(
            f"Column {constant.argmax()} of {name} is constant, so it cannot be learned."
        )
    return mean, scale


def split(points: Float[Array, "n d"], seed: int) -> list[Float[Array, "_ d"]]:
    """A tenth to hold out, and the rest."""
    return np.split(np.random.default_rng(seed).permutation(points), [max(2, len(points) // 10)])


def best_noise(diffusion: Diffusion, held: Float[Array, "n d"]) -> float:
    """The ratio of noise to signal at which stopping gives the `held` points most likelihood."""
    prior = diffusion.as_prior(0.0, np.zeros(held.shape[1]), np.ones(held.shape[1]))
    psi = shared_draws(prior)[0]
    noises = np.sqrt(1 / diffusion.bars - 1)
    found = {}
    for step in np.flatnonzero(noises <= MOST_NOISE)[::-1]:
        noise = np.asarray(_predict(diffusion.network, psi[:, step], step))
        centres = psi[:, step] / diffusion.bars[step] ** 0.5 - noises[step] * noise
        found[step] = log_density(held[:MOST_HELD], centres, diffusion.left_open(step)).mean()
        if found[step] < max(found.values()) - LARGEST_FALL:
            break
    return noises[max(found, key=found.__getitem__)]


_predict = compiled(lambda network, points, step: jax.vmap(network, (0, None))(points, step))


def prior_of_actions(
    diffusion: Diffusion, mean: Float[Array, "d"], scale: Float[Array, "d"]
) -> DiffusionPrior:
    """The prior whose θ has this mean and scale, which its finite steps would miss by a little."""
    spread = diffusion.left_open(0)
    centres = shared_draws(diffusion.as_prior(spread, 0 * mean, 1 + 0 * scale))[1]
    scale = scale / np.sqrt(centres.var(0) + np.diag(spread))
    prior = diffusion.as_prior(
        spread * np.outer(scale, scale), mean - scale * centres.mean(0), scale
    )
    return replaced(prior, groups="each")


def likelihoods(
    prior: DiffusionPrior, used: Float[Array, "used d"], held: Float[Array, "held d"], seed: int
) -> pd.DataFrame:
    """The held-out log likelihood of the prior, and of its rivals fitted to the `used` points."""
    mean, scale = units_of(np.vstack([used, held]), "estimates")
    used = (used - mean) / scale
    held = (held[:MOST_HELD] - mean) / scale
    units = np.outer(scale, scale)
    centres = (shared_draws(prior)[1] - mean) / scale
    each = pd.DataFrame(
        {
            "diffusion": log_density(held, centres, prior.covariances[0] / units),
            "Gaussian": log_density(held, used.mean(0)[None], np.atleast_2d(np.cov(used.T))),
            "mixture": _best_mixture(used, held, seed).score_samples(held),
        }
    )
    leads = each.iloc[:, 1:].rsub(each["diffusion"], axis=0)
    columns = {"log_likelihood": each.mean() - np.log(scale).sum()}
    return pd.DataFrame(columns | {"lead": leads.mean(), "standard_error": leads.sem()}).loc[
        list(each)
    ]


def log_density(
    points: Float[Array, "n d"], centres: Float[Array, "m d"], covariance: Float[Array, "d d"]
) -> Float[Array, "n"]:
    """That of N(centre, covariance), averaged over the `centres`. Too few make it too low."""
    root = np.linalg.cholesky(covariance + FLOOR * np.eye(len(covariance)))
    points, centres = (np.linalg.solve(root, each.T) for each in (points, centres))
    parts = np.array_split(points, len(points.T) // 64 + 1, axis=1)
    half = (centres**2).sum(0) / 2
    near = np.concatenate([special.logsumexp(part.T @ centres - half, axis=1) for part in parts])
    constant = np.log(len(centres.T)) + np.log(np.diag(root)).sum()
    return near + stats.norm.logpdf(points).sum(0) - constant


def fit_mixture(points: Float[Array, "n d"], seed: int = 0) -> Mixture:
    """A mixture of all the points, whose size and ridge are chosen by held-out likelihood."""
    mean, scale = units_of(points, "pool")
    points = (points - mean) / scale
    held, used = split(points, seed)
    with warnings.catch_warnings(action="ignore"):  # as below
        found = _best_mixture(used, held, seed).fit(points)
    covariances = found.covariances_ * np.outer(scale, scale)
    return Mixture(found.weights_, mean + scale * found.means_, covariances)


def _best_mixture(
    used: Float[Array, "used d"], held: Float[Array, "held d"], seed: int
) -> "GaussianMixture":
    """More components are tried until two sizes in a row have not helped."""
    from sklearn.mixture import GaussianMixture  # slow to import, and only this needs it

    best = None
    score = -np.inf
    misses = 0
    for count in (count for count in COMPONENTS if count <= len(used) // 2):
        misses += 1
        for ridge in RIDGES:
            mixture = GaussianMixture(count, reg_covar=ridge, random_state=seed % 2**32)
            with warnings.catch_warnings(action="ignore"):  # an unfinished EM is judged like any
                own = mixture.fit(used).score(held)
                if own > score:
                    best = mixture
                    score = own
                    misses = 0
        if misses == 2:
            break
    return best
