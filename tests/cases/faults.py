"""Samplers with one planted fault each, a correct one with sticky draws, and problems for them."""

import numpy as np
import xarray as xr

import pp_dts as dts
from pp_dts.model.problems import uniform_history, unit_gain_prior
from tests.cases import two_modes


def linear(seed: int) -> tuple[dts.Model, dts.History]:
    """Few data, so that the prior matters, and σ ≠ 1."""
    model = dts.Model(unit_gain_prior(seed, 3, 2), dts.Gaussian(0.5), 6)
    return model, uniform_history(model, 12, seed, tried=4)


def folded(seed: int) -> tuple[dts.Model, dts.History]:
    """Two modes with a pass between them, which NUTS can cross."""
    return two_modes.two_modes(0.3, 2.0), two_modes.seen(2.0)


def correct(model: dts.Model, history: dts.History | None, draws: int, seed: int) -> xr.Dataset:
    """No fault."""
    return dts.fit(model, history, "auto", seed).sample(draws, seed)


def sticky(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Correct, but like poor MCMC: it moves at one step in fifty."""
    moves = np.random.default_rng(seed).random(draws) < 0.02
    return correct(model, history, draws + 1, seed).isel(draw=moves.cumsum())


def transposed(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Each W is transposed."""
    prior = dts.DiffusionPrior([f.matrix.T for f in model.prior.links], model.prior.covariances)
    return correct(dts.Model(prior, model.reward, model.actions), history, draws, seed)


def no_sigma(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Ĝ and B̂ lack their 1 / σ²."""
    return correct(dts.Model(model.prior, dts.Gaussian(1.0), model.actions), history, draws, seed)


def own_centres(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Each action gets its own draw of the centre, so every marginal is still right."""
    sample, rng = correct(model, history, draws, seed), np.random.default_rng(seed)
    for action in sample["theta"].values[0].swapaxes(0, 1):
        rng.shuffle(action)
    return sample


def narrow(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Every spread is 20% too small."""
    sample = correct(model, history, draws, seed)
    for values in (sample[name].values[0] for name in ("theta", "centre")):
        values -= 0.2 * (values - values.mean(0))
    return sample


def no_data(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """The data are ignored."""
    return correct(model, None, draws, seed)


def one_mode(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Only the heavier side of ψ_1's first coordinate is kept."""
    sample = correct(model, history, 2 * draws, seed)
    positive = sample["psi"].values[0, :, 0, 0] > 0
    return sample.isel(draw=positive if positive.mean() > 0.5 else ~positive)


FAULTS = (transposed, no_sigma, own_centres, narrow, no_data)  # those that `linear` shows
