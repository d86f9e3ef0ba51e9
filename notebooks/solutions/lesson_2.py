"""Solutions to lesson 2."""

import numpy as np
from numpy.linalg import cholesky, inv


def upward(G_hat: np.ndarray, B_hat: np.ndarray, W: list, Sigma: list) -> list:
    evidence, below = [], list(zip(G_hat, B_hat, strict=True))
    for k, link in enumerate(W):
        P = inv(Sigma[k])
        G_crossed = sum(P - P @ inv(P + G) @ P for G, _ in below)
        B_crossed = sum(P @ inv(P + G) @ B for G, B in below)
        evidence.append((link.T @ G_crossed @ link, link.T @ B_crossed))
        below = evidence[-1:]  # (9) is (8) with just one vector below
    return evidence


def downward(
    G_hat: np.ndarray,
    B_hat: np.ndarray,
    evidence: list,
    W: list,
    Sigma: list,
    rng: np.random.Generator,
) -> np.ndarray:
    def draw(m: np.ndarray, noise: np.ndarray, G: np.ndarray, B: np.ndarray) -> np.ndarray:
        P = inv(noise)
        C = inv(P + G)
        return C @ (P @ m + B) + cholesky(C) @ rng.normal(size=len(m))

    m = np.zeros(len(W[0]))
    for k in reversed(range(len(W))):
        m = W[k] @ draw(m, Sigma[k + 1], *evidence[k])  # (7), then (6)
    return np.array([draw(m, Sigma[0], G, B) for G, B in zip(G_hat, B_hat, strict=True)])  # (5)


def carriers(action_gain: np.ndarray, gains: list, W: list) -> list:
    P = [action_gain @ W[0]]
    for k in range(1, len(W)):
        P.append(P[-1] @ gains[k - 1] @ W[k])
    return P
