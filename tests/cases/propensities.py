"""An agent with one feature, and its propensities by quadrature."""

import numpy as np
from scipy import special, stats

import pp_dts as dts


def one_feature(actions: int, rounds: int) -> dts.Agent:
    """An agent whose propensities `by_quadrature` knows."""
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 1.0]), dts.Gaussian(), actions)
    return dts.Agent(model, history=dts.draw_problem(model, rounds).history)


def by_quadrature(agent: dts.Agent) -> np.ndarray:
    """Under the context 1: a double integral, over the centre and the best score."""
    posterior = agent.posterior
    parts = [posterior.action_conditional(action) for action in agent.model.actions]
    gain, offset, variance = np.array([(p.gain[0], p.offset, p.covariance[0]) for p in parts]).T[0]
    top, sd, total = posterior.conditional(1), np.sqrt(variance), np.zeros(len(parts))
    for node, weight in zip(*special.roots_hermitenorm(5), strict=True):
        mean = offset + gain * (top.offset[0] + node * top.covariance[0, 0] ** 0.5)
        grid, step = np.linspace(mean.max() - 2, mean.max() + 7, 300, retstep=True)
        below = stats.norm.logcdf(grid[:, None], mean, sd)
        density = stats.norm.logpdf(grid[:, None], mean, sd) + below.sum(1, keepdims=True) - below
        total += weight / np.sqrt(2 * np.pi) * step * np.exp(density).sum(0)
    return total
