"""Solutions to lesson 6."""

import numpy as np
from scipy import optimize, stats

import pp_dts as dts


def seen_directions(history: dts.History) -> int:
    tried = np.unique(history.actions)
    return sum(np.linalg.matrix_rank(history.contexts[history.actions == i]) for i in tried)


def first_temperature(log_likelihoods: np.ndarray) -> float:
    def excess(power: float) -> float:
        weights = np.exp(power * (log_likelihoods - log_likelihoods.max()))  # no overflow
        return weights.sum() ** 2 / np.sum(weights**2) - len(weights) / 2

    return 1.0 if excess(1) >= 0 else optimize.brentq(excess, 0, 1)


def log_evidence(history: dts.History, W: list, Sigma: list, sigma: float) -> float:
    shared = np.zeros_like(Sigma[0])
    for k in reversed(range(len(W))):
        shared = W[k] @ (shared + Sigma[k + 1]) @ W[k].T  # ends as the centre's covariance
    X, same_action = history.contexts, history.actions[:, None] == history.actions
    covariance = X @ shared @ X.T + same_action * (X @ Sigma[0] @ X.T) + sigma**2 * np.eye(len(X))
    return stats.multivariate_normal.logpdf(history.rewards, cov=covariance)
