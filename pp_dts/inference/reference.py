"""The truth: NUTS on the program, run until it converges or shown not to."""

import dataclasses
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro
import xarray as xr
from jax import Array

from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference import geometry
from pp_dts.inference.diagnostics import LEAST_ESS, Diagnostics, diagnose
from pp_dts.inference.draws import chosen, dataset
from pp_dts.inference.geometry import Target
from pp_dts.inference.grouping import Groups, gaussian_evidence, group, slots_of
from pp_dts.inference.nuts import run_chain
from pp_dts.inference.recursion import Conditional, Evidence, pool
from pp_dts.inference.solve import draw_actions
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model
from pp_dts.model.prior import draw_parameters
from pp_dts.model.program import latents, program
from pp_dts.model.rewards import is_gaussian, noise_sd
from pp_dts.model.tracing import float64, key_from

MAX_PARAMETERS = 1500  # (tried actions + L) · d; a gradient costs its square
MAX_CELLS = 1_000_000  # rows · d
SMALL = 256  # up to this K · d, untried actions stay in the program, so its shape is fixed


@dataclass(frozen=True, kw_only=True)
class Nuts:
    """Settings of the reference; the method "nuts" is `Nuts()`.

    Args:
        chains: by default 4, or 8 under non-linear links, where there may be several modes.
        draws: kept from each chain.
        warmup: steps discarded from each chain.
        target_ess: run again, for longer, while the bulk effective size is below this.
        attempts: runs before giving up. Later ones are re-whitened, more careful and thinned.
        collapsed: for Gaussian rewards, integrate the actions out and sample only the L · d
            latents. That reaches any n, but shares (5) and (8) with the recursion.
    """

    chains: int | None = None
    draws: int = 1000
    warmup: int = 500
    target_ess: int = LEAST_ESS
    attempts: int = 3
    collapsed: bool = False

    def __post_init__(self) -> None:
        whole_number(2 if self.chains is None else self.chains, "chains", least=2)
        for name, least in {"draws": 10, "warmup": 1, "target_ess": 1, "attempts": 1}.items():
            whole_number(getattr(self, name), name, least)


class NutsPosterior:
    """The result of `fit` with NUTS. Its moments are Monte Carlo estimates.

    Attributes:
        model: the model.
        draws: every chain, as a Dataset of `theta`, `centre` and `psi`.
        diagnostics: the worst `r_hat`, `ess_bulk` and `ess_tail`, and the `divergences`.
        converged: whether the draws may be taken as the truth.
        faults: why not, in words.
    """

    method = "nuts"
    monte_carlo = True

    def __init__(
        self, model: Model, data: Observations, draws: xr.Dataset, found: Diagnostics
    ) -> None:
        self.model, self._data, self.draws = model, data, draws
        self.diagnostics = dataclasses.asdict(found)
        self.faults = found.faults()
        self.converged = not self.faults

    def __repr__(self) -> str:
        chains, draws = self.draws.sizes["chain"], self.draws.sizes["draw"]
        state = "converged" if self.converged else f"not converged: {'; '.join(self.faults)}"
        return f"NutsPosterior({chains} chains of {draws} draws, {state})"

    def mean(self, actions: Any = None) -> np.ndarray:
        """E[θ_i | history], (K, d)."""
        return self._pooled("theta").mean(0)[chosen(self.model, actions)]

    def covariance(self, actions: Any = None) -> np.ndarray:
        """Cov[θ_i | history], (K, d, d)."""
        theta = self._pooled("theta")[:, chosen(self.model, actions)]
        centred = (theta - theta.mean(0)).swapaxes(0, 1)
        return centred.mT @ centred / (len(theta) - 1)

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> xr.Dataset:
        """Some of the draws held, without replacement and in their order, as one chain."""
        theta, centre, psi = map(self._pooled, ("theta", "centre", "psi"))
        if whole_number(draws, "draws") > len(theta):
            raise InputError(
                f"draws is {draws}, but this posterior holds {len(theta)}. "
                "Fit it again with method=Nuts(draws=...)."
            )
        rng = np.random.default_rng(whole_number(seed, "seed", least=0))
        taken = np.sort(rng.choice(len(theta), draws, replace=False))[None]
        positions = chosen(self.model, actions)
        labels = self.model.actions.array()[positions]
        return dataset(theta[taken][:, :, positions], centre[taken], psi[taken], labels)

    def _is_of(self, model: Model, data: Observations) -> bool:
        ours: Any
        ours, theirs = jax.tree.flatten((self.model, self._data)), jax.tree.flatten((model, data))
        return ours[1] == theirs[1] and all(map(np.array_equal, ours[0], theirs[0]))

    def _pooled(self, name: str) -> np.ndarray:
        values = self.draws[name].to_numpy()
        return values.reshape(-1, *values.shape[2:])


def collapsed_program(model: Model, evidence: Evidence) -> None:
    """The latents of (1), with all that Gaussian rewards say about them as one factor."""
    numpyro.factor("rewards", evidence.log_likelihood(latents(model.prior)))


