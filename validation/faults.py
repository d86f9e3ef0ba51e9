"""Samplers with one planted fault each, and a correct one with sticky draws."""

import numpy as np
import xarray as xr

import pp_dts as dts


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
