"""Arrays that have a row, or slot, for each tried action, and a last one for all the others."""

import numpy as np


def slots_of(tried: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The slot of each action, given the sorted tried ones: -1, the last, where it is untried."""
    at = np.searchsorted(tried, actions)
    return np.where(np.append(tried, -1)[at] == actions, at, -1)


def times(contexts: np.ndarray, matrices: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Each context (n, d) times its slot's matrix, without an array (n, d, d)."""
    columns = np.moveaxis(matrices, 2, 0)
    return np.stack([(contexts * column[slots]).sum(1) for column in columns], axis=1)
