"""Solutions to lesson 7."""

import numpy as np


def shrunk(rewards: np.ndarray, centre: float, spread: float, sigma: float) -> float:
    G, B = len(rewards) / sigma**2, rewards.sum() / sigma**2
    return (centre / spread + B) / (1 / spread + G)  # (5), in one dimension


def policy_values(
    actions: np.ndarray,
    rewards: np.ndarray,
    propensities: np.ndarray,
    policy: np.ndarray,
    predictions: np.ndarray,
) -> tuple[float, float, float]:
    logged = np.arange(len(actions)), actions
    weights = policy[logged] / propensities
    expected = (policy * predictions).sum(1)
    ips = np.mean(weights * rewards)
    dr = np.mean(expected + weights * (rewards - predictions[logged]))
    return ips, ips / weights.mean(), dr
