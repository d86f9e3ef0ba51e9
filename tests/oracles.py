"""Slow, literal answers that share no code with the package."""

import mpmath
import numpy as np
from numpy.linalg import inv
from scipy import optimize, special, stats

import pp_dts as dts


def random_linear_model(seed, dim=3, levels=2, actions=5, reward=None, affine=True):
    rng = np.random.default_rng(seed)

    def covariance():
        root = rng.normal(size=(dim, dim))
        return root @ root.T / dim + 0.1 * np.eye(dim)

    links = [
        dts.Affine(rng.normal(size=(dim, dim)) / np.sqrt(dim), affine * rng.normal(size=dim))
        for _ in range(levels)
    ]
    prior = dts.DiffusionPrior(links, [covariance() for _ in range(levels + 1)])
    return dts.Model(prior, reward or dts.Gaussian(rng.uniform(0.5, 2)), actions)


def dense_joint(model, history):
    """Mean and covariance of (θ_1 .. θ_K, centre, ψ_1 .. ψ_L), as one Gaussian."""
    prior, count, dim = model.prior, len(model.actions), model.prior.dim
    size = (count + 1 + prior.levels) * dim
    parents, shift, noise = np.zeros((size, size)), np.zeros(size), np.zeros((size, size))

    def block(i):
        return slice(i * dim, (i + 1) * dim)

    for i in range(count):
        parents[block(i), block(count)] = np.eye(dim)
        noise[block(i), block(i)] = prior.covariances[0]
    for level in range(prior.levels):
        below, here = block(count + level), block(count + level + 1)
        parents[below, here], shift[below] = prior.links[level].matrix, prior.links[level].offset
        noise[here, here] = prior.covariances[level + 1]
    spread = inv(np.eye(size) - parents)
    mean, covariance = spread @ shift, spread @ noise @ spread.T

    design = np.zeros((len(history), size))
    for row, action in enumerate(history.actions):
        design[row, block(action)] = history.contexts[row]
    total = design @ covariance @ design.T + model.reward.sigma**2 * np.eye(len(history))
    gain = np.linalg.solve(total, design @ covariance).T
    return mean + gain @ (history.rewards - design @ mean), covariance - gain @ design @ covariance


def dense_marginals(model, history):
    count, dim = len(model.actions), model.prior.dim
    mean, covariance = dense_joint(model, history)
    blocks = [covariance[i * dim : (i + 1) * dim, i * dim : (i + 1) * dim] for i in range(count)]
    return mean[: count * dim].reshape(count, dim), np.array(blocks)


def log_evidence(model, history):
    """log p(rewards) of a linear Gaussian model, from the dense joint covariance."""
    prior, x = model.prior, history.contexts
    mean, covariance = np.zeros(prior.dim), np.zeros((prior.dim, prior.dim))
    for link, noise in zip(list(prior.links)[::-1], prior.covariances[:0:-1], strict=True):
        mean = link.matrix @ mean + link.offset
        covariance = link.matrix @ (covariance + noise) @ link.matrix.T
    own = np.equal.outer(history.actions, history.actions) * (x @ prior.covariances[0] @ x.T)
    total = x @ covariance @ x.T + own + model.reward.sigma**2 * np.eye(len(x))
    return stats.multivariate_normal(x @ mean, total).logpdf(history.rewards)


def exact_marginals(model, history):
    """The same in 80 digits."""
    with mpmath.workdps(80):
        prior, rows = model.prior, len(history)
        centre = mpmath.zeros(prior.dim)
        for level in reversed(range(prior.levels)):
            link = mpmath.matrix(prior.links[level].matrix)
            centre = link * (centre + mpmath.matrix(prior.covariances[level + 1])) * link.T
        own = centre + mpmath.matrix(prior.covariances[0])
        x = [mpmath.matrix(context) for context in history.contexts]

        def between(i, j):
            return own if i == j else centre

        total = mpmath.eye(rows) * mpmath.mpf(float(model.reward.sigma)) ** 2
        for s, t in np.ndindex(rows, rows):
            total[s, t] += (x[s].T * between(*history.actions[[s, t]]) * x[t])[0]
        inverse, means, covariances = total**-1, [], []
        for i in range(len(model.actions)):
            cross = mpmath.matrix(
                [list(between(i, history.actions[t]) * x[t]) for t in range(rows)]
            )
            means.append(list(cross.T * inverse * mpmath.matrix(history.rewards)))
            covariances.append((own - cross.T * inverse * cross).tolist())
        return np.array(means, float), np.array(covariances, float)


def published(model, history, ridge=0.1):
    """Sections 3.1 and 3.2 as printed: each action's and each level's (Σ, Σ Σ_prior⁻¹, Σ B)."""
    prior, dim = model.prior, model.prior.dim
    precisions = inv(prior.covariances)
    mixing = [prior.links[i].matrix if prior.linear else np.eye(dim) for i in range(prior.levels)]

    actions, G, B = [], 0, 0
    for action in range(len(model.actions)):
        rows = history.actions == action
        G_i, B_i = _evidence(model.reward, history.contexts[rows], history.rewards[rows], ridge)
        covariance = inv(precisions[0] + G_i)  # (5)
        actions.append((covariance, covariance @ precisions[0], covariance @ B_i))
        G = G + precisions[0] - precisions[0] @ covariance @ precisions[0]  # (8)
        B = B + precisions[0] @ covariance @ B_i

    levels, evidence = [], []
    for W, precision in zip(mixing, precisions[1:], strict=True):
        G, B = W.T @ G @ W, W.T @ B
        evidence.append((G, B))
        covariance = inv(precision + G)  # (6), (7)
        levels.append((covariance, covariance @ precision, covariance @ B))
        G, B = precision - precision @ covariance @ precision, precision @ covariance @ B  # (9)
    return actions, levels, evidence


def published_draws(model, history, draws, seed=0):
    """Algorithm 1's θ, (draws, K, d)."""
    rng, (actions, levels, _) = np.random.default_rng(seed), published(model, history)

    def draw(conditional, mean):
        covariance, gain, offset = conditional
        return mean @ gain.T + rng.multivariate_normal(offset, covariance, draws)

    mean = np.zeros((draws, model.prior.dim))
    for level in reversed(range(model.prior.levels)):
        psi, link = draw(levels[level], mean), model.prior.links[level]
        if model.prior.linear:
            mean = psi @ link.matrix.T + link.offset
        else:
            mean = np.maximum(psi @ link.inner.T, 0) @ link.outer.T
    return np.stack([draw(action, mean) for action in actions], axis=1)


def _evidence(reward, X, y, ridge):
    if isinstance(reward, dts.Gaussian):
        return X.T @ X / reward.sigma**2, X.T @ y / reward.sigma**2
    bernoulli = isinstance(reward, dts.Bernoulli)
    g = special.expit if bernoulli else np.exp
    found = optimize.root(
        lambda t: X.T @ (y - g(X @ t)) - ridge * t, np.zeros(X.shape[1]), tol=1e-14
    )
    mean = g(X @ found.x)  # (10)
    G = (X.T * (mean * (1 - mean) if bernoulli else mean)) @ X  # (11)
    return G, G @ found.x


def sd(posterior):
    return np.sqrt(np.diagonal(posterior.covariance(), axis1=1, axis2=2))
