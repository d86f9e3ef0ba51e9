"""A sampler in plain NumPy, with public names only, for `compare`, `calibrate` and `simulate`.

It is the exact posterior for linear links and Gaussian rewards, by Matheron's rule: draw all of
(1) from the prior, and correct the draw by the gap between its rewards and the real ones.
"""

import numpy as np
import xarray as xr

import pp_dts as dts


def dense(model: dts.Model, history: dts.History, draws: int, seed: int) -> xr.Dataset:
    """Costs n³, where the recursion costs n."""
    rng, prior, count = np.random.default_rng(seed), model.prior, len(model.actions)
    mean, shared = np.zeros(prior.dim), np.zeros((prior.dim, prior.dim))
    for link, noise in zip(list(prior.links)[::-1], prior.covariances[:0:-1], strict=True):
        mean = link.matrix @ mean + link.offset
        shared = link.matrix @ (shared + noise) @ link.matrix.T
    own, sigma = prior.covariances[0], vars(model.reward)["sigma"]

    centre = rng.multivariate_normal(mean, shared, draws)
    theta = centre[:, None] + rng.multivariate_normal(0 * mean, own, (draws, count))

    x, places = history.contexts, {label: place for place, label in enumerate(model.actions)}
    at = np.array([places[label] for label in history.actions], int)
    rewards = (theta[:, at] * x).sum(2) + sigma * rng.normal(size=(draws, len(at)))
    total = x @ shared @ x.T + (at[:, None] == at) * (x @ own @ x.T) + sigma**2 * np.eye(len(at))
    pull = np.linalg.solve(total, (history.rewards - rewards).T).T

    moved = pull @ x @ shared
    theta += moved[:, None]
    np.add.at(theta.swapaxes(0, 1), at, pull.T[:, :, None] * (x @ own)[:, None])
    return xr.Dataset(
        {
            "theta": (("chain", "draw", "action", "feature"), theta[None]),
            "centre": (("chain", "draw", "feature"), (centre + moved)[None]),
        }
    )


if __name__ == "__main__":
    problem = dts.paper_problem("LL", "small", rounds=300)
    print(dts.compare(problem.model, problem.history, [dense]))
    print(dts.calibrate(problem.model, dense, problem.history))
    world = dts.Environment(problem.model, "per-action")
    print(dts.simulate(world, [dense, "auto", "lints"], rounds=300, runs=10))
