"""Solutions to lesson 5."""

import numpy as np


def chances(theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    choices = (theta * contexts).sum(axis=2).argmax(axis=1)
    return np.bincount(choices, minlength=len(contexts)) / len(theta)


def random_regret(K: int, spread: float, rng: np.random.Generator) -> float:
    # The centre's score cancels. What is left of each action's is N(0, spread), and a random
    # choice earns 0 of that on average, so the regret is the expected largest of K.
    return np.sqrt(spread) * rng.normal(size=(20_000, K)).max(axis=1).mean()