def check_size(model: Model, data: Observations, settings: Nuts) -> None:
    """Refuse a problem that NUTS could not finish, or whose draws would not fit in memory."""
    prior = model.prior
    if settings.collapsed and not is_gaussian(model.reward):
        raise InputError(f"Nuts(collapsed=True) needs Gaussian rewards, not {model.reward!r}.")
    tried, cells = len(np.unique(data.actions)), data.contexts.size
    if settings.collapsed:
        tried = cells = 0
    parameters = (tried + prior.levels) * prior.dim
    remedy = "Use part of the history, or check a fast method with calibrate, which needs no MCMC"
    if is_gaussian(model.reward) and not settings.collapsed:
        remedy += ", or use Nuts(collapsed=True)"
    for size, limit, what in (
        (parameters, MAX_PARAMETERS, "parameters, (tried actions + L) × d"),
        (cells, MAX_CELLS, "context values, rows × d"),
    ):
        if size > limit:
            raise InputError(
                f"The problem is too large for NUTS: it has {size:,} {what}, "
                f"and the limit is {limit:,}. {remedy}."
            )
    floats = _chains(model, settings) * settings.draws * len(model.actions) * prior.dim
    check_memory(floats, "The draws of NUTS", "Use fewer actions or draws")


def run_nuts(model: Model, data: Observations, settings: Nuts, seed: int) -> NutsPosterior:
    """Sample the posterior. Actions without data are drawn afterwards, from their line of (1)."""
    check_size(model, data, settings)
    prior, count = model.prior, len(model.actions)
    sampling, completing = jax.random.split(key_from(seed, 3))

    sampled = np.arange(count)
    if count * prior.dim > SMALL:
        sampled = np.unique(data.actions) if len(data.actions) else sampled[:1]
    smaller = Model(prior, model.reward, len(sampled))
    rows = data._replace(actions=np.searchsorted(sampled, data.actions))
    target = Target(program, smaller, rows, geometry.centring(smaller, rows))
    if settings.collapsed:
        groups, tried = group(data)
        evidence, conditionals = _collapse(model, groups)
        alone = Model(prior, model.reward, 1)
        target = Target(collapsed_program, alone, evidence, target.centring[: prior.levels])

    values, found = _converge(target, settings, sampling)
    psi, centre = values[:, :, : prior.levels], values[:, :, prior.levels]
    if settings.collapsed:
        slots, centres = slots_of(tried, np.arange(count)), centre.reshape(-1, prior.dim)
        theta = np.array(_draw_actions(conditionals, slots, completing, centres))
        theta = theta.swapaxes(0, 1).reshape(*centre.shape[:2], count, prior.dim)
    else:
        theta = np.array(_draw_parameters(prior, completing, centre, count))
        theta[:, :, sampled] = values[:, :, prior.levels + 1 :]

    draws = dataset(theta, centre, psi, model.actions.array())
    posterior = NutsPosterior(model, data, draws, found)
    if not posterior.converged:
        message = f"NUTS has not converged: {'; '.join(posterior.faults)}."
        warnings.warn(message, AccuracyWarning, stacklevel=4)
    return posterior


def _chains(model: Model, settings: Nuts) -> int:
    return settings.chains or (4 if model.prior.linear else 8)


def _converge(target: Target, settings: Nuts, key: Array) -> tuple[np.ndarray, Diagnostics]:
    chains = _chains(target.model, settings)
    mode, root = geometry.find_mode(target)
    acceptance, thin = (0.8 if target.model.prior.linear else 0.9), 1

    # Every attempt starts from the same prior draws, so that none converges by losing a mode.
    starting, running = jax.random.split(key)
    for keys in jax.random.split(running, (settings.attempts, chains)):
        starts = geometry.dispersed(target, starting, mode, root, chains)
        runs = [
            (target, mode, root, start, key, acceptance, thin, settings.warmup, settings.draws)
            for start, key in zip(starts, keys, strict=True)
        ]
        with ThreadPoolExecutor() as threads:
            results = list(threads.map(_finish_chain, runs))
        whites, values, divergences = map(np.stack, zip(*results, strict=True))
        found = diagnose(values.reshape(chains, settings.draws, -1), int(divergences.sum()))
        short = max(
            settings.target_ess / max(found.ess_bulk, 1.0),
            LEAST_ESS / max(min(found.ess_bulk, found.ess_tail), 1.0),
        )
        if (short <= 1 and not found.faults()) or not np.isfinite(values).all():
            break

        # A mode's Hessian says little about a bent posterior; the draws say more.
        centred = (whites - whites.mean(1, keepdims=True)).reshape(-1, len(mode))
        weight = min(1.0, 10 * len(mode) / len(centred))
        covariance = centred.T @ centred / len(centred)
        covariance += weight * np.diag(np.diag(covariance)) + 1e-8 * np.eye(len(mode))
        mode, root = mode + root @ whites.mean((0, 1)), root @ np.linalg.cholesky(covariance)
        if found.divergences:
            acceptance = 1 - (1 - acceptance) / 5
        if found.r_hat < 1.2:  # beyond that the chains are apart, and length will not join them
            thin = min(int(np.ceil(thin * max(2.0, 1.3 * short))), 32)
    return values, found


@float64
def _finish_chain(arguments: tuple[Any, ...]) -> list[np.ndarray]:
    return list(map(np.asarray, run_chain(*arguments)))


_draw_actions = jax.jit(draw_actions)
_draw_parameters = jax.jit(draw_parameters, static_argnums=3)


@jax.jit
def _collapse(model: Model, groups: Groups) -> tuple[Evidence, Conditional]:
    return pool(gaussian_evidence(groups, noise_sd(model.reward)), model.prior.roots[0])
