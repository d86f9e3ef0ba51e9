"""Arrays that have a row, or slot, for each tried action, and a last one for all the others."""

import numpy as np


def slots_of(tried: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The slot of each action, given the sorted tried ones: -1, the last, where it is untried."""
    at = np.searchsorted(tried, actions)
    return np.where((at < len(tried)) & (np.append(tried, 0)[at] == actions), at, -1)


def times(contexts: np.ndarray, matrices: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Each context (n, d) times its slot's matrix, without an array (n, d, d)."""
    product = np.empty((len(contexts), matrices.shape[-1]))
    step = max(1, 2**18 // matrices[0].size)
    if len(slots) * matrices[0].size > 2**12 * len(matrices):  # few matrices, with many rows each
        order = np.argsort(slots, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(slots[order])) + 1):
            product[rows] = contexts[rows] @ matrices[slots[rows[0]]]
        return product
    for start in range(0, len(slots), step):
        at = slice(start, start + step)
        product[at] = (contexts[at, None] @ matrices[slots[at]])[:, 0]
    return product
